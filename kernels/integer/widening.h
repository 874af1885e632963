// Runs a float kernel between two quantized tensors. Only a few lines are floats at a time, so they stay in the cache.
#pragma once

#include "kernels/base/window.h"
#include "kernels/integer/quantization.h"

namespace pith::kernels {

class Widening {
 public:
  // `kernel_scratch_bytes` is what the kernel needs for the whole window on one thread.
  Widening(const Window& window, int64_t input_channels, int64_t output_channels, int64_t kernel_scratch_bytes);

  [[nodiscard]] int64_t scratch_bytes(const Machine& machine) const {
    return machine.threads->count() * thread_bytes();
  }

  struct Piece {
    const Machine& machine;
    Window window;
    const float* input;
    float* output;
    std::byte* scratch;
  };

  struct Operands {
    const uint8_t* input;
    Quantization from;
    void* output;
    Quantization to;  // May be float32.
    std::byte* scratch;
    const uint8_t* table = nullptr;  // As in Layer.
  };

  // Calls kernel(piece) until the output is complete.
  template <typename Kernel>
  void run(const Machine& machine, const Operands& operands, const Kernel& kernel) const {
    run(
        machine, operands,
        [](const void* context, const Piece& piece) { (*static_cast<const Kernel*>(context))(piece); }, &kernel);
  }

 private:
  using Call = void (*)(const void*, const Piece&);
  void run(const Machine& machine, const Operands& operands, Call call, const void* context) const;
  [[nodiscard]] int64_t thread_bytes() const;

  Window window_;  // Of one image. A pointwise one has a line for each pixel.
  int64_t images_;
  int64_t input_line_;  // These two count elements. In 3-D, a line is a whole image.
  int64_t output_line_;
  WindowAxis down_;
  int64_t band_lines_;
  int64_t ring_lines_;
  int64_t kernel_scratch_bytes_;
  bool is_volume_;
};

}  // namespace pith::kernels
