// Functions of two or three elements, with broadcasting.
#pragma once

#include "kernels/base/element.h"
#include "kernels/base/threads.h"
#include "kernels/base/walk.h"

namespace pith::kernels {

// In the order of the file format, which defines each.
// clang-format off
#define PITH_BINARY_KINDS(X) \
  X(Add) X(Sub) X(Mul) X(Div) X(Min) X(Max) X(PRelu) X(Pow) X(Mod) X(Fmod) X(Equal) X(Less) X(LessOrEqual) X(And) \
  X(Or) X(Xor) X(ShiftLeft) X(ShiftRight)
// clang-format on

enum class BinaryKind : uint8_t {
#define PITH_KIND(name) k##name,
  PITH_BINARY_KINDS(PITH_KIND)
#undef PITH_KIND
};

// The operands are the two inputs and the output, which is dense. Along the columns an input's stride is 0 or 1.
using BinaryWalk = Walk<3>;

// For the types with arithmetic and uint64; And, Or and Xor take bool too. The output may be an input of the same size.
// Returns false if an integer was divided by zero.
[[nodiscard]] bool binary(const Machine& machine, BinaryKind kind, Element element, const BinaryWalk& walk,
                          const void* a, const void* b, void* output);

// output = condition ? a : b, with the operands of `walk` in that order: condition, a, b, output.
void select(const Machine& machine, const Walk<4>& walk, int64_t element_bytes, const uint8_t* condition, const void* a,
            const void* b, void* output);

}  // namespace pith::kernels
