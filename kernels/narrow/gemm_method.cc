// A float layer whose weights stay narrow in memory. A few rows are bound by memory, so they read the weights as they
// are. Many rows widen a slice at a time into the cache, and run on XNNPACK's microkernels.
#include "kernels/dense/gemm.h"
#include "kernels/dense/methods.h"
#include "kernels/layer/costs.h"
#include "kernels/narrow/panels.h"

namespace pith::kernels {
namespace {

// Widening costs about as much as reading the weights three times as they are.
constexpr int64_t kMostPlainRows = 3;

struct Plan {
  Plan(const Cpu& processor, const Layer& layer)
      : cpu(processor), narrow(cpu, layer), floats(cpu, layer.shape.outputs, layer.shape.depth()) {}

  [[nodiscard]] int64_t padded_outputs() const { return round_up(floats.outputs, floats.kernels.columns()); }

  const Cpu& cpu;
  NarrowPanels narrow;
  Panels floats;
};

bool has_few_rows(const Window& window) { return window.is_pointwise() && window.output_pixels() <= kMostPlainRows; }

bool supports(const Cpu& cpu, const Layer& layer) {
  constexpr int64_t kFewestWeights = 1 << 16;  // Fewer save little memory, and as floats they can join a chain.
  constexpr int64_t kShortestBlock = 16;       // In shorter ones, the scales would take most of the room.
  const NarrowForm& form = layer.narrow;
  const int64_t depth = layer.shape.depth();
  if (form.block_depth == 0 || layer.is_transposed || layer.shape.groups != 1 ||
      layer.shape.outputs * depth < kFewestWeights)
    return false;
  const Plan plan(cpu, layer);
  const bool is_float = bits_of(form.type) == 16;
  return (form.block_depth >= depth || (form.block_depth >= kShortestBlock && form.block_depth % 2 == 0)) &&
         plan.floats.kernels.columns() % plan.narrow.width == 0 && !(is_float && form.has_zero_points) &&
         (form.type != NarrowType::kFloat16 || cpu.converts_float16());
}

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  const Plan plan(cpu, layer);
  return plan.padded_outputs() * plan.narrow.output_bytes();
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const Plan plan(cpu, layer);
  plan.narrow.pack(weights, layer.shape.outputs, plan.padded_outputs(), packed);
}

int64_t room_floats(const Machine& machine, const Plan& plan) {
  return machine.threads->count() * widened_floats(machine.cpu, plan.floats);
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  if (has_few_rows(layer.window)) return 0;
  return padded_bytes<float>(room_floats(machine, Plan(machine.cpu, layer))) + gemm_scratch_bytes(machine, layer);
}

void run_few_rows(const Convolution& job, const Plan& plan, const std::byte* packed) {
  constexpr int64_t kTaskBytes = 1 << 16;  // Of weights, which later rows then find in the cache.
  const int64_t rows = job.window.output_pixels();
  const int64_t outputs = job.shape.outputs;
  const int64_t output_bytes = plan.narrow.output_bytes();
  const int64_t share = round_up(divide_up(kTaskBytes, output_bytes), plan.narrow.width);
  job.machine.for_tasks(divide_up(outputs, share), [&](int, int64_t task) {
    const int64_t first = task * share;
    const int64_t count = std::min(share, outputs - first);
    for (int64_t row = 0; row < rows; ++row) {
      plan.narrow.multiply_row(plan.cpu, packed + first * output_bytes, count, job.input + row * plan.narrow.depth,
                               job.output + row * outputs + first);
    }
    job.epilogue.apply(plan.cpu, {rows, count, outputs}, job.output, first);
  });
}

void run(const LayerRun& layer_run) {
  Convolution job = Convolution::of(layer_run);
  const Plan plan(job.machine.cpu, layer_run.layer);
  if (has_few_rows(job.window)) return run_few_rows(job, plan, layer_run.packed);
  const auto widen_slice = [](const void* context, const std::byte* packed, int64_t outputs, float* room) {
    const Plan& own = *static_cast<const Plan*>(context);
    own.narrow.widen(own.cpu, packed, outputs, own.floats.kernels.columns(), room);
  };
  auto* room = take<float>(job.scratch, room_floats(job.machine, plan));
  run_gemm_layer(job, plan.floats, {layer_run.packed, plan.narrow.output_bytes(), true, widen_slice, &plan, room});
}

}  // namespace

// It costs what the float method does: widening is paid for by reading less.
const Method kNarrowGemmMethod = {.name = "narrow gemm",
                                  .supports = supports,
                                  .cost = direct_cost,
                                  .packed_bytes = packed_bytes,
                                  .pack = pack,
                                  .scratch_bytes = scratch_bytes,
                                  .run = run,
                                  .reads_narrow = true};

}  // namespace pith::kernels
