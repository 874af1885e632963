// Float weights as 8-bit levels, with a scale and a zero for each place on the first axis.
#pragma once

#include <optional>

#include "converter/ir/array.h"

namespace pith::converter {

struct Grid {
  Array levels;  // int8
  std::vector<float> scales;
  std::vector<int8_t> zeros;

  [[nodiscard]] bool is_symmetric() const {
    return std::ranges::all_of(zeros, [](int8_t zero) { return zero == 0; });
  }
};

// The levels that these weights were dequantized from, to within float32's rounding. Finding them again is what lets
// every other pass transpose, scale and prune quantized weights as plain floats.
std::optional<Grid> find_grid(const Array& weights);

// The nearest symmetric one. The weights are finite.
Grid round_to_grid(const Array& weights);

}  // namespace pith::converter
