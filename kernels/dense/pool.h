// Pooling on channels-last float32 tensors.
#pragma once

#include "kernels/base/threads.h"
#include "kernels/base/window.h"

namespace pith::kernels {

// In the order of the file format.
enum class PoolKind : uint8_t { kMax, kAverage, kAverageWithPadding, kSum };

struct Pooling {
  PoolKind kind;
  int64_t channels;
  Window window;
  std::array<int64_t, 3> pad_after;  // An average counts this, but not what a last window overhangs beyond it.

  // For some lines of the window.
  [[nodiscard]] Pooling part(const Window& lines) const { return {kind, channels, lines, pad_after}; }
};

void pool(const Machine& machine, const Pooling& pooling, const float* input, float* output);

// Where each maximum is, as ONNX counts: a flat index into the channels-first input, whose spatial axes are reversed
// if `column_major`.
void locate_maxima(const Pooling& pooling, bool column_major, const float* input, const float* maxima,
                   int64_t* indices);

}  // namespace pith::kernels
