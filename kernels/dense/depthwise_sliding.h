// 3x3 and 5x5 depthwise convolution that slides along a line, and so loads each input once for all the outputs of that
// line. It needs a cache line to be at most two vectors.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

inline bool can_slide(const Cpu& cpu, const Window& window) {
  const auto& [deep, down, across] = window.axes;
  return cpu.isa != Isa::kBaseline && deep.kernel == 1 && deep.input == 1 && deep.output == 1 && deep.pad == 0 &&
         (down.kernel == 3 || down.kernel == 5) && down.stride <= 2 && down.dilation == 1 &&
         across.kernel == down.kernel && across.stride == down.stride && across.dilation == 1;
}

// The commonest layer shares its loads between two lines too.
inline bool slides_on_pairs(const Cpu& cpu, const Window& window) {
  return can_slide(cpu, window) && window.axes[1].kernel == 3 && window.axes[1].stride == 1;
}

// The weights are packed by kDepthwiseMethod.
void slide_depthwise(const Convolution& job);

}  // namespace pith::kernels
