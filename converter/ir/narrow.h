// Float32 constants that keep the type they came in. Every quantized dialect imports to this one form.
#pragma once

#include <optional>

#include "converter/ir/array.h"

namespace pith::converter {

// An element is (value - zero point) * scale, where each pair of those serves a block of the array. So one scale for
// all, one for each place on an axis, and one for each run along an axis differ only in the block's sizes.
struct Narrow {
  // With a scale of 1 for all. The values are float16, bfloat16, int8 or uint8.
  static Narrow of(const Array& values);

  // How many blocks there are along each axis.
  [[nodiscard]] Shape grid() const;
  [[nodiscard]] bool is_integer() const { return values.type() == Element::kInt8 && codebook.empty(); }

  // The same with blocks that divide the present ones, and repeated scales.
  [[nodiscard]] Narrow with_block(const Shape& smaller) const;
  // The same as a matrix [first axis, the others].
  [[nodiscard]] Narrow as_matrix() const;
  // For each element, the number of its block, counted from `first`. An op that moves elements can move these likewise.
  [[nodiscard]] Array block_numbers(int32_t first = 0) const;

  void widen(std::span<float> elements) const;

  Array values;               // float16, bfloat16 or int8. The writer finds out whether fewer bits will do.
  Shape block;                // The last block along an axis may be cut short.
  std::vector<float> scales;  // These two are laid out as grid().
  std::vector<float> zero_points;
  // Empty, or 16 or 256 numbers that take the place of the values from -8 or from -128 up.
  std::vector<float> codebook;
};

// The reverse of block_numbers(), with the largest blocks whose elements all have one number. The numbers are places in
// the lists of `source`.
Narrow regrouped(const Array& values, const Array& numbers, const Narrow& source);

// Weights in the form that integer layers take: a scale and a whole zero point for each place on the first axis.
struct IntegerWeights {
  Array values;  // int8
  std::vector<float> scales;
  std::vector<int8_t>
      zero_points;  // Empty if all are zero, which is quicker, so they are made so where the values allow.
};

std::optional<IntegerWeights> integer_weights(const Array& weights);

}  // namespace pith::converter
