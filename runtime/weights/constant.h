// A constant as the file has it: plain, narrow or as sparse blocks.
#pragma once

#include <optional>

#include "kernels/narrow/matrix.h"
#include "runtime/core/flat.h"
#include "runtime/core/tensor.h"

namespace pith::runtime {

struct StoredConstant {
  std::span<const std::byte> bytes;
  std::span<const std::byte> values;            // The bytes without the scales and zero points.
  const format::Blocks* blocks = nullptr;       // Null if the values are dense.
  std::optional<kernels::NarrowMatrix> narrow;  // Of a float32 constant. With blocks, it has no values.
  uint64_t identity = 0;                        // Equal for the constants of a file that are the same.
  bool is_read_in_place = false;                // By an op that widens only what it needs, at each run.
};

// Checks a constant against the file's weights. It sets the tensor's type and shape, and lets it point to `stored`.
Status describe_constant(const format::Constant& constant, std::span<const std::byte> weights, StoredConstant& stored,
                         Tensor& tensor, Error& error);

// Sets the data of such a tensor, unless it has some: in place wherever possible.
Status decode_constant(const kernels::Cpu& cpu, const pith_allocator& allocator, Tensor& tensor, Error& error);

// Of a narrow constant, with dense values. Sparse blocks are spread out in `room`.
Status dense_narrow(const Tensor& tensor, const pith_allocator& allocator, Tensor& room, kernels::NarrowMatrix& matrix,
                    Error& error);

}  // namespace pith::runtime
