// An input is the voxel options, then a scan in any format.
#include <cstring>
#include <pith/pith.hpp>
#include <stdexcept>

#include "apps/io/scan.h"
#include "tests/fuzz/target.h"

namespace {

void voxelize(const pith::io::Array& points, const pith_voxel_options& options) {
  static pith::Model model;
  if (model.get() == nullptr) model.open(PITH_SOURCE_DIR "/tests/data/cases/format1/voxels/model.pith").or_throw();
  pith::Session session;
  session.create(model, {sizeof(pith_session_options), 1, size_t{24} << 20}).or_throw();
  const auto* floats = reinterpret_cast<const float*>(points.bytes.data());
  const auto count = static_cast<size_t>(points.shape[0]);
  if (session.set_points(floats, count, &options)) static_cast<void>(session.run());
  if (options.max_points > 1000) return;  // On its own it has no memory limit.
  pith_voxelizer* voxelizer = pith_voxelizer_create();
  const pith_voxels* voxels = nullptr;
  pith_voxelizer_run(voxelizer, floats, count, &options, &voxels, nullptr);
  pith_voxelizer_destroy(voxelizer);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pith_voxel_options options;
  if (size < sizeof(options)) return 0;
  std::memcpy(&options, data, sizeof(options));
  options.size = sizeof(options);
  const std::string_view scan(reinterpret_cast<const char*>(data) + sizeof(options), size - sizeof(options));
  try {
    voxelize(pith::io::read_scan(scan, pith::io::scan_format(scan, ""), {{}, std::max(options.columns, 1)}), options);
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
