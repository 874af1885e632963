// Narrow weights, packed so that each lane of a vector belongs to one output. A panel has W outputs, two vectors of
// them:
//
//   W biases | for each block of the depth:  W scales | [W zero points] | for each word: W words
//
// A word is four bytes of one output's values: 2, 4 or 8 steps of the depth, which is how a dot product instruction
// takes them. Four-bit values have the first four steps in the low halves of the bytes, and two-bit ones are held as
// four-bit ones. float16 is converted from neighbouring halves, so there a vector has all of one step, then the next.
// Values are signed, and the depth is padded with zeros to whole groups.
//
// XNNPACK's 4-bit kernels read panels of 16 outputs. For i8mm a word is eight bytes, again with the first half of its
// steps in the low halves.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

struct NarrowPanels {
  // Whether the layer's weights can be packed so, and are worth it.
  static bool suit(const Layer& layer);

  NarrowPanels(const Cpu& cpu, const Layer& layer);

  [[nodiscard]] int64_t word_steps() const { return 32 / bits_of(form.type); }
  [[nodiscard]] int64_t padded_depth() const { return round_up(depth, group); }
  // The size of a panel, over W.
  [[nodiscard]] int64_t output_bytes() const {
    return 4 + divide_up(depth, form.block_depth) * (form.scales.bytes + form.zero_points.bytes) +
           4 * padded_depth() / word_steps();
  }

  // Writes the panels of `padded_outputs` outputs, a multiple of W, of which the matrix has the first `outputs`.
  void pack(const Weights& weights, int64_t outputs, int64_t padded_outputs, std::byte* packed) const;

  static constexpr int64_t kLongestGroup = 32;

  NarrowForm form;  // Its blocks are whole groups.
  int64_t width;
  int64_t depth;
  int64_t group;  // 32 steps, or 16 if the blocks need that.
  bool has_long_words = false;
};

}  // namespace pith::kernels
