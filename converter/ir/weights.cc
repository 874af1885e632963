#include "converter/ir/weights.h"

namespace pith::converter {

bool WeightRows::is_zero(int64_t row, int64_t column, BlockShape block) const {
  const float* corner = values.data() + row * columns + column;
  const int64_t height = std::min<int64_t>(block.rows, rows - row);
  const int64_t width = std::min<int64_t>(block.columns, columns - column);
  for (int64_t r = 0; r < height; ++r) {
    for (int64_t c = 0; c < width; ++c) {
      if (corner[r * columns + c] != 0) return false;
    }
  }
  return true;
}

int64_t WeightRows::sparse_bytes(BlockShape block) const {
  int64_t blocks = 0;
  for (int64_t row = 0; row < rows; row += block.rows) {
    for (int64_t column = 0; column < columns; column += block.columns) blocks += is_zero(row, column, block) ? 0 : 1;
  }
  return blocks * (element_bytes * block.rows * block.columns + index_bytes(block)) +
         4 * (runtime::divide_up(rows, block.rows) + 1);
}

BlockShape WeightRows::best_block() const {
  BlockShape best;
  int64_t fewest = sparse_bytes(best);
  for (const BlockShape block : {BlockShape{2, 1}, {4, 1}, {8, 1}, {4, 4}}) {
    if (const int64_t bytes = sparse_bytes(block); bytes < fewest) std::tie(best, fewest) = std::pair(block, bytes);
  }
  return best;
}

}  // namespace pith::converter
