#include "kernels/voxel/voxelize.h"

#include <algorithm>
#include <bit>

#include "kernels/base/sizes.h"

namespace pith::kernels {
namespace {

int64_t table_size(int64_t voxels) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * voxels + 2)));
}

// In float32 with a true division: anything more exact, or a reciprocal, moves points that lie on a boundary.
bool find_cell(const VoxelGrid& grid, const float* point, int32_t* cell) {
  for (size_t axis = 0; axis < 3; ++axis) {
    const float place = (point[axis] - grid.origin[axis]) / grid.voxel_size[axis];
    if (!(place >= 0 && place < static_cast<float>(grid.cells[axis]))) return false;
    cell[2 - axis] = static_cast<int32_t>(place);
  }
  return true;
}

}  // namespace

int64_t voxelize_bytes(const VoxelGrid& grid, int64_t points) {
  const int64_t voxels = std::min(points, grid.most_voxels);
  return padded_bytes<int32_t>(table_size(voxels)) + padded_bytes<int32_t>(3 * voxels) + padded_bytes<int32_t>(voxels) +
         2 * padded_bytes<int32_t>(points);
}

Voxels voxelize(const VoxelGrid& grid, const Points& points, std::byte* memory) {
  const int64_t most = std::min(points.count, grid.most_voxels);
  const auto mask = static_cast<uint64_t>(table_size(most) - 1);
  auto* table = take<int32_t>(memory, table_size(most));
  auto* cells = take<int32_t>(memory, 3 * most);
  auto* sizes = take<int32_t>(memory, most);
  auto* of_points = take<int32_t>(memory, points.count);
  auto* slots = take<int32_t>(memory, points.count);
  std::fill_n(table, table_size(most), -1);
  int32_t count = 0;
  for (int64_t i = 0; i < points.count; ++i) {
    of_points[i] = slots[i] = -1;
    int32_t cell[3];
    if (!find_cell(grid, points.values + i * points.columns, cell)) continue;
    uint64_t hash = 0;
    for (const int32_t part : cell) hash = (std::rotl(hash, 27) + static_cast<uint64_t>(part)) * 0x9E3779B97F4A7C15;
    uint64_t entry = hash >> 32 & mask;
    while (table[entry] >= 0 && !std::equal(cell, cell + 3, cells + int64_t{3} * table[entry]))
      entry = (entry + 1) & mask;
    if (table[entry] < 0) {
      if (count == most) continue;
      std::copy_n(cell, 3, cells + int64_t{3} * count);
      sizes[count] = 0;
      table[entry] = count++;
    }
    if (const int32_t voxel = of_points[i] = table[entry]; sizes[voxel] < grid.most_points) slots[i] = sizes[voxel]++;
  }
  return {count, cells, sizes, of_points, slots};
}

void average_points(const Voxels& voxels, const Points& points, int64_t features, float* output) {
  std::fill_n(output, voxels.count * features, 0.0F);
  for (int64_t i = 0; i < points.count; ++i) {
    const int64_t voxel = voxels.of_points[i];
    for (int64_t c = 0; voxels.slots[i] >= 0 && c < features; ++c)
      output[voxel * features + c] += points.values[i * points.columns + c];
  }
  for (int64_t voxel = 0; voxel < voxels.count; ++voxel) {
    for (int64_t c = 0; c < features; ++c) output[voxel * features + c] /= static_cast<float>(voxels.sizes[voxel]);
  }
}

void stack_points(const Voxels& voxels, const Points& points, int64_t slots, int64_t features, float* output) {
  std::fill_n(output, voxels.count * slots * features, 0.0F);
  for (int64_t i = 0; i < points.count; ++i) {
    if (voxels.slots[i] >= 0)
      std::copy_n(points.values + i * points.columns, features,
                  output + (voxels.of_points[i] * slots + voxels.slots[i]) * features);
  }
}

}  // namespace pith::kernels
