// Steps through several strided operands together.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/base/sizes.h"

namespace pith::kernels {

// A loop nest. Its last axis is the columns; all the others together are the rows.
template <size_t kOperands>
struct Walk {
  using Offsets = std::array<int64_t, kOperands>;
  struct Axis {
    int64_t size = 1;
    Offsets stride{};
  };

  // Innermost first. Axes past `rank` have size 1, so the first two can always be read.
  std::array<Axis, size_t{2} * kMaxRank> axes{};
  int rank = 0;

  // Adds an axis outside the others, merging it with the last where every operand continues without a gap.
  void add_outer(int64_t size, const Offsets& stride) {
    if (size == 1) return;
    bool continues = rank > 0;
    for (size_t i = 0; continues && i < kOperands; ++i) {
      continues = stride[i] == axes[rank - 1].stride[i] * axes[rank - 1].size;
    }
    if (continues) {
      axes[rank - 1].size *= size;
    } else {
      axes[rank++] = {size, stride};
    }
  }

  [[nodiscard]] int64_t columns() const { return axes[0].size; }

  [[nodiscard]] int64_t rows() const {
    int64_t count = 1;
    for (int i = 1; i < rank; ++i) count *= axes[i].size;
    return count;
  }

  [[nodiscard]] int64_t count() const { return rows() * columns(); }

  [[nodiscard]] Offsets offsets_of(int64_t element) const {
    Offsets offsets{};
    for (int i = 0; i < rank; element /= axes[i++].size) move(offsets, i, element % axes[i].size);
    return offsets;
  }

  // Calls visit(offsets, count) for each run of rows in [begin, end) that lies along the second axis.
  template <typename Visit>
  void for_rows(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, size_t{2} * kMaxRank> index{};
    Offsets offsets{};
    int64_t rest = begin;
    for (int i = 1; rest != 0; ++i) {
      index[i] = rest % axes[i].size;
      rest /= axes[i].size;
      move(offsets, i, index[i]);
    }
    while (true) {
      const int64_t count = std::min(end - begin, axes[1].size - index[1]);
      visit(offsets, count);
      begin += count;
      if (begin == end) return;
      move(offsets, 1, -index[1]);
      index[1] = 0;
      int i = 2;
      for (; index[i] + 1 == axes[i].size; ++i) {
        move(offsets, i, -index[i]);
        index[i] = 0;
      }
      ++index[i];
      move(offsets, i, 1);
    }
  }

  // Calls visit(offsets) for each element. For work that is rare, or large at each step.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for_rows(0, rows(), [&](Offsets row, int64_t count) {
      for (; count > 0; --count, move(row, 1, 1)) {
        Offsets element = row;
        for (int64_t i = 0; i < columns(); ++i, move(element, 0, 1)) visit(element);
      }
    });
  }

  void move(Offsets& offsets, int axis, int64_t steps) const {
    for (size_t i = 0; i < kOperands; ++i) offsets[i] += steps * axes[axis].stride[i];
  }
};

}  // namespace pith::kernels
