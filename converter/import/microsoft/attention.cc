// Attention, QAttention and MultiHeadAttention, which differ only in how they come by their queries, keys and values,
// and RotaryEmbedding. Masks become one term that is added to the scores, so that a pass can fuse the whole.
#include "converter/import/attention.h"

#include "converter/import/integer_operators.h"
#include "converter/import/microsoft/families.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

// Each is [batch, heads, length, size]. The keys and values begin with `past` earlier ones.
struct AttentionHeads {
  std::array<Value*, 3> parts = {};
  Value* past = nullptr;
};

// A list of the end of each row's keys. It may go on with the start of each, or with 2 * batch + 2 running totals that
// only GPU kernels read.
Term keys_within_bounds(Builder& b, const Term& mask, Value* query, Value* key) {
  const Term keys(b, b.count_to(b.size_of(key, 2)));
  if ((*mask->shape)[0] == (*query->shape)[0]) return keys.below(along_axis(b, mask, 0, 4));
  const Term batch(b, b.size_of(query, 0));
  const Term length(b, b.size_of(mask, 0));
  const Term has_starts = length.equals(batch * 2);
  const Term fits =
      has_starts.with(BinaryKind::Or, length.equals(batch)).with(BinaryKind::Or, length.equals(batch * 3 + 2));
  Value* bounds = require(b, mask, fits, "the length of its mask must be batch, 2 * batch or 3 * batch + 2");
  const auto of_rows = [&](Value* places) { return Term(b, along_axis(b, b.gather(bounds, places), 0, 4)); };
  const Term rows(b, b.count_to(batch));
  const Term starts = has_starts.choose(of_rows(has_starts.choose(rows + batch, rows)), b.integer(0));
  return starts.at_most(keys).with(BinaryKind::And, keys.below(of_rows(rows)));
}

// Which keys the mask admits, in a shape that broadcasts with the scores.
Term admitted_keys(Builder& b, Value* given, Value* query, Value* key, Value* past) {
  const Term mask = Term(b, given).to(Element::kInt64);
  const int rank = rank_of(mask);
  if (rank < 1 || rank > 4) invalid("its mask cannot have rank ", rank);
  if (rank == 1) return keys_within_bounds(b, mask, query, key);
  const Term flags = mask.number(0).below(mask);
  if (rank == 3) return {b, b.unsqueeze(flags, {1})};
  if (rank == 4) {
    // Megatron's [batch, 1, longest, longest], of which the queries have the rows after the past.
    Value* ends = b.concat({Term(b, past) + Term(b, b.size_of(query, 2)), b.size_of(key, 2)});
    return {b, b.add(format::SliceT{}, {flags, b.concat({past, b.integers({0})}), ends, b.integers({2, 3})})};
  }
  // A single column would lower all of a row's scores alike, and only cost them their precision.
  const Term is_column = Term(b, b.size_of(mask, 1)).equals(b.integer(1));
  return {b, b.unsqueeze(flags.with(BinaryKind::Or, is_column), {1, 2})};
}

// Query i sees the keys up to past + i, but the last query sees them all, which matters if there are more new keys than
// queries.
Term causal_keys(Builder& b, Value* query, Value* key, Value* past) {
  const Term is_behind = distances_ahead(b, query, key, past).at_most(b.integer(0));
  const Term count(b, b.size_of(query, 2));
  return is_behind.with(BinaryKind::Or, Term(b, b.unsqueeze(b.count_to(count), {1})).equals(count - 1));
}

// Sets the first output, and gives the scores as they enter the softmax.
Term masked_attention(Source& s, const AttentionHeads& heads, Value* mask, Value* bias) {
  Builder& b = s.b;
  const auto [query, key, value] = heads.parts;
  Value* past = heads.past != nullptr ? heads.past : b.integers({0});
  Term scores = attention_scores(b, query, key, s.real("scale", 0));
  const Term filler = scores.number(s.real("mask_filter_value", -10000));
  Value* penalty =
      mask != nullptr ? admitted_keys(b, mask, query, key, past).choose(filler.number(0), filler) : nullptr;
  if (is_switched_on(s, "unidirectional")) {
    penalty = causal_keys(b, query, key, past)
                  .choose(penalty != nullptr ? penalty : filler.number(0),
                          filler.number(std::numeric_limits<float>::lowest()));
  }
  if (bias != nullptr) penalty = penalty != nullptr ? Term(b, bias) + Term(b, penalty) : bias;
  if (penalty != nullptr) scores = scores + Term(b, penalty);
  s.set(join_heads(b, b.matmul(b.add(format::SoftmaxT{{}, -1}, {scores}), value)));
  return scores;
}

// The past and the present are keys and values stacked along a first axis.
void self_attention(Source& s, const std::vector<Value*>& projections, Value* mask, Value* past, Value* bias) {
  Builder& b = s.b;
  if (is_switched_on(s, "do_rotary")) unsupported("Pith does not have do_rotary, nor has ONNX Runtime on a CPU");
  if (s.flag("past_present_share_buffer") && past != nullptr)
    unsupported("Pith does not have past_present_share_buffer, nor has ONNX Runtime on a CPU");
  s.ignore({"rotary_embedding_dim"});
  AttentionHeads heads;
  for (size_t i = 0; i < 3; ++i) heads.parts[i] = split_heads(b, projections[i], s.integer("num_heads"));
  if (past != nullptr) {
    past = b.with_rank(past, 5);
    heads.past = b.size_of(past, 3);
    for (const int i : {1, 2}) heads.parts[i] = b.concat({b.gather(past, b.integer(i - 1)), heads.parts[i]}, 2);
  }
  masked_attention(s, heads, mask, bias);
  if (s.wants(1)) s.set(1, b.concat({b.unsqueeze(heads.parts[1], {0}), b.unsqueeze(heads.parts[2], {0})}));
}

void microsoft_attention(Source& s) {
  Builder& b = s.b;
  const Integers hidden_sizes = s.integers("qkv_hidden_sizes");
  Value* sizes = hidden_sizes.empty() ? nullptr : b.integers(hidden_sizes);
  const std::vector<Value*> weights = b.add(format::SplitT{{}, 1}, {s.input(1), sizes}, 3);
  const std::vector<Value*> biases =
      s.optional(2) != nullptr ? b.add(format::SplitT{}, {s.input(2), sizes}, 3) : std::vector<Value*>(3);
  std::vector<Value*> projections(3);
  for (size_t i = 0; i < 3; ++i)
    projections[i] = b.add(format::LinearT{}, {s.input(0), b.transpose(weights[i], {1, 0}), biases[i]});
  s.optional(6);  // The length of the past, which counts only in a shared buffer.
  self_attention(s, projections, s.optional(3), s.optional(4), s.optional(5));
}

void quantized_attention(Source& s) {
  Value* sums = integer_product(s.b, s.input(0), s.input(1), s.optional(6), s.optional(7));
  Value* joined = dequantized_sums(s.b, sums, s.input(3), s.input(4), s.input(2));
  self_attention(s, s.b.add(format::SplitT{{}, -1}, {joined, nullptr}, 3), s.optional(5), s.optional(8), nullptr);
}

// The query, key or value of MultiHeadAttention, as [batch, length, heads * size] unless it comes split into heads. It
// may be packed with the later ones as [batch, length, heads, 3 or 2, size].
Value* unpacked_operand(Source& s, size_t i) {
  Builder& b = s.b;
  if (s.is_given(2)) return i == 0 ? b.with_rank(s.input(0), 3) : s.input(i);
  const size_t packed = s.is_given(1) ? 1 : 0;
  if (i < packed) return b.with_rank(s.input(0), 3);
  Value* all = b.with_rank(s.input(packed), 5);
  if (all->rank() != 5) invalid("it has no value, so its input ", packed, " must be packed, with rank 5");
  Value* own = b.gather(all, b.integer(static_cast<int64_t>(i - packed)), 3);
  return join_heads(b, b.transpose(own, {0, 2, 1, 3}));
}

void multi_head_attention(Source& s) {
  Builder& b = s.b;
  AttentionHeads heads;
  Term start(b, b.integers({0}));
  for (size_t i = 0; i < 3; ++i) {
    Term x(b, unpacked_operand(s, i));
    if (s.optional(3) != nullptr && rank_of(x) == 3) {
      const Term end = start + Term(b, b.size_of(x, 2));
      x = x + Term(b, b.add(format::SliceT{}, {s.input(3), start, end}));
      start = end;
    }
    heads.parts[i] = rank_of(x) == 3 ? split_heads(b, x, s.integer("num_heads")) : x;
    if (heads.parts[i]->rank() != 4) invalid("its input ", i, " cannot have rank ", x->rank());
  }
  // With this length, the past is a buffer that has room for the new keys, and the present is as long as that.
  Value* filled = s.optional_indices(8);
  for (const size_t i : {1, 2}) {
    Value*& part = heads.parts[i];
    Value* past = s.optional(5 + i);
    if (past != nullptr && filled != nullptr) {
      heads.past = b.reshape(filled, b.integers({1}));
      Value* end = Term(b, heads.past) + Term(b, b.size_of(part, 2));
      Value* places = Term(b, b.count_to(b.size_of(part, 2))) + Term(b, heads.past);
      Value* buffer = b.add(format::ScatterT{{}, format::Indexing::Slices, 2}, {past, places, part});
      s.set(i, buffer);
      part = b.with_rank(b.add(format::SliceT{}, {buffer, b.integers({0}), end, b.integers({2})}), 4);
      continue;
    }
    if (past != nullptr) {
      heads.past = b.size_of(past, 2);
      part = b.concat({b.with_rank(past, 4), part}, 2);
    }
    s.set(i, part);
  }
  s.set(3, masked_attention(s, heads, s.optional(4), s.optional(5)));
}

// ONNX Runtime reads a table as rows of half the rotated size, even if it is declared wider.
Value* rotary_table(Source& s, size_t input, int64_t half) {
  Builder& b = s.b;
  Value* table = b.with_rank(s.input(input), 2);
  if (half == 0 || (table->rank() == 2 && table->shape->back() == half)) return table;
  const Term rows(b, b.size_of(table, 0));
  const Term width(b, b.integers({half}));
  Value* used = b.add(format::SliceT{}, {b.reshape(table, b.integers({-1})), b.integers({0}), rows * width});
  return b.reshape(used, b.concat({rows, width}));
}

void microsoft_rotary_embedding(Source& s) {
  Builder& b = s.b;
  s.ignore({"scale", "is_packed_batching"});  // Neither changes what ONNX Runtime computes.
  const int64_t heads = s.integer("num_heads", 0);
  const int64_t half = half_of_rotated_size(s);
  Value* cosines = rotary_table(s, 2, half);
  Value* sines = rotary_table(s, 3, half);
  Value* x = s.input(0);
  const bool is_joined = rank_of(x) == 3;
  if (is_joined && heads == 0 && half == 0) {
    x = split_heads(b, x, Term(b, b.size_of(x, 2)) / (Term(b, b.size_of(cosines, 1)) * 2));
  } else if (is_joined) {
    x = split_heads(b, x, heads);
  }
  // The position of the first token, or one for each.
  Value* positions = s.indices(1);
  Value* length = b.size_of(x, 2);
  positions = rank_of(positions) < 2 ? Term(b, b.reshape(positions, b.integers({1, 1}))) + Term(b, b.count_to(length))
                                     : b.reshape(positions, b.concat({b.size_of(positions, 0), length}));
  cosines = b.gather(cosines, positions);
  x = rotate(b, x, cosines, b.gather(sines, positions), is_switched_on(s, "interleaved"));
  s.set(is_joined ? join_heads(b, x) : x);
}

}  // namespace

Importers microsoft_attention_importers() {
  constexpr std::string_view kLimits = "No do_rotary or shared cache buffer, as in ONNX Runtime on a CPU.";
  return {
      {"com.microsoft.Attention", microsoft_attention, kLimits},
      {"com.microsoft.MultiHeadAttention", multi_head_attention, "No cache_indirection."},
      {"com.microsoft.QAttention", quantized_attention, kLimits},
      {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding},
  };
}

}  // namespace pith::converter
