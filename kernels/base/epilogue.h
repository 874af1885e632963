// What every layer does to its results while they are still in the cache.
#pragma once

#include "kernels/base/scalar.h"
#include "kernels/tensor/unary.h"

namespace pith::kernels {

struct Bounds {
  float low = lowest<float>();
  float high = highest<float>();
};

// output = activation(result + residual). A kernel clamps its result to bounds() as it stores it, then calls finish().
struct Epilogue {
  Activation activation;
  const float* residual = nullptr;  // Laid out like the output, or null.

  [[nodiscard]] bool is_just_bounds() const { return residual == nullptr && activation.kind <= UnaryKind::kClamp; }

  [[nodiscard]] Bounds bounds() const {
    const bool clamps = residual == nullptr && activation.kind == UnaryKind::kClamp;
    return clamps ? Bounds{activation.alpha, activation.beta} : Bounds{};
  }

  // Completes the block that starts `offset` floats into the output.
  void finish(const Cpu& cpu, Block block, float* output, int64_t offset) const {
    if (!is_just_bounds()) apply(cpu, block, output, offset);
  }

  // All of it, for a kernel that does not clamp.
  void apply(const Cpu& cpu, Block block, float* output, int64_t offset) const {
    activate(cpu, activation, block, output + offset, residual != nullptr ? residual + offset : nullptr,
             output + offset);
  }
};

}  // namespace pith::kernels
