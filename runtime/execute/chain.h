// Runs consecutive layers a few lines at a time, so that what passes between them never leaves the cache.
//
// The work is pulled from the end. The last layer computes a band of output lines, and first asks the layer before it
// for the input lines that its window reaches; that one asks in turn. Between two layers lies a ring that holds one
// band's reach, so a line that two bands share is computed once. With threads, each takes a strip of the last layer's
// lines and has rings of its own, and only the lines where strips meet are computed twice.
#pragma once

#include "runtime/ops/op.h"

namespace pith::runtime {

// Each layer's output is the next one's first input, and has no other reader. The results are the same to the bit as if
// they ran one by one.
class Chain {
 public:
  // Adds a prepared layer, unless it cannot run in bands or would gain nothing from it.
  bool append(const Op& op, const Call& call);

  // Whether a prepared layer could be in a chain at these sizes, whatever its neighbours.
  static bool could_hold(const Op& op, const Call& call);

  // Drops layers from the end until the rest fit the cache together. Returns how many are left.
  int shorten();

  [[nodiscard]] int64_t scratch_bytes() const;
  void run(std::byte* scratch) const;

 private:
  static constexpr int kLongest = 12;

  struct Layer {
    const Op* op = nullptr;
    const Call* call = nullptr;
    Bands bands;
    int64_t band_lines = 0;  // The most that it computes at a time.
    int64_t ring_lines = 0;  // Of its input.

    // In bytes.
    static int64_t line_of(const Tensor& tensor) { return tensor.layout().stride(1) * tensor.element_bytes(); }
    [[nodiscard]] int64_t input_line() const { return line_of(call->input(0)); }
    [[nodiscard]] int64_t output_line() const { return line_of(call->output()); }
    [[nodiscard]] int64_t ring_bytes() const { return kernels::padded_bytes<std::byte>(ring_lines * input_line()); }
  };
  class Strip;

  [[nodiscard]] int64_t strip_bytes() const;
  [[nodiscard]] const kernels::Machine& machine() const { return *layers_[0].call->machine; }

  std::array<Layer, kLongest> layers_;
  int count_ = 0;
};

}  // namespace pith::runtime
