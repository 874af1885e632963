// Functions of one element, on their own or as the epilogue of a layer.
#pragma once

#include <cstdint>

#include "kernels/base/element.h"
#include "kernels/base/threads.h"

namespace pith::kernels {

// In the order of the file format, which says what alpha and beta mean to each.
// clang-format off
#define PITH_UNARY_KINDS(X) \
  X(Identity) X(Clamp) X(LeakyRelu) X(HardSigmoid) X(HardSwish) X(Sigmoid) X(Silu) X(Tanh) X(Gelu) X(GeluTanh) X(Erf) \
  X(Exp) X(Sqrt) X(Reciprocal) X(Abs) X(Neg) X(Sign) X(Floor) X(Ceil) X(Round) X(Elu) X(Softplus) X(Log) X(Log1p) \
  X(Expm1) X(Sin) X(Cos) X(Tan) X(Asin) X(Acos) X(Atan) X(Sinh) X(Cosh) X(Asinh) X(Acosh) X(Atanh) \
  X(Affine) X(Threshold) X(ScaledTanh) X(Softsign)
// clang-format on

enum class UnaryKind : uint8_t {
#define PITH_KIND(name) k##name,
  PITH_UNARY_KINDS(PITH_KIND)
#undef PITH_KIND
};

struct Activation {
  UnaryKind kind = UnaryKind::kIdentity;
  float alpha = 0;
  float beta = 0;
};

// Rows of floats that may have gaps between them.
struct Block {
  int64_t rows;
  int64_t columns;
  int64_t stride;
};

// output = activation(input + residual), all three laid out as `block`. The residual may be null; output may be input.
void activate(const Cpu& cpu, const Activation& activation, Block block, const float* input, const float* residual,
              float* output);

// For float32 and float64. Output may be input.
void unary(const Machine& machine, const Activation& function, Element element, int64_t count, const void* input,
           void* output);

}  // namespace pith::kernels
