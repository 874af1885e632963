// The domain com.microsoft: what ONNX Runtime's optimizers and quantizers write, and what exporters used before ONNX
// had the operator. ONNX Runtime's CPU kernels define them. Where it has none, their schemas do.
#pragma once

#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {

Importers microsoft_attention_importers();
Importers microsoft_block_importers();
Importers microsoft_fused_importers();
Importers microsoft_group_query_importers();
Importers microsoft_normalization_importers();
Importers microsoft_tensor_importers();

inline Term plus_optional(Source& s, const Term& x, size_t input) {
  return s.optional(input) != nullptr ? x + term(s, input) : x;
}

// ONNX Runtime's attention operators take any value but 1 as off.
inline bool is_switched_on(Source& s, std::string_view attribute) { return s.integer(attribute, 0) == 1; }

// Runs a standard operator's importer with this node's attributes, and gives its result. It sees these inputs, which
// are no more than the node has, or else the node's own.
Term as_standard(Source& s, std::string_view op_type, const std::vector<Value*>& inputs = {});

// Runs `work`, which takes and gives channels first, on a tensor that comes and goes in either layout.
template <typename Work>
Term in_layout(Builder& b, bool channels_last, Value* x, const Work& work) {
  if (!channels_last) return {b, work(x)};
  if (rank_of(x) < 2) invalid("its input has no channels");
  const Permutation last = to_channels_last(x->rank());
  return {b, b.transpose(work(b.transpose(x, inverse(last))), last)};
}

}  // namespace pith::converter
