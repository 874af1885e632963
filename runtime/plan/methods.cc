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

// AVX-512 has not been measured: it takes AVX2's figures, and NEON takes SSE2's.
constexpr PrunedCosts kPrunedCosts[] = {{{1.1, 1.9, 3.9}, 1.5, 2.5}, {{1.8, 2.7, 4.9}, 5, 3.2}, {{1.8, 2.7, 4.9}, 5, 3.2}};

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

}  // namespace

const kernels::FilterMethod& best_dense_method(const kernels::Cpu& /*cpu*/, const kernels::FilterShape& shape,
                                               const kernels::Window& /*window*/) {
  return kernels::dense_method(shape);
}

bool pruning_pays(const kernels::Cpu& cpu, const kernels::FilterShape& shape, const kernels::Window& window) {
  const double margin = cpu.isa == kernels::Isa::kAvx2 ? 1.2 : 1.4;  // Wider where the model is less sure.
  return margin * pruned_cost(cpu, shape, window.output_pixels()) < gemm_cost(cpu, shape, window.output_pixels());
}

}  // namespace pith::runtime
