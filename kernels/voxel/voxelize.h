// Groups a cloud's points into voxels, exactly as spconv's PointToVoxel does, but with a hash table of the active ones.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pith::kernels {

// Everything is in x, y, z order.
struct VoxelGrid {
  std::array<float, 3> origin;
  std::array<float, 3> voxel_size;
  std::array<int32_t, 3> cells;
  int64_t most_points;  // In a voxel.
  int64_t most_voxels;
};

struct Points {
  const float* values;
  int64_t count;
  int64_t columns;  // The first three are the position.
};

// Voxels are numbered by first appearance.
struct Voxels {
  int64_t count = 0;
  const int32_t* cells = nullptr;      // [count, 3], as z, y, x.
  const int32_t* sizes = nullptr;      // The points that each keeps.
  const int32_t* of_points = nullptr;  // Each point's voxel, or -1 if it has none.
  const int32_t* slots = nullptr;      // Each point's place in its voxel, or -1 if it is not kept.
};

int64_t voxelize_bytes(const VoxelGrid& grid, int64_t points);
// The result lives in `memory`.
Voxels voxelize(const VoxelGrid& grid, const Points& points, std::byte* memory);

// Both take the first `features` columns. They write [voxels, features] and, zero-padded, [voxels, slots, features].
void average_points(const Voxels& voxels, const Points& points, int64_t features, float* output);
void stack_points(const Voxels& voxels, const Points& points, int64_t slots, int64_t features, float* output);

}  // namespace pith::kernels
