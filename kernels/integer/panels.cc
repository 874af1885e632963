// Lays 8-bit weights out for the GEMM kernels.
#include "kernels/integer/rows.h"

namespace pith::kernels {
namespace {

template <int64_t kStep>
void spread(const uint8_t* quantized, uint8_t flip, int64_t depth, int64_t columns, std::byte* target) {
  int64_t k = 0;
  for (; k + kStep <= depth; k += kStep, target += columns * kStep) {
    for (int64_t i = 0; i < kStep; ++i) target[i] = static_cast<std::byte>(quantized[k + i] ^ flip);
  }
  for (; k < depth; ++k) *target++ = static_cast<std::byte>(quantized[k] ^ flip);
}

}  // namespace

int64_t pack_output(const Cpu& cpu, const IntegerKernel& kernel, const NarrowMatrix& matrix, int64_t depth,
                    int64_t output, int64_t column, std::byte* weights) {
  const bool is_signed = matrix.type == NarrowType::kInt8;
  const uint8_t flip = is_signed ? 0 : 0x80;
  const uint8_t* quantized = reinterpret_cast<const uint8_t*>(matrix.values) + output * depth;
  weights += column * kernel.step;
  if (!PITH_X86 && kernel.is_rotated) {
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t place = (k & ~7) | ((k - 2 * column) & 7);
      weights[(place & ~1) * kernel.columns + (place & 1)] = static_cast<std::byte>(quantized[k] ^ flip);
    }
  } else {
    (!PITH_X86 && kernel.step == 8 ? spread<8>
     : kernel.step == 4            ? spread<4>
     : kernel.step == 2            ? spread<2>
                                   : spread<1>)(quantized, flip, depth, kernel.columns, weights);
  }
  return sum_of_row(cpu, is_signed ? RowForm::kSigned : RowForm::kUnsigned,
                    reinterpret_cast<const std::byte*>(quantized), depth) -
         (is_signed ? 0 : 128 * depth);
}

}  // namespace pith::kernels
