#include "kernels/layer/costs.h"

namespace pith::kernels {

const CpuCosts& costs_of(const Cpu& cpu) {
  // For each instruction set, without and with a dot product of bytes. NEON has not been measured, and takes SSE2's
  // sparse figures.
  static constexpr CpuCosts kCosts[][2] = {
      {{1.7, {1.1, 1.9, 3.9}, 1.5, 2.5, 1.4}, {3.4, {1.1, 1.9, 3.9}, 1.5, 2.5, 1.4}},
      {{1.7, {1.8, 2.7, 4.9}, 5, 3.2, 1.2}, {3.4, {1.8, 2.7, 4.9}, 5, 3.2, 1.2}},
      {{1.7, {2.0, 2.5, 4.7}, 10, 6.5, 1.4}, {3.4, {2.0, 2.5, 4.7}, 10, 6.5, 1.4}}};
  return kCosts[static_cast<int>(cpu.isa)][cpu.has_dot_product ? 1 : 0];
}

double direct_cost(const Cpu& cpu, const Layer& layer) {
  constexpr int64_t kFewestPixels = 4;  // With fewer, reading the weights takes longer than using them.
  return static_cast<double>(layer.shape.outputs * layer.shape.depth()) *
         static_cast<double>(std::max(layer.window.output_pixels(), kFewestPixels)) / cpu.lanes();
}

}  // namespace pith::kernels
