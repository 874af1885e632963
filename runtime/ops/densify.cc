#include "kernels/voxel/densify.h"

#include "runtime/ops/sites.h"

namespace pith::runtime {
namespace {

kernels::Window grid_of(const format::Densify& dense) {
  kernels::Window window = {dense.batch()};
  for (flatbuffers::uoffset_t i = 0; i < 3; ++i) window.axes[i].input = window.axes[i].output = dense.grid()->Get(i);
  return window;
}

Status check(Call& call) {
  const auto& dense = call.as<format::Densify>();
  PITH_TRY(check_triple(call, "grid sizes", dense.grid(), 1));
  PITH_TRY(call.require(std::ranges::is_permutation(span_of(dense.permutation()), std::array{0, 1, 2, 3, 4}),
                        "its permutation is not one of five axes"));
  return check_grids(call, grid_of(dense));
}

Status infer(Call& call) {
  const auto& dense = call.as<format::Densify>();
  PITH_TRY(check_coordinates(call, call.input(1).shape));
  PITH_TRY(check_features(call, call.input(0).shape, call.input(1).shape[0]));
  const Shape channels_last = {dense.batch(), dense.grid()->Get(0), dense.grid()->Get(1), dense.grid()->Get(2),
                               call.input(0).shape[1]};
  Shape& result = call.output().shape = {};
  for (const int32_t axis : span_of(dense.permutation())) result.push_back(channels_last[axis]);
  return Status::kOk;
}

Status prepare(Call& call) {
  call.scratch_bytes = kernels::sort_sites_bytes(call.input(1).shape[0]);
  return Status::kOk;
}

Status run(Call& call) {
  const auto& dense = call.as<format::Densify>();
  const Tensor& y = call.output();
  kernels::Sites checked;
  if (call.portion == nullptr || call.portion->lines.begin == 0)
    PITH_TRY(read_sites(call, call.input(1), grid_of(dense), false, call.scratch, checked));
  kernels::DenseLayout layout = {y.count(), y.element_bytes(), call.input(0).shape[1], {}};
  const std::span<const int32_t> permutation = span_of(dense.permutation());
  for (int axis = 0; axis < 5; ++axis) {
    layout.strides[permutation[axis]] = y.shape.stride(axis);
    if (permutation[axis] < 4) layout.sizes[permutation[axis]] = y.shape[axis];
  }
  if (call.portion != nullptr)
    layout.first[0] = call.portion->image, layout.first[permutation[1]] = call.portion->lines.begin;
  kernels::densify(*call.machine, layout, call.input(1).shape[0], call.input(1).as<int32_t>(), call.input(0).data,
                   y.data);
  return Status::kOk;
}

std::optional<Reach> reach(const Call& call, size_t /*input*/, Lines /*output*/) {
  const std::span<const int32_t> permutation = span_of(call.as<format::Densify>().permutation());
  if (permutation[0] != 0 || permutation[1] == 4) return {};
  return Reach{{}, Reach::kAll};
}

}  // namespace

extern const Op kDensifyOp = {.operands = {kAnyType, kCoordinates},
                              .check = check,
                              .infer = infer,
                              .prepare = prepare,
                              .run = run,
                              .reach = reach};

}  // namespace pith::runtime
