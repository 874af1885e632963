#include "kernels/layer/costs.h"

namespace pith::kernels {

const CpuCosts& costs_of(const Cpu& cpu) {
  // For SSE2, AVX2, AVX-512 and NEON, without and with a dot product of bytes. NEON has not been measured, and takes
  // SSE2's sparse figures. The integer figures are a Zen 3's for AVX2, and elsewhere count instructions and their
  // ports.
  static constexpr CpuCosts kCosts[][2] = {
      {{1.7, 0.5, 1, {1.1, 1.9, 3.9}, 1.5, 2.5, 1.4}, {3.4, 0.5, 1, {1.1, 1.9, 3.9}, 1.5, 2.5, 1.4}},
      {{1.45, 0.67, 1.35, {1.8, 2.7, 4.9}, 5, 3.2, 1.2}, {3.8, 0.67, 1, {1.8, 2.7, 4.9}, 5, 3.2, 1.2}},
      {{1, 1, 2, {2.0, 2.5, 4.7}, 10, 6.5, 1.4}, {3.8, 1, 1.1, {2.0, 2.5, 4.7}, 10, 6.5, 1.4}},
      {{1.7, 1, 4, {1.1, 1.9, 3.9}, 1.5, 2.5, 1.4}, {3.4, 1, 4, {1.1, 1.9, 3.9}, 1.5, 2.5, 1.4}}};
  const bool is_neon = cpu.isa == Isa::kBaseline && cpu.vector_registers() == 32;
  return kCosts[is_neon ? 3 : static_cast<int>(cpu.isa)][cpu.has_dot_product ? 1 : 0];
}

double direct_cost(const Cpu& cpu, const Layer& layer) {
  constexpr int64_t kFewestPixels = 4;  // With fewer, reading the weights takes longer than using them.
  return static_cast<double>(layer.shape.outputs * layer.shape.depth()) *
         static_cast<double>(std::max(layer.window.output_pixels(), kFewestPixels)) / cpu.lanes();
}

double gathering_cost(const Cpu& cpu, const Layer& layer, int64_t element_bytes) {
  constexpr int64_t kRow = 10;  // For each row of taps, and for each vector that is copied.
  constexpr int64_t kVector = 3;
  const FilterShape& shape = layer.shape;
  const int64_t vectors = divide_up(shape.kernel[2] * shape.group_inputs * element_bytes, 4 * cpu.lanes());
  return static_cast<double>(layer.window.output_pixels()) *
         static_cast<double>(shape.groups * shape.kernel[0] * shape.kernel[1] * (kRow + kVector * vectors));
}

}  // namespace pith::kernels
