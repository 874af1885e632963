// The loops around XNNPACK's microkernels. A microkernel keeps a tile of MR rows by NR outputs in registers, and runs
// through the whole depth. Rows are pixels, which it reads through an indirection buffer, so there is no im2col.
//
//   for each block of rows                its input stays in L2; threads share blocks       (run_gemm_layer)
//     for each slice of outputs           its panels stay in L2                             (multiply_blocked)
//       for each tile of MR rows          its input stays in L1; the epilogue follows it
//         for each panel of NR outputs    inside the microkernel
//           for each step of the depth    and one prefetch of the next slice
//
// This is Goto's blocking with the roles changed: the weights are packed once, ahead of time, and the input never.
#pragma once

#include "kernels/dense/panels.h"
#include "kernels/dense/patches.h"

namespace pith::kernels {

// The microkernels take segments of one length, so the parts of an input are cut into pieces of this many channels.
int64_t common_segment(InputParts parts);

// The rows of a product: those of a matrix, those of several side by side, or the patches under a window.
class GemmRows {
 public:
  static constexpr int64_t kMostSegments = 32;

  GemmRows(InputParts parts, int64_t first)
      : input_(nullptr), depth_(common_segment(parts)), parts_(parts), first_(first) {}
  GemmRows(const float* input, int64_t stride, int64_t depth) : input_(input), stride_(stride), depth_(depth) {}
  // The first row is that of output pixel `first`.
  GemmRows(const float* input, Patches& patches, int64_t first) : input_(input), patches_(&patches), first_(first) {}

  // Lasts until the next call.
  GatheredRows locate(int64_t row, int64_t count, int64_t width);
  // How many more tiles, up to `most`, are the last one moved along by shift(). They then count as located.
  int64_t take_repeats(int64_t most) {
    return patches_ != nullptr ? patches_->take_repeats(most) : parts_.empty() ? most : 0;
  }
  [[nodiscard]] int64_t shift(int64_t count) const { return patches_ != nullptr ? patches_->shift() : count * stride_; }

 private:
  const float* input_;
  int64_t stride_ = 0;
  int64_t depth_ = 0;  // Of a segment.
  InputParts parts_;
  Patches* patches_ = nullptr;
  int64_t first_ = 0;
  const float* table_[kMostSegments * Microkernels::kMaxRows];
};

// Where the panels of a product come from.
struct PanelSource {
  const std::byte* packed;
  int64_t output_bytes;  // The packed weights of output n, a multiple of NR, begin n times this far in.
  bool is_far;           // They have to come from memory.
  // Null if they are float panels already. Otherwise it makes such panels of a slice, in `room`.
  void (*widen)(const void* context, const std::byte* packed, int64_t outputs, float* room) = nullptr;
  const void* context = nullptr;
  float* room = nullptr;
};

// The weights that a product takes at a time, in outputs.
inline int64_t gemm_slice(const Cpu& cpu, const Panels& panels, bool is_far) {
  return panels.slice_outputs(cpu.l2_bytes / (is_far ? 4 : 2));
}

struct GemmOutput {
  float* data;
  int64_t offset;  // Of the first result, in `data` and in the residual.
  int64_t stride;
  Epilogue epilogue;
};

// Gives `rows` rows of the first `outputs` outputs of the source.
void multiply_blocked(const Cpu& cpu, const Panels& panels, int64_t outputs, const PanelSource& source, GemmRows& input,
                      int64_t rows, const GemmOutput& output);

// Runs a layer as such products, one for each group. The source has the first group's weights, and the others follow.
// Its room, if it has any, is the first thread's, and the others' follow too.
void run_gemm_layer(const Convolution& job, const Panels& panels, const PanelSource& source);
int64_t gemm_scratch_bytes(const Machine& machine, const Layer& layer);

// The room that one thread needs for a widened slice.
inline int64_t widened_floats(const Cpu& cpu, const Panels& panels) {
  return padded_bytes<float>(panels.offset(gemm_slice(cpu, panels, true))) / int64_t{sizeof(float)};
}

}  // namespace pith::kernels
