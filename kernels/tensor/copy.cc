#include "kernels/tensor/copy.h"

#include <cstring>
#include <utility>

#include "kernels/base/element.h"
#include "kernels/tensor/transpose.h"

namespace pith::kernels {
namespace {

template <typename T>
void copy_strided(int64_t count, const T* from, int64_t from_step, T* to, int64_t to_step) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const T four[] = {from[i * from_step], from[(i + 1) * from_step], from[(i + 2) * from_step],
                      from[(i + 3) * from_step]};
    to[i * to_step] = four[0];
    to[(i + 1) * to_step] = four[1];
    to[(i + 2) * to_step] = four[2];
    to[(i + 3) * to_step] = four[3];
  }
  for (; i < count; ++i) to[i * to_step] = from[i * from_step];
}

// Bytes in a row from which on memcpy is quicker than a loop.
constexpr int64_t kWorthACall = 32;

template <typename T>
void copy_rows(const CopyWalk& walk, int64_t rows, int64_t columns, const T* from, T* to) {
  constexpr int64_t kBlock = 128;  // Rows or columns that stay in the L1 cache while they are crossed again and again.
  const auto [from_step, to_step] = walk.axes[0].stride;
  const auto [from_row, to_row] = walk.axes[1].stride;
  const bool is_long = columns * static_cast<int64_t>(sizeof(T)) >= kWorthACall;
  if (is_long && to_step == 1 && (from_step == 0 || from_step == 1)) {
    for (int64_t row = 0; row < rows; ++row) {
      if (from_step == 0) std::fill_n(to + row * to_row, columns, from[row * from_row]);
      if (from_step == 1)
        std::memcpy(to + row * to_row, from + row * from_row, static_cast<size_t>(columns) * sizeof(T));
    }
    return;
  }
  // The inner loop runs along the rows, or down the columns if those are few.
  const bool goes_down = columns < 8 && rows > columns;
  const CopyWalk::Axis along = {goes_down ? rows : columns, walk.axes[goes_down ? 1 : 0].stride};
  const CopyWalk::Axis across = {goes_down ? columns : rows, walk.axes[goes_down ? 0 : 1].stride};
  const int64_t block = goes_down || from_row == 1 ? kBlock : along.size;
  for (int64_t first = 0; first < along.size; first += block) {
    for (int64_t i = 0; i < across.size; ++i) {
      copy_strided(std::min(block, along.size - first), from + first * along.stride[0] + i * across.stride[0],
                   along.stride[0], to + first * along.stride[1] + i * across.stride[1], along.stride[1]);
    }
  }
}

// Bytes are transposed in vectors as far as those reach, a picture's three colours too.
void copy_bytes(const Cpu& cpu, const CopyWalk& walk, int64_t rows, const uint8_t* from, uint8_t* to) {
  const CopyWalk::Axis& along = walk.axes[0];
  const CopyWalk::Axis& across = walk.axes[1];
  int64_t columns = along.size;
  if (columns == 3 && along.stride[1] == 1 && across.stride == CopyWalk::Offsets{1, 3}) {
    const int64_t moved = transpose_colours(cpu, true, rows, along.stride[0], from, to);
    rows -= moved;
    from += moved;
    to += 3 * moved;
  } else if (rows == 3 && across.stride[0] == 1 && along.stride == CopyWalk::Offsets{3, 1}) {
    const int64_t moved = transpose_colours(cpu, false, columns, across.stride[1], from, to);
    columns -= moved;
    from += 3 * moved;
    to += moved;
  } else if (along.stride[1] == 1 && across.stride[0] == 1 && columns >= 16) {
    const int64_t whole_rows = rows / 16 * 16;
    const int64_t moved = columns / 16 * 16;
    transpose_bytes(cpu, moved, whole_rows, from, along.stride[0], to, across.stride[1]);
    if (whole_rows < rows)
      copy_rows(walk, rows - whole_rows, moved, from + whole_rows, to + whole_rows * across.stride[1]);
    if (moved == columns) return;
    columns -= moved;
    from += moved * along.stride[0];
    to += moved;
  }
  copy_rows(walk, rows, columns, from, to);
}

// The axis along which the source is contiguous, if the target is contiguous along another. Otherwise zero.
int transposed_axis(const CopyWalk& walk) {
  if (walk.axes[0].stride[1] != 1 || walk.axes[0].stride[0] <= 1) return 0;
  for (int axis = 1; axis < walk.rank; ++axis) {
    if (walk.axes[axis].stride[0] == 1) return axis;
  }
  return 0;
}

void copy_transposed(const Machine& machine, CopyWalk walk, int axis, const float* from, float* to) {
  std::swap(walk.axes[1], walk.axes[axis]);
  machine.threads->for_ranges(walk.rows(), walk.columns(), [&](int, int64_t begin, int64_t end) {
    walk.for_rows(begin, end, [&](CopyWalk::Offsets at, int64_t rows) {
      transpose(machine.cpu, walk.columns(), rows, from + at[0], walk.axes[0].stride[0], to + at[1],
                walk.axes[1].stride[1]);
    });
  });
}

// Whether pairs of neighbouring elements can move as one.
bool halves_evenly(const CopyWalk& walk, int64_t element_bytes, const void* from, const void* to) {
  const auto addresses = reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to);
  if (walk.rank < 2 || walk.axes[0].stride != CopyWalk::Offsets{1, 1} || walk.columns() % 2 != 0 ||
      addresses % (2 * element_bytes) != 0)
    return false;
  return std::all_of(walk.axes.begin() + 1, walk.axes.begin() + walk.rank,
                     [](const CopyWalk::Axis& axis) { return (axis.stride[0] | axis.stride[1]) % 2 == 0; });
}

}  // namespace

void strided_copy(const Machine& machine, const CopyWalk& walk, int64_t element_bytes, const void* from, void* to) {
  if (walk.columns() == 0) return;
  const bool is_a_short_row = element_bytes == 4 && walk.columns() * element_bytes < kWorthACall;
  if ((element_bytes < 4 || is_a_short_row) && halves_evenly(walk, element_bytes, from, to)) {
    CopyWalk pairs = walk;
    pairs.axes[0].size /= 2;
    for (int axis = 1; axis < walk.rank; ++axis)
      pairs.axes[axis].stride = {walk.axes[axis].stride[0] / 2, walk.axes[axis].stride[1] / 2};
    return strided_copy(machine, pairs, 2 * element_bytes, from, to);
  }
  if (const int axis = transposed_axis(walk); axis != 0 && element_bytes == 4) {
    copy_transposed(machine, walk, axis, static_cast<const float*>(from), static_cast<float*>(to));
    return;
  }
  machine.threads->for_ranges(walk.rows(), walk.columns(), [&](int, int64_t begin, int64_t end) {
    walk.for_rows(begin, end, [&](CopyWalk::Offsets at, int64_t rows) {
      with_size(element_bytes, [&]<typename T>(T) {
        const T* source = static_cast<const T*>(from) + at[0];
        if constexpr (sizeof(T) == 1) {
          copy_bytes(machine.cpu, walk, rows, source, static_cast<T*>(to) + at[1]);
        } else {
          copy_rows(walk, rows, walk.columns(), source, static_cast<T*>(to) + at[1]);
        }
      });
    });
  });
}

void fill(const void* element, int64_t element_bytes, int64_t count, void* to) {
  with_size(element_bytes, [&]<typename T>(T value) {
    std::memcpy(&value, element, sizeof(T));
    std::fill_n(static_cast<T*>(to), count, value);
  });
}

}  // namespace pith::kernels
