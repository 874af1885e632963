#include "kernels/tensor/indexed.h"

#include <algorithm>

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

template <typename T>
void copy_block(const T* from, int64_t block, T* to) {
  if (block == 1) {
    *to = *from;
  } else {
    std::copy_n(from, block, to);
  }
}

template <typename T>
T combine(ScatterKind kind, T old, T update) {
  switch (kind) {
    case ScatterKind::kAdd: return plus(old, update);
    case ScatterKind::kMul: return times(old, update);
    case ScatterKind::kMax: return maximum(old, update);
    default: return minimum(old, update);
  }
}

// Calls visit(i, offset) for the indices up to the first that is out of range, and gives how many those were.
template <typename Visit>
int64_t for_indices(int64_t count, IndexedAxis axis, const int64_t* indices, int64_t step, Visit visit) {
  for (int64_t i = 0; i < count; ++i) {
    int64_t index = indices[i * step];
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(axis.size)) [[unlikely]] {
      if (index >= axis.size || index < -axis.size) return i;
      index += axis.size;
    }
    visit(i, index * axis.stride);
  }
  return count;
}

}  // namespace

int64_t locate_indices(const Walk<1>& bases, std::span<const IndexedAxis> axes, const int64_t* indices,
                       int64_t* offsets) {
  const int64_t columns = bases.columns();
  const int64_t step = bases.axes[0].stride[0];
  const int64_t width = std::ssize(axes);
  int64_t wrong = -1;
  int64_t done = 0;
  bases.for_rows(0, bases.rows(), [&](Walk<1>::Offsets at, int64_t rows) {
    for (; rows > 0 && wrong < 0; --rows, done += columns, bases.move(at, 1, 1)) {
      int64_t* row = offsets + done;
      const int64_t base = at[0];
      for (int64_t i = 0; i < columns; ++i) row[i] = base + i * step;
      for (int64_t part = 0; part < width && wrong < 0; ++part) {
        const int64_t first = done * width + part;
        const int64_t valid = for_indices(columns, axes[part], indices + first, width,
                                          [row](int64_t i, int64_t offset) { row[i] += offset; });
        if (valid < columns) wrong = first + valid * width;
      }
    }
  });
  return wrong;
}

bool gather_elements(const Walk<1>& bases, IndexedAxis axis, const int64_t* indices, int64_t element_bytes,
                     const void* input, void* output) {
  const int64_t columns = bases.columns();
  const int64_t step = bases.axes[0].stride[0];
  bool is_valid = true;
  int64_t done = 0;
  bases.for_rows(0, bases.rows(), [&](Walk<1>::Offsets at, int64_t rows) {
    for (; rows > 0 && is_valid; --rows, done += columns, bases.move(at, 1, 1)) {
      is_valid = columns == with_size(element_bytes, [&]<typename T>(T) {
                   const T* from = static_cast<const T*>(input) + at[0];
                   T* to = static_cast<T*>(output) + done;
                   return for_indices(columns, axis, indices + done, 1,
                                      [=](int64_t i, int64_t offset) { to[i] = from[i * step + offset]; });
                 });
    }
  });
  return is_valid;
}

void gather(std::span<const int64_t> offsets, int64_t block, int64_t element_bytes, const void* input, void* output) {
  with_size(element_bytes, [&]<typename T>(T) {
    T* to = static_cast<T*>(output);
    for (const int64_t offset : offsets) {
      copy_block(static_cast<const T*>(input) + offset, block, to);
      to += block;
    }
  });
}

void permute_offsets(std::span<const IndexedAxis> axes, int64_t block, std::span<int64_t> offsets) {
  for (int64_t source = std::ssize(offsets) / block; source-- > 0;) {
    const int64_t start = offsets[source];
    for (int64_t i = 0; i < block; ++i) {
      int64_t rest = start + i;
      int64_t offset = 0;
      for (size_t axis = axes.size(); axis-- > 0 && rest > 0; rest /= axes[axis].size)
        offset += rest % axes[axis].size * axes[axis].stride;
      offsets[source * block + i] = offset;
    }
  }
}

void place_within(int64_t first, int64_t count, std::span<const int64_t> offsets, int64_t element_bytes,
                  const void* updates, void* target) {
  with_size(element_bytes, [&]<typename T>(T) {
    for (size_t i = 0; i < offsets.size(); ++i) {
      const uint64_t at = static_cast<uint64_t>(offsets[i]) - static_cast<uint64_t>(first);
      if (at < static_cast<uint64_t>(count)) static_cast<T*>(target)[at] = static_cast<const T*>(updates)[i];
    }
  });
}

void scatter(ScatterKind kind, std::span<const int64_t> offsets, int64_t block, Element element, const void* updates,
             void* target) {
  const auto each_block = [&]<typename T>(T, auto apply) {
    const T* from = static_cast<const T*>(updates);
    for (const int64_t offset : offsets) {
      apply(from, static_cast<T*>(target) + offset);
      from += block;
    }
  };
  if (kind == ScatterKind::kReplace) {
    with_size(element_size(element), [&]<typename T>(T type) {
      each_block(type, [&](const T* from, T* to) { copy_block(from, block, to); });
    });
    return;
  }
  with_number(element, [&]<typename T>(T type) {
    each_block(type, [&](const T* from, T* to) {
      for (int64_t i = 0; i < block; ++i) to[i] = combine(kind, to[i], from[i]);
    });
  });
}

}  // namespace pith::kernels
