// Weights that stand for float32 numbers but are held in fewer bits, as the file has them.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/base/cpu.h"

namespace pith::kernels {

// In the order of the file format, which lacks the last.
enum class NarrowType : uint8_t { kFloat16, kBfloat16, kInt8, kInt4, kInt2, kUint8 };

constexpr int bits_of(NarrowType type) {
  return type <= NarrowType::kBfloat16 ? 16 : type == NarrowType::kInt4 ? 4 : type == NarrowType::kInt2 ? 2 : 8;
}

// Up to 32 bits, from any bit of an array that has slack after it.
inline uint32_t read_bits(const std::byte* array, int64_t first, int count) {
  uint64_t word = 0;
  std::memcpy(&word, array + first / 8, sizeof(word));
  return static_cast<uint32_t>(word >> first % 8 & ((uint64_t{1} << count) - 1));
}

// The same as a two's complement number.
inline int32_t read_signed_bits(const std::byte* array, int64_t first, int count) {
  return count == 0 ? 0 : static_cast<int32_t>(read_bits(array, first, count) << (32 - count)) >> (32 - count);
}

// Scales or zero points, as the schema's NumberList describes them. With no bits, all are `base` and nothing is read.
struct NumberList {
  enum class Kind : uint8_t { kSigned, kUnsigned, kFloat, kFloatWithSign };

  static NumberList all(float value) { return {nullptr, std::bit_cast<uint32_t>(value), 0, 0, Kind::kFloat}; }
  static NumberList of_floats(const void* floats) {
    return {static_cast<const std::byte*>(floats), 0, 32, 0, Kind::kFloat};
  }

  [[nodiscard]] float operator[](int64_t index) const;
  [[nodiscard]] bool is_all_zeros() const { return bits == 0 && (*this)[0] == 0; }

  const std::byte* codes = nullptr;
  uint32_t base = 0;
  uint8_t bits = 0;
  uint8_t shift = 0;  // Below 32.
  Kind kind = Kind::kSigned;
};

// An element is (value - zero point) * scale. Each pair of those serves a block of the matrix.
struct NarrowMatrix {
  NarrowType type = NarrowType::kInt8;
  const std::byte* values = nullptr;  // Row by row, with no gaps and at any alignment.
  int64_t columns = 1;
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  NumberList scales = NumberList::all(1);
  NumberList zero_points;
  const float* codebook = nullptr;  // If any: the number that takes each value's place, from the lowest value up.

  // The place of an element's scale and zero point in their lists.
  [[nodiscard]] int64_t block_of(int64_t row, int64_t column = 0) const {
    return row / block_rows * ((columns + block_columns - 1) / block_columns) + column / block_columns;
  }
};

// How a layer holds its scales or zero points: not at all, as floats, or in two bytes where that loses nothing. Those
// are a sign bit and a code, for the float whose other bits are base + (code << shift).
struct ListForm {
  static ListForm of(const NumberList& list);

  uint8_t bytes = 0;
  uint8_t shift = 0;  // At most 16.
  uint32_t base = 0;
};

// How a float layer's weights are held, if not as float32.
struct NarrowForm {
  static NarrowForm of(const NarrowMatrix& matrix);

  NarrowType type = NarrowType::kInt8;
  bool rounds_input = false;  // The model allows the layer's input to be rounded to eight bits.
  int64_t block_depth = 0;    // The steps of the depth that share a scale. Zero for float32 weights.
  ListForm scales;
  ListForm zero_points;
  const float* codebook = nullptr;
};

// Gives `count` elements as floats. They are counted row by row.
void widen(const Cpu& cpu, const NarrowMatrix& matrix, int64_t first, int64_t count, float* output);

}  // namespace pith::kernels
