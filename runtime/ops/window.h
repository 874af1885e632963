// The window attributes that convolution and pooling share.
#pragma once

#include "kernels/base/window.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

// No kernel, stride, dilation or pad is larger, so that their products with sizes cannot overflow.
inline constexpr int64_t kLargestWindow = int64_t{1} << 22;

// Every entry is from `least` to kLargestWindow.
Status check_entries(const Call& call, const char* name, const flatbuffers::Vector<int32_t>* list, int least);

// The list is empty, or has `count` entries.
Status check_length(const Call& call, const char* name, const flatbuffers::Vector<int32_t>* list, int count);

inline int64_t entry_or(const flatbuffers::Vector<int32_t>* list, int index, int64_t fallback) {
  return size_of(list) > 0 ? list->Get(static_cast<flatbuffers::uoffset_t>(index)) : fallback;
}

Status check_window(const Call& call, const format::Window* window);

// The window and a kernel of these sizes suit an input of that many spatial axes.
Status check_window_rank(const Call& call, const format::Window& window, const Shape& kernel);

// One spatial axis of a window, before its input size is known.
struct WindowRule {
  WindowRule(const format::Window& window, const Shape& kernels, int axis);

  [[nodiscard]] int64_t extent() const { return (kernel - 1) * dilation + 1; }

  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  format::Padding padding;
};

// Sets the spatial sizes of `output` from those of the first input. `kernel` may have unknown sizes. If it may
// overhang, as a pool's does in ONNX Runtime, it keeps one place on an input that is too short by less than a stride.
Status infer_sliding(const Call& call, const format::Window& window, const Shape& kernel, bool ceil, Shape& output,
                     bool may_overhang = false);

struct Sliding {
  kernels::Window window;
  std::array<int64_t, 3> pad_after{};
};

// For shapes that infer_sliding() accepted.
Sliding resolve_sliding(const Call& call, const format::Window& window, const Shape& kernel);

// Of the input of a whole call with that window.
Reach window_reach(const Call& call, const kernels::Window& window, Lines output, bool is_transposed = false);
// Narrows a whole call's window to a portion.
void narrow_window(const Portion& portion, kernels::Window& window, bool is_transposed = false);

}  // namespace pith::runtime
