// Costs are in units of one fused multiply-add of a whole vector, in a dense layer.
#include "runtime/plan/methods.h"

namespace pith::runtime {
namespace {

// For each vector of pixels. apps/bench/fit_costs.py fits them.
struct PrunedCosts {
  double block[3];  // Of 1, 2 and 4 rows.
  double input;     // Transposing one.
  double output;
};

// By instruction set. NEON has not been measured, and takes SSE2's figures.
constexpr PrunedCosts kPrunedCosts[] = {
    {{1.1, 1.9, 3.9}, 1.5, 2.5}, {{1.8, 2.7, 4.9}, 5, 3.2}, {{2.0, 2.5, 4.7}, 10, 6.5}};

double gemm_cost(const kernels::Cpu& cpu, const kernels::FilterShape& shape, int64_t pixels) {
  // With very few pixels, reading the weights takes longer than using them.
  constexpr int64_t kFewestPixels = 4;
  return static_cast<double>(shape.outputs * shape.depth()) * static_cast<double>(std::max(pixels, kFewestPixels)) /
         cpu.lanes();
}

double pruned_cost(const kernels::Cpu& cpu, const kernels::FilterShape& shape, int64_t pixels) {
  constexpr double kLatency = 8;  // Each block waits for the one before it, however few pixels there are.
  const PrunedCosts& costs = kPrunedCosts[static_cast<int>(cpu.isa)];
  const auto vectors = static_cast<double>(kernels::divide_up(pixels, cpu.lanes()));
  return static_cast<double>(shape.blocks) * std::max(kLatency, vectors * costs.block[shape.block_rows / 2]) +
         vectors *
             (static_cast<double>(shape.depth()) * costs.input + static_cast<double>(shape.outputs) * costs.output);
}

// Weights that do not fit the cache have to come from memory at each run.
double fetch_cost(const kernels::Cpu& cpu, int64_t weights) {
  return weights * int64_t{sizeof(float)} > cpu.l2_bytes ? 1.2 * static_cast<double>(weights) : 0;
}

double winograd_cost(const Workload& work, int64_t size) {
  constexpr double kInputTransform = 6;  // For each position and vector of channels.
  constexpr double kOutputTransform = 5;
  const auto& [depth, height, width] = work.window.axes;
  const int64_t positions = (size + 2) * (size + 2);
  const int64_t tiles = work.window.batch * depth.output * kernels::divide_up(height.output, size) *
                        kernels::divide_up(width.output, size);
  const auto vectors = [&](int64_t channels) {
    return static_cast<double>(kernels::divide_up(channels, work.cpu.lanes()));
  };
  const double tile = vectors(work.shape.outputs) * (static_cast<double>(work.shape.group_inputs) + kOutputTransform) +
                      vectors(work.shape.group_inputs) * kInputTransform;
  return static_cast<double>(positions * std::max<int64_t>(tiles, 4)) * tile +
         fetch_cost(work.cpu, positions * work.shape.outputs * work.shape.group_inputs);
}

struct Choice {
  const kernels::FilterMethod* method;
  double cost;
};

Choice choose_dense(const Workload& work) {
  constexpr double kWorthItsMemory = 0.87;  // Each step to a larger tile must save this much.
  const kernels::FilterShape& shape = work.shape;
  Choice best = {&kernels::dense_method(shape), gemm_cost(work.cpu, shape, work.window.output_pixels())};
  const auto is_plain = [](const kernels::WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (!work.allows_winograd || shape.groups != 1 || shape.group_inputs < 8 ||
      shape.kernel != std::array<int64_t, 3>{1, 3, 3} || !std::ranges::all_of(work.window.axes, is_plain))
    return best;
  best.cost += fetch_cost(work.cpu, shape.outputs * shape.depth());
  for (const Choice other : {Choice{&kernels::kWinograd2Method, winograd_cost(work, 2)},
                             Choice{&kernels::kWinograd4Method, winograd_cost(work, 4)}}) {
    if (other.cost < kWorthItsMemory * best.cost) best = other;
  }
  return best;
}

}  // namespace

const kernels::FilterMethod& best_dense_method(const Workload& work) { return *choose_dense(work).method; }

bool pruning_beats_integers(const Workload& work) {
  constexpr double kConversion = 3;  // For each vector.
  const int64_t pixels = work.window.output_pixels();
  const double speed_up = work.cpu.has_dot_product ? 3.4 : 1.7;
  const double conversions =
      kConversion * static_cast<double>(pixels * (work.shape.inputs() + work.shape.outputs)) / work.cpu.lanes();
  return pruned_cost(work.cpu, work.shape, pixels) + conversions < gemm_cost(work.cpu, work.shape, pixels) / speed_up;
}

bool pruning_pays(const Workload& work) {
  const double margin = work.cpu.isa == kernels::Isa::kAvx2 ? 1.2 : 1.4;  // Wider where the model is less sure.
  return margin * pruned_cost(work.cpu, work.shape, work.window.output_pixels()) < choose_dense(work).cost;
}

}  // namespace pith::runtime
