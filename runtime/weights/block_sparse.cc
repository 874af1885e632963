#include "runtime/weights/block_sparse.h"

#include <cstring>

namespace pith::runtime {
namespace {

// The file may lie at any alignment.
int64_t read_number(const std::byte* array, int64_t index, int64_t size) {
  uint32_t number = 0;
  std::memcpy(&number, array + index * size, static_cast<size_t>(size));
  return number;
}

}  // namespace

Status expand_blocks(const format::Blocks& blocks, std::span<const std::byte> stored, const pith_allocator& allocator,
                     Tensor& tensor, Error& error) {
  constexpr int64_t kMostElements = int64_t{1} << 30;
  const auto damaged = [&](const char* reason) {
    return error.fail(Status::kBadModel, "the sparse weights of shape {} are damaged: {}", {tensor.shape, reason});
  };
  const int64_t height = blocks.rows();
  const int64_t width = blocks.columns();
  if (height < 1 || width < 1 || tensor.rank() < 2 || tensor.count() < 1 || tensor.count() > kMostElements)
    return damaged("their shape or block is impossible");
  const int64_t rows = tensor.shape[0];
  const int64_t columns = tensor.shape.stride(0);
  const int64_t block_rows = kernels::divide_up(rows, height);
  const int64_t block_columns = kernels::divide_up(columns, width);
  const int64_t index_bytes = block_columns <= 65536 ? 2 : 4;
  const int64_t size = tensor.element_bytes();
  const int64_t count = blocks.count();
  if (std::ssize(stored) != count * (height * width * size + index_bytes) + 4 * (block_rows + 1))
    return damaged("their arrays have the wrong size");
  const std::byte* values = stored.data();
  const std::byte* starts = values + count * height * width * size;
  const std::byte* indices = starts + 4 * (block_rows + 1);
  if (read_number(starts, 0, 4) != 0 || read_number(starts, block_rows, 4) != count)
    return damaged("their row pointers do not span the blocks");

  PITH_TRY(tensor.own(allocator, error));
  std::memset(tensor.data, 0, static_cast<size_t>(tensor.bytes()));
  for (int64_t row = 0, block = 0; row < block_rows; ++row) {
    const int64_t end = read_number(starts, row + 1, 4);
    if (end < block || end > count) return damaged("their row pointers do not rise");
    for (int64_t previous = -1; block < end; ++block) {
      const int64_t column = read_number(indices, block, index_bytes);
      if (column <= previous || column >= block_columns) return damaged("a column is out of range or out of order");
      previous = column;
      for (int64_t r = 0; r < std::min(height, rows - row * height); ++r) {
        std::memcpy(tensor.as<std::byte>() + ((row * height + r) * columns + column * width) * size,
                    values + (block * height + r) * width * size,
                    static_cast<size_t>(std::min(width, columns - column * width) * size));
      }
    }
  }
  return Status::kOk;
}

}  // namespace pith::runtime
