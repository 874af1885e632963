// How kDepthwiseMethod packs its weights: in blocks of two vectors of channels, with a row for the bias and then one
// for each tap.
#pragma once

#include <cstdint>

namespace pith::kernels {

constexpr int64_t depthwise_block(int64_t lanes) { return 2 * lanes; }

// Of a channel's bias, in floats. Tap t is (1 + t) blocks further on.
constexpr int64_t depthwise_offset(int64_t block, int64_t taps, int64_t channel) {
  return channel / block * block * (1 + taps) + channel % block;
}

}  // namespace pith::kernels
