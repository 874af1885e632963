#include "tests/fuzz/target.h"

#include <cstdlib>
#include <functional>
#include <string_view>

#include "tests/support/exercise.h"

namespace pith::tests {
namespace {

constexpr size_t kMemoryLimit = size_t{24} << 20;

std::string describe(const Model& model) {
  std::string text;
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i)
    text.append(layer->name).append(layer->op).append(layer->kernel).append(layer->note).append(layer->float_reason);
  for (size_t i = 0; const char* key = pith_model_metadata_key(model.get(), i); ++i) text.append(model.metadata(key));
  for (size_t i = 0; const char* label = model.label(i); ++i) text.append(label);
  for (size_t i = 0; const pith_port* port = model.output(i); ++i) text.append(port->name);
  return text;
}

bool check(const Status& status) {
  if (!status && *status.message() == '\0') std::abort();
  return status.code() != PITH_TIMED_OUT;
}

}  // namespace

void open_and_run(const void* data, size_t size) {
  const auto seed = static_cast<uint32_t>(std::hash<std::string_view>()({static_cast<const char*>(data), size}));
  const pith_model_options model_options = {sizeof(model_options), nullptr,
                                            seed % 3 == 0 ? PITH_ISA_BASELINE : PITH_ISA_BEST, kMemoryLimit};
  Model model;
  Session session;
  check(model.open_memory(data, size, &model_options));
  if (!session.create(model, {sizeof(pith_session_options), 1, kMemoryLimit, seed % 4 == 3 ? 1U : 0U})) return;
  session.set_timeout(0.2);
  describe(model);
  const float samples[64] = {1, 2, 0.5F, -1, 0.25F, 3};
  for (uint32_t round = 0; round < 3; ++round) {
    if (!make_up_inputs(model, session, round == 0 ? 1 : (seed >> (4 * round)) % 9, round == 0 ? 0 : seed / 7 + round))
      return;
    if (round == 1 && pith_model_picture_options(model.get()) != nullptr)
      check(session.set_picture(0, {samples, 7, 5, 0, PITH_PIXELS_BGRA}));
    if (const pith_voxel_options* voxels = pith_model_voxel_options(model.get());
        round == 1 && voxels != nullptr && voxels->columns <= 8)
      check(session.set_points(samples, 8));
    if (round == 1 && seed % 5 == 0) check(session.tie(0, 0));
    if (!check(round == 2 && seed % 2 == 0 ? session.prepare() : session.run())) return;
    outputs_of(model, session);
    if (seed % 11 == 0) check(session.trim());
  }
}

}  // namespace pith::tests
