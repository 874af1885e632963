// Lets an op that works pixel by pixel, and broadcasts its operands, run inside a chain.
#pragma once

#include "runtime/ops/op.h"

namespace pith::runtime {

// As Op::bands. The first input has to be of the output's shape, and both of float32.
bool pixelwise_bands(const Call& call, Bands& bands);

// What a band reads of an input.
struct BandOperand {
  Shape shape;
  const void* data = nullptr;
};
BandOperand band_input(const Call& call, const Band& band, size_t input);

}  // namespace pith::runtime
