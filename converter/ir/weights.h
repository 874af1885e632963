#pragma once

#include "converter/ir/array.h"

namespace pith::converter {

struct BlockShape {
  int rows = 1;
  int columns = 1;
};

// A layer's weights, as a matrix of floats with a row for each output.
struct WeightRows {
  explicit WeightRows(const Array& array, int64_t stored_bytes = sizeof(float))
      : floats(converted(array.widened(), Element::kFloat32)),
        values(floats.as<float>()),
        rows(array.shape()[0]),
        columns(array.shape().stride(0)),
        element_bytes(stored_bytes) {}

  [[nodiscard]] float at(int64_t row, int64_t column) const { return values[row * columns + column]; }
  [[nodiscard]] bool is_zero(int64_t row, int64_t column, BlockShape block) const;
  [[nodiscard]] int64_t index_bytes(BlockShape block) const {
    return runtime::divide_up(columns, block.columns) <= 65536 ? 2 : 4;
  }
  [[nodiscard]] int64_t sparse_bytes(BlockShape block) const;
  // Of the usual shapes, the one that stores them in the fewest bytes.
  [[nodiscard]] BlockShape best_block() const;

  Array floats;
  std::span<const float> values;
  int64_t rows;
  int64_t columns;
  int64_t element_bytes;  // In the file.
};

}  // namespace pith::converter
