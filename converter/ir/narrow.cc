#include "converter/ir/narrow.h"

#include <numeric>
#include <utility>

namespace pith::converter {
namespace {

Shape grid_of(const Shape& shape, const Shape& block) {
  Shape grid = shape;
  for (int axis = 0; axis < shape.rank; ++axis) grid[axis] = runtime::divide_up(shape[axis], block[axis]);
  return grid;
}

// The place, in an array of shape `outer`, that place `index` of shape `inner` corresponds to, axis by axis.
template <typename Map>
int64_t mapped_place(int64_t index, const Shape& inner, const Shape& outer, const Map& map) {
  int64_t place = 0;
  for (int64_t axis = inner.rank - 1, stride = 1; axis >= 0; index /= inner[axis], stride *= outer[axis--])
    place += map(axis, index % inner[axis]) * stride;
  return place;
}

// Calls visit(first element, count, block) for each run of elements along the last axis that lies in one block.
template <typename Visit>
void for_runs(const Narrow& narrow, const Visit& visit) {
  const Shape& shape = narrow.values.shape();
  const Shape grid = narrow.grid();
  for (int64_t row = 0; row < shape.count(); row += shape.back()) {
    int64_t block = mapped_place(row, shape, grid, [&](int64_t axis, int64_t at) { return at / narrow.block[axis]; });
    for (int64_t column = 0; column < shape.back(); column += narrow.block.back())
      visit(row + column, std::min(narrow.block.back(), shape.back() - column), block++);
  }
}

// The largest step along an axis such that the numbers change only at its multiples.
int64_t block_along(const Array& numbers, int axis) {
  const Dim size = numbers.shape()[axis];
  const int64_t stride = numbers.shape().stride(axis);
  const std::span<const int32_t> all = numbers.as<int32_t>();
  int64_t step = 0;
  for (const int32_t* line = all.data(); line != all.data() + all.size() && step != 1; line += size * stride) {
    for (int64_t at = 1; at < size; ++at) {
      const int32_t* here = line + at * stride;
      const bool differs = *here != here[-stride] || (stride > 1 && !std::equal(here, here + stride, here - stride));
      if (differs) step = std::gcd(step, at);
    }
  }
  return step != 0 ? step : size;
}

}  // namespace

Narrow Narrow::of(const Array& values) {
  if (values.type() != Element::kUint8) return {values, values.shape(), {1}, {0}};
  Array shifted(Element::kInt8, values.shape());
  std::ranges::transform(values.as<uint8_t>(), shifted.as<int8_t>().begin(),
                         [](uint8_t value) { return static_cast<int8_t>(value - 128); });
  return {shifted, values.shape(), {1}, {-128}};
}

Shape Narrow::grid() const { return grid_of(values.shape(), block); }

Narrow Narrow::with_block(const Shape& smaller) const {
  Narrow result = {values, smaller, {}, {}, codebook};
  const Shape own = grid();
  const Shape finer = result.grid();
  for (int64_t i = 0; i < finer.count(); ++i) {
    const int64_t place =
        mapped_place(i, finer, own, [&](int64_t axis, int64_t at) { return at * smaller[axis] / block[axis]; });
    result.scales.push_back(scales[place]);
    result.zero_points.push_back(zero_points[place]);
  }
  return result;
}

Narrow Narrow::as_matrix() const {
  const Shape& shape = values.shape();
  if (shape.rank == 2) return *this;
  const Shape matrix = {shape[0], shape.stride(0)};
  if (grid().stride(0) == 1) return {values.viewed_as(matrix), {block[0], matrix[1]}, scales, zero_points, codebook};
  return regrouped(values.viewed_as(matrix), block_numbers().viewed_as(matrix), *this);
}

Array Narrow::block_numbers(int32_t first) const {
  Array numbers(Element::kInt32, values.shape());
  int32_t* all = numbers.as<int32_t>().data();
  for_runs(*this, [&](int64_t start, int64_t count, int64_t number) {
    std::fill_n(all + start, count, first + static_cast<int32_t>(number));
  });
  return numbers;
}

void Narrow::widen(std::span<float> elements) const {
  if (is_integer()) {
    std::ranges::copy(values.as<int8_t>(), elements.begin());
  } else if (!codebook.empty()) {
    std::ranges::transform(values.as<int8_t>(), elements.begin(),
                           [&](int value) { return codebook[value + std::ssize(codebook) / 2]; });
  } else {
    std::ranges::copy(converted(values, Element::kFloat32).as<float>(), elements.begin());
  }
  for_runs(*this, [&](int64_t start, int64_t count, int64_t number) {
    const float zero_point = zero_points[number];
    const float scale = scales[number];
    for (float& element : elements.subspan(start, count)) element = (element - zero_point) * scale;
  });
}

Narrow regrouped(const Array& values, const Array& numbers, const Narrow& source) {
  const Shape& shape = values.shape();
  Narrow result = {values, shape, {}, {}, source.codebook};
  for (int axis = 0; axis < shape.rank; ++axis) result.block[axis] = block_along(numbers, axis);
  const Shape grid = result.grid();
  for (int64_t i = 0; i < grid.count(); ++i) {
    const int32_t number = numbers.as<int32_t>()[mapped_place(
        i, grid, shape, [&](int64_t axis, int64_t at) { return at * result.block[axis]; })];
    result.scales.push_back(source.scales[number]);
    result.zero_points.push_back(source.zero_points[number]);
  }
  return result;
}

std::optional<IntegerWeights> integer_weights(const Array& weights) {
  const Narrow* narrow = weights.narrow();
  if (narrow == nullptr || !narrow->is_integer() || weights.shape().rank < 2 || narrow->grid().stride(0) != 1)
    return {};
  IntegerWeights result = {Array(Element::kInt8, weights.shape())};
  const int64_t depth = weights.shape().stride(0);
  for (int64_t row = 0; row < weights.shape()[0]; ++row) {
    const std::span<const int8_t> values = narrow->values.as<int8_t>().subspan(row * depth, depth);
    const float scale = narrow->scales[row / narrow->block[0]];
    const float zero_point = narrow->zero_points[row / narrow->block[0]];
    if (!std::isfinite(scale) || !(zero_point >= -128 && zero_point <= 127) || zero_point != std::floor(zero_point))
      return {};
    const auto [least, most] = std::ranges::minmax(values);
    const auto zero = static_cast<int>(zero_point);
    const auto fits = [&](int sign) {
      return std::in_range<int8_t>(sign * (least - zero)) && std::in_range<int8_t>(sign * (most - zero));
    };
    const int sign = !fits(1) && fits(-1) ? -1 : 1;
    const int shift = fits(sign) ? zero : 0;
    std::ranges::transform(values, &result.values.as<int8_t>()[row * depth],
                           [&](int value) { return static_cast<int8_t>(sign * (value - shift)); });
    result.scales.push_back(static_cast<float>(sign) * scale);
    result.zero_points.push_back(static_cast<int8_t>(zero - shift));
  }
  if (std::ranges::count(result.zero_points, 0) == std::ssize(result.zero_points)) result.zero_points.clear();
  return result;
}

}  // namespace pith::converter
