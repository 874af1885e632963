// What the ops on sparse grids share.
#pragma once

#include "kernels/voxel/sites.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

inline constexpr uint32_t kCoordinates = type_bit(Element::kInt32);
inline constexpr uint32_t kNeighbours = type_bit(Element::kNeighbourMap);

// The cells that a regular or transposed layer leaves of an axis whose input size is set.
inline int64_t output_cells(const kernels::WindowAxis& axis, bool transposed, int64_t output_padding) {
  if (transposed) return (axis.input - 1) * axis.stride - 2 * axis.pad + axis.kernel + output_padding;
  return kernels::divide_down(axis.input + 2 * axis.pad - axis.dilation * (axis.kernel - 1) - 1, axis.stride) + 1;
}

// A list of three, each at least `least`.
Status check_triple(const Call& call, const char* name, const flatbuffers::Vector<int32_t>* list, int least);
// Its grids and batch size are possible, and fit a key.
Status check_grids(const Call& call, const kernels::Window& window);
Status check_coordinates(const Call& call, const Shape& coordinates);
Status check_features(const Call& call, const Shape& features, Dim sites);

// Checks each row against the window's input grid, or its output grid. `memory` has sort_sites_bytes().
Status read_sites(const Call& call, const Tensor& coordinates, const kernels::Window& window, bool are_outputs,
                  std::byte* memory, kernels::Sites& sites);

}  // namespace pith::runtime
