// Finds the zeros in layers' weights, and stores such weights as BSR.
#pragma once

#include "converter/api/options.h"
#include "converter/ir/graph.h"

namespace pith::converter {

struct Sparsity {
  float zeros = 0;
  std::optional<BlockShape> block;  // Absent if the weights stay dense.
  std::string dense_reason;
};

// Nothing for a node that is no layer with constant weights.
std::optional<Sparsity> judge_sparsity(const Node& node, const Options& options);

struct BlockSparse {
  std::string bytes;  // As the schema's Blocks describes them.
  uint32_t blocks = 0;
};

// Keeps the blocks of `stored` in which `weights` are not all zero.
BlockSparse encode_blocks(const Array& weights, const Array& stored, BlockShape block);

}  // namespace pith::converter
