#include "converter/write/block_sparse.h"

#include "converter/ir/weights.h"

namespace pith::converter {
namespace {

template <typename T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

const char* why_no_sparse_kernel(const Node& node) {
  const format::IntegerLayerT* integer = node.op.AsIntegerLayer();
  const format::ConvT* conv = integer != nullptr ? integer->conv.get() : node.op.AsConv();
  if (conv != nullptr) return conv->groups == 1 ? nullptr : "grouped layers have no sparse kernel";
  return node.op.type == format::Op::Linear || (integer != nullptr && integer->linear) ? nullptr
                                                                                       : "this op has no sparse kernel";
}

}  // namespace

std::optional<Sparsity> judge_sparsity(const Node& node, const Options& options) {
  constexpr size_t kMostElements = size_t{1} << 30;
  if (!is_layer(node.op) || !node.inputs[1]->constant) return {};
  const Array& stored = *node.inputs[1]->constant;
  if (stored.count() == 0 || stored.count() > kMostElements || stored.shape().rank < 2) return {};
  const WeightRows weights(stored, runtime::element_size(stored.type()));
  const auto zeros = static_cast<float>(static_cast<double>(std::ranges::count(weights.values, 0.0F)) /
                                        static_cast<double>(stored.count()));
  if (options.sparse == SparseMode::kOff) return {{zeros, {}, "packed with --sparse off"}};
  if (const char* reason = why_no_sparse_kernel(node)) return {{zeros, {}, reason}};
  if (zeros < options.sparsity_threshold.value_or(0)) return {{zeros, {}, "its zeros are below --sparsity-threshold"}};

  constexpr float kWorthwhileSize = 0.9F;
  const bool is_forced = options.sparse == SparseMode::kOn || options.sparsity_threshold;
  constexpr float kRoundedZeros = 0.3F;  // Rounding to four bits can leave this many, and no block of them.
  if (!is_forced && (1 - zeros > kWorthwhileSize || (stored.is_narrow() && zeros < kRoundedZeros)))
    return {{zeros, {}, "too few zeros"}};
  const BlockShape block = options.block ? *options.block : weights.best_block();
  if (is_forced ||
      static_cast<float>(weights.sparse_bytes(block)) <= kWorthwhileSize * static_cast<float>(stored.size_bytes()))
    return {{zeros, block, ""}};
  return {{zeros, {}, "too few blocks are all zero"}};
}

BlockSparse encode_blocks(const Array& weights, const Array& stored, BlockShape block) {
  const auto size = static_cast<size_t>(runtime::element_size(stored.type()));
  const WeightRows matrix(weights);
  BlockSparse encoded;
  std::string starts;
  std::string indices;
  for (int64_t row = 0; row < matrix.rows; row += block.rows) {
    append(starts, encoded.blocks);
    for (int64_t column = 0; column < matrix.columns; column += block.columns) {
      if (matrix.is_zero(row, column, block)) continue;
      for (int64_t r = row; r < row + block.rows; ++r) {
        const size_t width = r < matrix.rows ? std::min<int64_t>(block.columns, matrix.columns - column) : 0;
        if (width > 0)
          encoded.bytes.append(reinterpret_cast<const char*>(&stored.bytes()[(r * matrix.columns + column) * size]),
                               width * size);
        encoded.bytes.append((block.columns - width) * size, '\0');
      }
      append(indices, static_cast<uint32_t>(column / block.columns));
      indices.resize(++encoded.blocks * static_cast<size_t>(matrix.index_bytes(block)));
    }
  }
  append(starts, encoded.blocks);
  encoded.bytes += starts + indices;
  return encoded;
}

}  // namespace pith::converter
