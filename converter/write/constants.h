// Chooses how each constant is stored, and gives its bytes.
#pragma once

#include "converter/ir/hash_map.h"
#include "converter/write/block_sparse.h"

namespace pith::converter {

struct Storage {
  std::optional<BlockShape> block;
  bool is_layer_weights = false;  // Read once, at load.
  bool is_table = false;          // Rows that a Gather picks, or a matrix that is no layer's.

  [[nodiscard]] bool has_rows() const { return is_layer_weights || is_table; }
};

HashMap<const Value*, Storage> plan_storage(const Graph& graph, const HashMap<const Node*, Sparsity>& sparsities);

// Fills in all but the constant's place. Nothing means that the array's own bytes are to be stored.
std::optional<std::string> encode(const Array& array, const Storage& storage, WeightFormat wanted,
                                  format::ConstantT& constant);

}  // namespace pith::converter
