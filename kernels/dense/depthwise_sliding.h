// 3x3 depthwise convolution without stride, on two lines at once, with the weights held in registers. It loads half as
// much as the general kernel, but needs a vector that is a whole cache line.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

inline bool can_slide(const Cpu& cpu, const Window& window) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  const auto& [deep, down, across] = window.axes;
  return cpu.isa != Isa::kBaseline && deep.kernel == 1 && deep.input == 1 && deep.output == 1 && deep.pad == 0 &&
         is_plain(down) && is_plain(across);
}

// The weights are packed by kDepthwiseMethod.
void slide_depthwise(const Convolution& job);

}  // namespace pith::kernels
