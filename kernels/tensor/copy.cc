#include "kernels/tensor/copy.h"

#include <cstring>
#include <utility>

#include "kernels/base/element.h"
#include "kernels/tensor/transpose.h"

namespace pith::kernels {
namespace {

template <typename T>
void copy_rows(const CopyWalk& walk, int64_t rows, const T* from, T* to) {
  constexpr int64_t kWorthACall = 32 / sizeof(T);
  const int64_t columns = walk.columns();
  const auto [from_step, to_step] = walk.axes[0].stride;
  const auto [from_row, to_row] = walk.axes[1].stride;
  for (int64_t row = 0; row < rows; ++row) {
    const T* source = from + row * from_row;
    T* target = to + row * to_row;
    if (to_step == 1 && from_step == 1 && columns >= kWorthACall) {
      std::memcpy(target, source, static_cast<size_t>(columns) * sizeof(T));
    } else if (to_step == 1 && from_step == 0) {
      std::fill_n(target, columns, *source);
    } else {
      for (int64_t i = 0; i < columns; ++i) target[i * to_step] = source[i * from_step];
    }
  }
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
  if (element_bytes < 4 && halves_evenly(walk, element_bytes, from, to)) {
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
        copy_rows(walk, rows, static_cast<const T*>(from) + at[0], static_cast<T*>(to) + at[1]);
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
