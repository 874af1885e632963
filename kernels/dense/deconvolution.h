// Transposed convolution, as one ordinary convolution for each set of outputs that share their taps.
#pragma once

#include "kernels/dense/filter.h"

namespace pith::kernels {

// Here a window means: tap t of input i adds to output i * stride - pad + t * dilation. Packing reads only its
// kernels, strides and dilations.
int64_t deconvolution_packed_floats(const Cpu& cpu, const FilterShape& shape, const Window& window);

// `workspace` has room for a copy of the weights, and slack.
void pack_deconvolution(const Cpu& cpu, const FilterShape& shape, const Window& window, const float* weights,
                        const float* bias, float* workspace, float* packed);

int64_t deconvolution_scratch_bytes(const Machine& machine, const FilterShape& shape, const Window& window);

// The epilogue has no residual.
void deconvolve(const Convolution& job);

}  // namespace pith::kernels
