// Sizes of tensors. While running they are all known; in the converter some are numbered unknowns.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "kernels/base/element.h"
#include "kernels/base/sizes.h"

namespace pith::runtime {

using kernels::divide_up;
using kernels::Element;
using kernels::element_size;
using kernels::kMaxRank;
using kernels::kSlack;
using Dim = int64_t;

// No tensor has more elements, counting its empty axes as 1. That leaves products of sizes far from overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 38;

// Unknowns are numbered upward from here, far from the extremes that exporters write to mean "to the end". The first
// stands for any integer at all; each later one for one particular size.
inline constexpr int64_t kAnyInteger = -0x5A5A5A5A00000000;

constexpr bool is_known(Dim size) { return size >= 0; }
constexpr bool is_unknown_code(int64_t value) {
  return value >= kAnyInteger && value < kAnyInteger + (int64_t{1} << 32);
}

// Whether two sizes are sure to differ.
constexpr bool conflict(Dim a, Dim b) { return is_known(a) && is_known(b) && a != b; }

// Of sizes that are not negative. Too large a product stays just too large.
constexpr int64_t capped_product(int64_t a, int64_t b) {
  return b != 0 && a > kMaxElements / b ? kMaxElements + 1 : a * b;
}

struct Shape {
  Shape() = default;
  Shape(std::initializer_list<Dim> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const Dim> sizes) : rank(static_cast<int>(sizes.size())) {
    std::ranges::copy(sizes, dims.begin());
  }

  Dim& operator[](int64_t axis) { return dims[static_cast<size_t>(axis)]; }
  Dim operator[](int64_t axis) const { return dims[static_cast<size_t>(axis)]; }
  Dim& back() { return (*this)[rank - 1]; }
  [[nodiscard]] Dim back() const { return (*this)[rank - 1]; }
  [[nodiscard]] const Dim* begin() const { return dims.data(); }
  [[nodiscard]] const Dim* end() const { return dims.data() + rank; }
  void push_back(Dim size) { (*this)[rank++] = size; }

  [[nodiscard]] Shape slice(int from, int to) const { return Shape(std::span(begin() + from, begin() + to)); }
  [[nodiscard]] bool is_static() const { return std::all_of(begin(), end(), is_known); }

  // Whether a tensor can have this shape.
  [[nodiscard]] bool is_possible() const {
    int64_t product = 1;
    for (const Dim size : *this) product = capped_product(product, std::max<Dim>(size, 1));
    return product <= kMaxElements;
  }

  // The elements in axes [from, to), of a shape that is static and possible.
  [[nodiscard]] int64_t count(int from, int to) const {
    int64_t product = 1;
    for (int axis = from; axis < to; ++axis) product *= (*this)[axis];
    return product;
  }
  [[nodiscard]] int64_t count() const { return count(0, rank); }
  [[nodiscard]] int64_t stride(int axis) const { return count(axis + 1, rank); }

  friend bool operator==(const Shape& a, const Shape& b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

  int rank = 0;
  std::array<Dim, kMaxRank> dims{};
};

inline bool conflict(const Shape& a, const Shape& b) {
  return !std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Dim x, Dim y) { return !conflict(x, y); });
}

}  // namespace pith::runtime
