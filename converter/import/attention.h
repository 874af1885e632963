// The parts of attention that ONNX's operators and ONNX Runtime's share.
#pragma once

#include "converter/import/formulas.h"

namespace pith::converter {

// From [batch, length, heads * size] to [batch, heads, length, size], and back.
Value* split_heads(Builder& b, Value* x, int64_t heads);
Value* join_heads(Builder& b, Value* x);

// query * key^T * scale, with each head of the key serving a group of the query's. A scale of zero means the usual one.
Term attention_scores(Builder& b, Value* query, Value* key, float scale);
Term attend(Builder& b, Value* weights, Value* value);

// For each query and key: how far the key lies ahead, with the first query at `offset` among the keys.
Term distances_ahead(Builder& b, Value* scores, Value* offset);

// x is [batch, heads, length, size], and the tables [batch or 1, length, half of the rotated size].
Value* rotate(Builder& b, Value* x, Value* cosines, Value* sines, bool interleaved);

}  // namespace pith::converter
