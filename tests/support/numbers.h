// Seeded numbers, and comparing them.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>
#include <random>
#include <span>
#include <vector>

#include "kernels/base/sizes.h"

namespace pith::tests {

// With the alignment and the slack that kernels count on. The slack is NaN, so using it shows.
class Floats {
 public:
  explicit Floats(int64_t count)
      : count_(static_cast<size_t>(count)), memory_(count_ + 2 * kernels::kSlack / sizeof(float), NAN) {}
  Floats(Floats&&) = default;

  [[nodiscard]] float* data() const {
    const size_t gap = (0 - reinterpret_cast<uintptr_t>(memory_.data())) % kernels::kAlignment;
    return const_cast<float*>(memory_.data()) + gap / sizeof(float);
  }
  [[nodiscard]] std::byte* bytes() const { return reinterpret_cast<std::byte*>(data()); }
  [[nodiscard]] size_t size() const { return count_; }
  [[nodiscard]] float* begin() const { return data(); }
  [[nodiscard]] float* end() const { return data() + count_; }
  float& operator[](int64_t i) const { return data()[i]; }

  [[nodiscard]] bool slack_is_untouched() const { return std::isnan(*end()); }

 private:
  size_t count_;
  std::vector<float> memory_;
};

class Random {
 public:
  explicit Random(int seed) : engine_(static_cast<uint32_t>(seed)) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }
  bool chance(double probability) { return static_cast<double>(engine_()) < probability * 0x1p32; }
  int64_t among(std::initializer_list<int64_t> choices) { return choices.begin()[between(0, std::ssize(choices) - 1)]; }

  Floats floats(int64_t count, float limit = 1) {
    Floats values(count);
    for (float& value : values) value = limit * (static_cast<float>(engine_()) * 0x1p-31F - 1);
    return values;
  }

 private:
  std::mt19937 engine_;
};

// How many random cases to try. Under an emulator, PITH_EMULATED cuts them down.
inline int rounds(int usual) { return std::getenv("PITH_EMULATED") != nullptr ? (usual + 9) / 10 : usual; }

inline void check_close(std::span<const float> actual, std::span<const double> expected, double absolute = 1e-5) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const double wanted = static_cast<float>(expected[i]);
    const bool same = actual[i] == wanted || (std::isnan(actual[i]) && std::isnan(wanted));
    if (same || (std::isfinite(wanted) && std::abs(actual[i] - wanted) <= absolute + 1e-4 * std::abs(wanted))) continue;
    FAIL("element ", i, " is ", actual[i], " instead of ", wanted);
  }
}

inline void check_close(const Floats& actual, std::span<const double> expected, double absolute = 1e-5) {
  check_close(std::span(actual.data(), actual.size()), expected, absolute);
  CHECK(actual.slack_is_untouched());
}

}  // namespace pith::tests
