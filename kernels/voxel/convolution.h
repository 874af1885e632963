// Convolution and pooling over a neighbour map. Features are rows of channels.
#pragma once

#include "kernels/layer/method.h"
#include "kernels/voxel/neighbours.h"

namespace pith::kernels {

// Of a shape with one group.
int64_t voxel_packed_floats(const Cpu& cpu, const FilterShape& shape);
void pack_voxel_filter(const Cpu& cpu, const FilterShape& shape, const float* weights, const float* bias,
                       float* packed);
int64_t voxel_scratch_bytes(const Machine& machine, const FilterShape& shape);

// Each output adds its taps in the same order, whatever the threads. The job's window is not used.
void convolve_voxels(const Convolution& job, const NeighbourMap& map);

// The mean of each output's active inputs.
void average_voxels(const Machine& machine, const NeighbourMap& map, int64_t channels, const float* input,
                    float* output);
// The largest of each output's active inputs.
void pool_voxels(const Machine& machine, const NeighbourMap& map, int64_t channels, const float* input, float* output);

}  // namespace pith::kernels
