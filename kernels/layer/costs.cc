#include "kernels/layer/costs.h"

namespace pith::kernels {

#if PITH_X86

const CpuCosts& costs_of(const Cpu& cpu) {
  // For SSE2, AVX2 and AVX-512, without and with a dot product of bytes. The integer figures are a Zen 3's for AVX2,
  // and elsewhere count instructions and their ports. The sparse ones are a Zen 3's, but for AVX-512, where they are
  // estimates.
  static constexpr CpuCosts kCosts[][2] = {
      {{1.7, 0.5, 1, {1.1, 2.4, 4.7}, 2.1, 2.0, 1.4}, {3.4, 0.5, 1, {1.1, 2.4, 4.7}, 2.1, 2.0, 1.4}},
      {{1.45, 0.67, 1.35, {1.3, 2.2, 4.1}, 4.9, 6.7, 1.2}, {3.8, 0.67, 1, {1.3, 2.2, 4.1}, 4.9, 6.7, 1.2}},
      {{1, 1, 2, {1.6, 2.5, 4.7}, 10, 9, 1.4}, {3.8, 1, 1.1, {1.6, 2.5, 4.7}, 10, 9, 1.4}}};
  return kCosts[static_cast<int>(cpu.isa)][cpu.has_dot_product ? 1 : 0];
}

#else

namespace {

// A kind of core, with its int8 speed-up for each instruction that it may have: none, SDOT and i8mm.
struct CoreCosts {
  constexpr CoreCosts(std::array<double, 3> speed_ups, double integer_step, double word_pairs, double load,
                      int32_t l1_kib, int32_t l2_kib) {
    for (size_t i = 0; i < 3; ++i) {
      // A pruned block loads a vector for each 1, 2 or 4 multiply-adds. The rest is as on SSE2, which has as many
      // lanes.
      by_instruction[i] = {speed_ups[i], integer_step,  word_pairs,   {1 + load, 2 + load, 4 + load}, 1.5, 2.5,
                           1.4,          l1_kib * 1024, l2_kib * 1024};
    }
  }

  CpuCosts by_instruction[3] = {};
};

// None of these has been timed. They are estimates, from the kernels' instructions (docs/arm.md) and the cores'
// vector units. `load` is what a vector load adds, which only
// the cores that issue in order cannot hide.
constexpr CoreCosts kCores[kCoreKinds] = {
    // Speed-ups, integer step, word pairs, load, L1 and L2
    {{1.5, 3.4, 5.5}, 1, 3, 0.3, 32, 256},    // Any other.
    {{1.8, 3.4, 3.4}, 0.5, 1, 0.5, 32, 128},  // A7: a float vector takes twice the time of an integer one.
    {{1.3, 3.4, 3.4}, 1, 2, 1, 32, 128},      // A35
    {{1.2, 3.4, 3.4}, 1, 2, 1.5, 32, 256},    // A53
    {{1.2, 3.4, 3.4}, 1, 2, 1, 32, 128},      // A55
    {{1.6, 3.4, 3.4}, 0.6, 2, 0.2, 32, 512},  // A72: its two pipes take a float vector in halves, an integer one whole.
    {{1.4, 3.4, 3.4}, 1, 2, 0.3, 32, 512},    // A73
    {{1.1, 3.4, 3.4}, 1, 4, 0.2, 64, 512}};   // A76: two pipes multiply floats, and only one words.

}  // namespace

const CpuCosts& costs_of(const Cpu& cpu) {
  return kCores[static_cast<int>(cpu.core)].by_instruction[cpu.has_matrix_product ? 2 : cpu.has_dot_product ? 1 : 0];
}

#endif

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
