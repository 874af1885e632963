// softmax(scale * queries * keys + mask) * values, a few queries at a time, so that the scores never leave the cache.
#pragma once

#include "kernels/base/threads.h"
#include "kernels/base/walk.h"

namespace pith::kernels {

// No size is zero.
struct Attention {
  int64_t queries;
  int64_t keys;
  int64_t depth;  // Of a query and of a key.
  int64_t width;  // Of a value.
  float scale;
  // In floats. Those along an axis that is broadcast are zero.
  int64_t query_stride;
  int64_t key_stride;
  int64_t key_depth_stride;
  int64_t mask_query_stride;
  int64_t mask_key_stride;
  Walk<5> heads;  // Offsets of the queries, the keys, the values, the mask and the output.
};

int64_t attention_scratch_bytes(const Machine& machine, const Attention& attention);

// The mask may be null.
void attend(const Machine& machine, const Attention& attention, const std::array<const float*, 4>& inputs,
            float* output, std::byte* scratch);

}  // namespace pith::kernels
