#pragma once

#include <array>

#include "kernels/base/threads.h"

namespace pith::kernels {

struct DenseLayout {
  int64_t elements;
  int64_t element_bytes;
  int64_t channels;
  std::array<int64_t, 5> strides;  // Of the batch, the three axes and the channels.
  // The output holds just this box of the batch and the grid.
  std::array<int64_t, 4> first = {};
  std::array<int64_t, 4> sizes = {};
};

// Writes zeros everywhere but at the sites, whose coordinates are distinct and in range.
void densify(const Machine& machine, const DenseLayout& layout, int64_t count, const int32_t* coordinates,
             const void* features, void* output);

}  // namespace pith::kernels
