// The parts of attention that ONNX's operators and ONNX Runtime's share.
#pragma once

#include "converter/import/formulas.h"

namespace pith::converter {

// From [batch, length, heads * size] to [batch, heads, length, size], and back.
Value* split_heads(Builder& b, Value* x, int64_t heads);
Value* split_heads(Builder& b, Value* x, Value* heads);  // A list of one.
Value* join_heads(Builder& b, Value* x);

// Where each head of the keys serves a group of the queries' heads, the group gets an axis of its own, along which
// keys and values broadcast. They are never repeated.
class HeadGroups {
 public:
  HeadGroups(Builder& b, Value* query, Value* key);

  // From anything that broadcasts with [batch, heads of the queries or the keys, rows, columns] to
  // [batch, heads of the keys, group, rows, columns], and back. Both do nothing if the heads broadcast as they are.
  [[nodiscard]] Value* split(Value* x) const;
  [[nodiscard]] Value* join(Value* x) const;

 private:
  Builder* b_;
  Value* key_heads_ = nullptr;
};

// The Attention op on queries, keys and values [batch, heads, length, size] and its further inputs. The keys may have
// fewer heads. Without a scale, it is the usual one.
Value* fused_attention(Builder& b, format::AttentionT op, std::optional<float> scale, std::vector<Value*> inputs);

// query * key^T * scale. A scale of zero means the usual one.
Term attention_scores(Builder& b, Value* query, Value* key, float scale);

// cap * tanh(scores / cap), if the cap is above zero.
Term soft_capped(const Term& scores, double cap);

// For each query and key: how far the key lies ahead, with the first query at `offset` among the keys.
// Masks take their sizes from the query and the key, since scores whose shape is read cannot be fused away.
Term distances_ahead(Builder& b, Value* query, Value* key, Value* offset);

// Half of the attribute rotary_embedding_dim. Zero means half of a head.
int64_t half_of_rotated_size(Source& s);

// x is [batch, heads, length, size], and the tables [batch or 1, length, half of the rotated size].
Value* rotate(Builder& b, Value* x, Value* cosines, Value* sines, bool interleaved);

}  // namespace pith::converter
