#include "converter/write/rounding.h"

#include <bit>

namespace pith::converter {
namespace {

constexpr float kSmallestScale = 1e-37F;

struct BlockScaling {
  float scale;
  float zero_point = 0;
};

template <typename Choose>
Narrow rounded(const Array& matrix, int64_t block, float least, float most, const Choose& scaling_of) {
  const int64_t columns = matrix.shape()[1];
  Narrow narrow = {Array(Element::kInt8, matrix.shape()), {1, std::min(block, columns)}, {}, {}};
  for (int64_t row = 0; row < matrix.shape().count(); row += columns) {
    for (int64_t column = 0; column < columns; column += block) {
      const std::span<const float> elements =
          matrix.as<float>().subspan(row + column, std::min(block, columns - column));
      const auto [low, high] = std::ranges::minmax(elements);
      const BlockScaling scaling = scaling_of(std::min(low, 0.0F), std::max(high, 0.0F));
      narrow.scales.push_back(scaling.scale);
      narrow.zero_points.push_back(scaling.zero_point);
      std::ranges::transform(elements, &narrow.values.as<int8_t>()[row + column], [&](float element) {
        return static_cast<int8_t>(
            std::clamp(std::floor(element / scaling.scale + 0.5F) + scaling.zero_point, least, most));
      });
    }
  }
  return narrow;
}

}  // namespace

Narrow rounded_to_int8(const Array& matrix) {
  return rounded(matrix, matrix.shape()[1], -127, 127, [](float low, float high) {
    return BlockScaling{std::max(std::max(-low, high) / 127, kSmallestScale)};
  });
}

Narrow rounded_to_int4(const Array& matrix) {
  return rounded(matrix, kInt4Block, -8, 7, [](float low, float high) {
    // Eight significant bits are plenty for a step of four, and the file stores no more than a scale has.
    // It is rounded up, so that the steps span the block.
    const auto bits = std::bit_cast<uint32_t>(std::max(high / 15 - low / 15, kSmallestScale));
    const auto scale = std::bit_cast<float>((bits + 0xFFFFU) & 0xFFFF0000U);
    return BlockScaling{scale, std::min(std::floor(-low / scale + 0.5F) - 8, 7.0F)};
  });
}

}  // namespace pith::converter
