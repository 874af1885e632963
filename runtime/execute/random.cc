#include <bit>
#include <cmath>
#include <numbers>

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

Status check(Call& call) {
  call.output().type = Element::kFloat32;
  return Status::kOk;
}

Status infer(Call& call) { return read_sizes(call, call.input(0), call.output().shape = {}); }

Status run(Call& call) {
  const auto& how = call.as<format::Random>();
  uint64_t counter = next_bits(call.environment->random_state) + std::bit_cast<uint32_t>(how.seed());
  counter = next_bits(counter);
  for (float& x : std::span(call.output().as<float>(), static_cast<size_t>(call.output().count()))) {
    const uint64_t bits = next_bits(counter);
    x = how.normal() ? std::sqrt(-2 * std::log(1 - fraction(bits))) *
                           std::cos(2 * std::numbers::pi_v<float> * fraction(bits >> 32))
                     : fraction(bits);
  }
  return Status::kOk;
}

}  // namespace

extern const Op kRandomOp = {
    .operands = {kIndex | kDecidesShape}, .traits = kVaries, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
