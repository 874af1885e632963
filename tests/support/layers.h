// Random layers, and convolution as a plain loop.
#pragma once

#include "kernels/dense/methods.h"
#include "tests/support/numbers.h"

namespace pith::tests {

struct RandomLayer {
  // With `transposed`, the window maps inputs to outputs.
  RandomLayer(Random& random, const kernels::FilterShape& filter, const kernels::Window& geometry,
              bool transposed = false);

  [[nodiscard]] std::vector<double> by_plain_loop() const;
  [[nodiscard]] kernels::Epilogue epilogue() const { return {activation, has_residual ? residual.data() : nullptr}; }
  [[nodiscard]] kernels::Layer layer() const {
    return {.shape = shape, .window = window, .activation = activation, .is_transposed = is_transposed};
  }
  // Packs and runs it with that method.
  [[nodiscard]] Floats run(const kernels::Machine& machine, const kernels::Method& method,
                           const kernels::NarrowMatrix* narrow = nullptr) const;

  kernels::FilterShape shape;
  kernels::Window window;
  bool is_transposed;
  Floats input;
  Floats weights;
  Floats bias;
  Floats residual;
  bool has_residual;
  kernels::Activation activation;
};

// Gives the last `rank` axes random sizes, strides, dilations and pads to go with the shape's kernel.
kernels::Window random_window(Random& random, const kernels::FilterShape& shape, int rank, int64_t widest = 12);

}  // namespace pith::tests
