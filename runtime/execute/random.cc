#include <bit>
#include <numbers>

#include "kernels/tensor/unary.h"
#include "runtime/execute/execution.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

// SplitMix64: a counter through this is a good stream of random bits.
uint64_t next_bits(uint64_t& counter) {
  uint64_t bits = counter += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

float fraction(uint64_t bits) { return static_cast<float>(bits & 0xFFFFFF) * 0x1p-24F; }

// Box and Muller's transform: sqrt(-2 ln u) cos(2 pi v).
void draw_normal(const kernels::Cpu& cpu, uint64_t& counter, std::span<float> noise) {
  using enum kernels::UnaryKind;
  constexpr size_t kAtOnce = 256;
  std::array<float, kAtOnce> radii{};
  std::array<float, kAtOnce> angles{};
  for (size_t first = 0; first < noise.size(); first += kAtOnce) {
    const size_t count = std::min(kAtOnce, noise.size() - first);
    const auto apply = [&](kernels::Activation function, float* values) {
      kernels::activate(cpu, function, {1, static_cast<int64_t>(count), 0}, values, nullptr, values);
    };
    for (size_t i = 0; i < count; ++i) {
      const uint64_t bits = next_bits(counter);
      radii[i] = 1 - fraction(bits);
      angles[i] = 2 * std::numbers::pi_v<float> * fraction(bits >> 32);
    }
    apply({kLog}, radii.data());
    apply({kAffine, -2, 0}, radii.data());
    apply({kSqrt}, radii.data());
    apply({kCos}, angles.data());
    for (size_t i = 0; i < count; ++i) noise[first + i] = radii[i] * angles[i];
  }
}

Status check(Call& call) {
  call.output().type = Element::kFloat32;
  return Status::kOk;
}

Status infer(Call& call) { return read_sizes(call, call.input(0), call.output().shape = {}); }

Status run(Call& call) {
  const auto& how = call.as<format::Random>();
  uint64_t counter = next_bits(call.environment->random_state) + std::bit_cast<uint32_t>(how.seed());
  counter = next_bits(counter);
  const std::span noise(call.output().as<float>(), static_cast<size_t>(call.output().count()));
  if (how.normal()) {
    draw_normal(call.machine->cpu, counter, noise);
  } else {
    for (float& x : noise) x = fraction(next_bits(counter));
  }
  return Status::kOk;
}

}  // namespace

extern const Op kRandomOp = {
    .operands = {kIndex | kDecidesShape}, .traits = kVaries, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
