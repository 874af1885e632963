// A float layer whose weights stay narrow in memory. A few rows are bound by memory, so they read the weights as they
// are. Many rows widen a slice at a time into the cache, and run on XNNPACK's microkernels.
#include "kernels/dense/gemm.h"
#include "kernels/layer/costs.h"
#include "kernels/narrow/float_product.h"
#include "kernels/narrow/methods.h"

namespace pith::kernels {
namespace {

// Widening costs about as much as reading the weights three times as they are.
constexpr int64_t kMostPlainRows = 3;

struct Plan {
  Plan(const Cpu& cpu, const Layer& layer)
      : narrow(cpu, layer), kernels(float_kernels(cpu, narrow.form)), floats(cpu, layer.shape.outputs, narrow.depth) {}

  [[nodiscard]] int64_t padded_outputs() const { return round_up(floats.outputs, floats.kernels.columns()); }

  NarrowPanels narrow;
  FloatKernels kernels;
  Panels floats;
};

bool has_few_rows(const Window& window) { return window.is_pointwise() && window.output_pixels() <= kMostPlainRows; }

bool supports(const Cpu& cpu, const Layer& layer) {
  if (!NarrowPanels::suit(layer)) return false;
  const Plan plan(cpu, layer);
  return plan.kernels.widen != nullptr && plan.floats.kernels.columns() % plan.narrow.width == 0;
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
  const Plan plan(machine.cpu, layer);
  if (has_few_rows(layer.window)) return padded_bytes<float>(kMostPlainRows * plan.narrow.padded_depth());
  return padded_bytes<float>(room_floats(machine, plan)) + gemm_scratch_bytes(machine, layer);
}

void run_few_rows(const Convolution& job, const Plan& plan) {
  const NarrowPanels& panels = plan.narrow;
  const int64_t rows = job.window.output_pixels();
  const int64_t stride = panels.padded_depth();
  auto* input = reinterpret_cast<float*>(job.scratch);
  for (int64_t row = 0; row < rows; ++row) {
    float* end = std::copy_n(job.input + row * panels.depth, panels.depth, input + row * stride);
    std::fill_n(end, stride - panels.depth, 0.0F);
  }
  stream_panels(job, panels.width, panels.output_bytes(), [&](int64_t row, const PanelStreams& streams) {
    plan.kernels.multiply_row(panels, streams, input + row * stride);
  });
}

// Makes XNNPACK's panels, each of one or more narrow ones.
void widen_slice(const void* context, const std::byte* packed, int64_t outputs, float* room) {
  const Plan& plan = *static_cast<const Plan*>(context);
  const int64_t columns = plan.floats.kernels.columns();
  const int64_t output_bytes = plan.narrow.output_bytes();
  for (int64_t first = 0; first < round_up(outputs, columns); first += plan.narrow.width) {
    plan.kernels.widen(plan.narrow, packed + first * output_bytes,
                       room + plan.floats.offset(first - first % columns) + first % columns, columns);
  }
}

void run(const LayerRun& layer_run) {
  Convolution job = Convolution::of(layer_run);
  const Plan plan(job.machine.cpu, layer_run.layer);
  if (has_few_rows(job.window)) return run_few_rows(job, plan);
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
