#include "kernels/narrow/matrix.h"

#include "kernels/integer/quantization.h"
#include "kernels/tensor/cast.h"

namespace pith::kernels {
namespace {

void read_halves(const Cpu& cpu, const NarrowMatrix& matrix, int64_t first, int64_t count, float* output) {
  constexpr int64_t kPiece = 1024;
  uint16_t aligned[kPiece];
  Threads alone;
  for (int64_t done = 0; done < count; done += kPiece) {
    const int64_t size = std::min(kPiece, count - done);
    std::memcpy(aligned, matrix.values + 2 * (first + done), static_cast<size_t>(2 * size));
    cast({cpu, &alone}, size, matrix.type == NarrowType::kFloat16 ? Element::kFloat16 : Element::kBfloat16, aligned,
         Element::kFloat32, output + done);
  }
}

void read_values(const Cpu& cpu, const NarrowMatrix& matrix, int64_t first, int64_t count, float* output) {
  const int bits = bits_of(matrix.type);
  if (bits == 16) return read_halves(cpu, matrix, first, count, output);
  if (matrix.codebook != nullptr) {
    const float* zero = matrix.codebook + (1 << bits) / 2;
    for (int64_t i = 0; i < count; ++i) output[i] = zero[read_signed_bits(matrix.values, (first + i) * bits, bits)];
    return;
  }
  if (bits == 8) {
    return dequantize(cpu, {matrix.type == NarrowType::kInt8 ? Element::kInt8 : Element::kUint8}, count,
                      reinterpret_cast<const uint8_t*>(matrix.values) + first, output);
  }
  for (int64_t i = 0; i < count; ++i)
    output[i] = static_cast<float>(read_signed_bits(matrix.values, (first + i) * bits, bits));
}

}  // namespace

float NumberList::operator[](int64_t index) const {
  uint32_t code = 0;
  if (bits > 0) {
    code = kind == Kind::kSigned ? static_cast<uint32_t>(read_signed_bits(codes, index * bits, bits))
                                 : read_bits(codes, index * bits, bits);
  }
  if (kind <= Kind::kUnsigned) return static_cast<float>(static_cast<int32_t>(base + code));
  if (kind == Kind::kFloat) return std::bit_cast<float>(base + (code << shift));
  return std::bit_cast<float>((base + (code >> 1 << shift)) | code << 31);
}

ListForm ListForm::of(const NumberList& list) {
  constexpr ListForm kFloats = {4};
  constexpr int kWidestShift = 16;
  constexpr int64_t kLargestExact = 256;  // Whole numbers up to this are bfloat16 numbers.
  if (list.kind <= NumberList::Kind::kUnsigned) {
    const int64_t base = static_cast<int32_t>(list.base);
    const int64_t codes = int64_t{1} << list.bits;
    const int64_t least = list.kind == NumberList::Kind::kSigned ? base - codes / 2 : base;
    return least >= -kLargestExact && least + codes - 1 <= kLargestExact ? ListForm{2, kWidestShift} : kFloats;
  }
  const int shift = std::min<int>(list.shift, kWidestShift);
  const int size_bits = list.bits - (list.kind == NumberList::Kind::kFloatWithSign ? 1 : 0) + list.shift - shift;
  return size_bits <= 15 ? ListForm{2, static_cast<uint8_t>(shift), list.base & 0x7FFFFFFFU} : kFloats;
}

NarrowForm NarrowForm::of(const NarrowMatrix& matrix) {
  return {.type = matrix.type,
          .block_depth = matrix.block_columns,
          .scales = ListForm::of(matrix.scales),
          .zero_points = matrix.zero_points.is_all_zeros() ? ListForm{} : ListForm::of(matrix.zero_points),
          .codebook = matrix.codebook};
}

void widen(const Cpu& cpu, const NarrowMatrix& matrix, int64_t first, int64_t count, float* output) {
  read_values(cpu, matrix, first, count, output);
  for (const int64_t end = first + count; first < end;) {
    const int64_t column = first % matrix.columns;
    const int64_t block = matrix.block_of(first / matrix.columns, column);
    const int64_t run =
        std::min({end - first, matrix.columns - column, matrix.block_columns - column % matrix.block_columns});
    const float scale = matrix.scales[block];
    const float zero_point = matrix.zero_points[block];
    for (int64_t i = 0; (scale != 1 || zero_point != 0) && i < run; ++i) output[i] = (output[i] - zero_point) * scale;
    first += run;
    output += run;
  }
}

}  // namespace pith::kernels
