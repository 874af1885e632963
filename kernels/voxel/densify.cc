#include "kernels/voxel/densify.h"

#include <cstring>

#include "kernels/base/element.h"

namespace pith::kernels {

void densify(const Machine& machine, const DenseLayout& layout, int64_t count, const int32_t* coordinates,
             const void* features, void* output) {
  machine.threads->for_ranges(layout.elements, 1, [&](int, int64_t begin, int64_t end) {
    std::memset(static_cast<std::byte*>(output) + begin * layout.element_bytes, 0,
                static_cast<size_t>((end - begin) * layout.element_bytes));
  });
  // Where channels lie far apart, a few at a time keep the lines that neighbouring sites share in the cache.
  const int64_t group = layout.strides[4] == 1 ? layout.channels : 8;
  machine.threads->for_tasks(divide_up(layout.channels, group), [&](int, int64_t task) {
    with_size(layout.element_bytes, [&]<typename T>(T) {
      const int64_t channel = layout.strides[4];
      const int64_t end = std::min(layout.channels, (task + 1) * group);
      for (int64_t row = 0; row < count; ++row) {
        int64_t site = 0;
        bool is_inside = true;
        for (size_t axis = 0; axis < 4; ++axis) {
          const int64_t at = coordinates[4 * row + static_cast<int64_t>(axis)] - layout.first[axis];
          is_inside = is_inside && at >= 0 && at < layout.sizes[axis];
          site += at * layout.strides[axis];
        }
        for (int64_t c = task * group; is_inside && c < end; ++c)
          static_cast<T*>(output)[site + c * channel] = static_cast<const T*>(features)[row * layout.channels + c];
      }
    });
  });
}

}  // namespace pith::kernels
