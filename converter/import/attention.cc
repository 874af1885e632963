#include "converter/import/attention.h"

#include "converter/import/importers.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

Term usual_scale(Builder& b, Value* query) {
  const Term depth(b, b.squeeze(b.size_of(query, -1), {0}));
  return depth.to(query->type).apply(UnaryKind::Sqrt).apply(UnaryKind::Reciprocal);
}

// What is added to the scores, or null.
Value* attention_bias(Source& s, Value* query, Value* key, Value* past) {
  Builder& b = s.b;
  const Term blocked = Term(b, query).number(-HUGE_VAL);
  Value* bias = s.optional(3);
  if (bias != nullptr) {
    bias = bias->type == Element::kBool ? b.select(bias, blocked.number(0), blocked) : b.cast(bias, query->type);
    // Keys past the end of the mask are blocked. Before opset 24, a single column broadcasts instead.
    const Term columns(b, b.size_of(bias, -1));
    Term missing = Term(b, b.size_of(key, 2)) - columns;
    if (s.opset < 24) missing = missing * (columns - 1).with(BinaryKind::Min, b.integer(1));
    bias = b.add(format::PadT{}, {bias, b.concat({b.integers({0}), missing}), blocked, b.integers({-1})});
  }
  const auto allow = [&](const Term& condition) {
    bias = condition.choose(bias != nullptr ? bias : blocked.number(0), blocked);
  };
  Value* offset = past != nullptr ? b.size_of(past, 2) : b.integer(0);
  if (s.optional(6) != nullptr) {
    const Term lengths(b, b.reshape(s.indices(6), b.integers({-1, 1, 1, 1})));
    allow(Term(b, b.count_to(b.size_of(key, 2))).below(lengths));
    offset = lengths - Term(b, b.size_of(query, 2));
  }
  const Term ahead = distances_ahead(b, query, key, offset);
  if (s.flag("is_causal")) allow(ahead.at_most(b.integer(0)));
  if (const int64_t right = s.integer("right_window_size", -1); right >= 0) allow(ahead.at_most(b.integer(right)));
  if (const int64_t left = s.integer("left_window_size", -1); left >= 0)
    allow(Term(b, b.integer(-left)).at_most(ahead));
  return bias;
}

void attention(Source& s) {
  Builder& b = s.b;
  s.ignore({"softmax_precision", "q_num_heads", "kv_num_heads"});
  const bool is_joined = rank_of(s.input(0)) == 3;
  Value* parts[3];
  for (size_t i = 0; i < 3; ++i) {
    parts[i] = is_joined ? split_heads(b, s.input(i), s.integer(i == 0 ? "q_num_heads" : "kv_num_heads"))
                         : b.with_rank(s.input(i), 4);
    if (parts[i]->rank() != 4) invalid("its query, key and value must all have rank 3 or all rank 4");
    if (i > 0 && s.optional(3 + i) != nullptr) parts[i] = b.concat({b.with_rank(s.input(3 + i), 4), parts[i]}, 2);
    if (i > 0) s.set(i, parts[i], s.operand(i).type);
  }
  const HeadGroups groups(b, parts[0], parts[1]);
  Term scores = attention_scores(b, groups.split(parts[0]), groups.split(parts[1]), s.real("scale", 0));
  if (s.real("scale", 1) == 0) scores = scores * 0;  // Here it is a scale like any other.
  const Term capped = soft_capped(scores, s.real("softcap", 0));
  Value* mask = attention_bias(s, parts[0], parts[1], s.optional(4));
  Value* bias = mask != nullptr ? groups.split(mask) : nullptr;
  const Term biased = bias != nullptr ? capped + Term(b, bias) : capped;
  Term weights(b, b.add(format::SoftmaxT{{}, -1}, {biased}));
  if (bias != nullptr) {
    const Term is_blind = Term(b, bias).reduce(ReduceKind::Max, b.integers({-1})).equals(weights.number(-HUGE_VAL));
    if (!is_blind->constant || std::ranges::count(is_blind->constant->as<uint8_t>(), 1) > 0)
      weights = is_blind.choose(weights.number(0), weights);
  }
  Value* result = nullptr;
  if (scores->type == Element::kFloat32 && parts[2]->type == Element::kFloat32 && !s.wants(3)) {
    format::AttentionT op;
    op.cap = std::max(0.0F, s.real("softcap", 0));
    if (mask != nullptr) op.nan_rows = format::NanRows::ZeroIfMasked;
    result = fused_attention(b, op, s.has("scale") ? std::optional(s.real("scale")) : std::nullopt,
                             {parts[0], parts[1], parts[2], mask});
  } else {
    result = groups.join(b.cast(b.matmul(weights.to(parts[2]->type), groups.split(parts[2])), scores->type));
  }
  s.set(is_joined ? join_heads(b, result) : result);
  const Term stages[] = {scores, capped, biased, weights};
  const Term stage = stages[resolve_axis(s.integer("qk_matmul_output_mode", 0), 4)];
  if (s.wants(3)) s.set(3, groups.join(stage));
}

void rotary_embedding(Source& s) {
  Builder& b = s.b;
  s.ignore({"num_heads"});
  const int64_t half = half_of_rotated_size(s);
  const bool is_joined = rank_of(s.input(0)) == 3;
  const auto table = [&](size_t i) {
    Value* rows = s.input(i);
    if (half > 0) {
      const Term is_wide_enough = Term(b, b.integer(half)).at_most(b.size_of(rows, -1));
      rows = b.slice(require(b, rows, is_wide_enough, "its tables are too narrow for its rotary_embedding_dim"), -1, 0,
                     half);
    }
    return s.optional(3) != nullptr ? b.gather(rows, s.indices(3)) : rows;
  };
  Value* x = is_joined ? split_heads(b, s.input(0), s.integer("num_heads")) : s.input(0);
  Value* cosines = table(1);
  x = rotate(b, x, cosines, table(2), s.flag("interleaved"));
  s.set(is_joined ? join_heads(b, x) : x);
}

void tensor_scatter(Source& s) {
  Builder& b = s.b;
  const int rank = rank_of(s.input(0));
  const int axis = resolve_axis(s.integer("axis", -2), rank);
  Term places(b, along_axis(b, b.count_to(b.size_of(s.input(1), axis)), axis, rank));
  if (s.optional(2) != nullptr) places = places + Term(b, along_axis(b, s.indices(2), 0, rank));
  if (s.choice("mode", {"linear", "circular"}) == 1) places = places.with(BinaryKind::Mod, b.size_of(s.input(0), axis));
  s.set(b.add(format::ScatterT{{}, format::Indexing::Elements, axis},
              {s.input(0), b.expand(places, b.shape_of(s.input(1))), s.input(1)}));
}

}  // namespace

Value* split_heads(Builder& b, Value* x, int64_t heads) {
  if (heads < 1) invalid("it cannot have ", heads, " heads");
  return split_heads(b, x, b.integers({heads}));
}

Value* split_heads(Builder& b, Value* x, Value* heads) {
  const Term count(b, heads);
  Value* sizes = b.concat({b.slice(b.shape_of(b.with_rank(x, 3)), 0, 0, 2), count, Term(b, b.size_of(x, 2)) / count});
  return b.transpose(b.reshape(x, sizes), {0, 2, 1, 3});
}

Value* join_heads(Builder& b, Value* x) {
  Value* rows = b.transpose(x, {0, 2, 1, 3});
  const Term heads(b, b.size_of(rows, 2));
  return b.reshape(rows, b.concat({b.slice(b.shape_of(rows), 0, 0, 2), heads * Term(b, b.size_of(rows, 3))}));
}

HeadGroups::HeadGroups(Builder& b, Value* query, Value* key) : b_(&b) {
  const Dim heads = (*key->shape)[1];
  if (heads != 1 && heads != (*query->shape)[1]) key_heads_ = b.size_of(key, 1);
}

Value* HeadGroups::split(Value* x) const {
  if (key_heads_ == nullptr || (x->shape && x->rank() < 3)) return x;
  Builder& b = *b_;
  if (x->rank() != 4) x = b.with_rank(b.expand(x, b.integers({1, 1, 1, 1})), 4);
  const Term heads(b, b.size_of(x, 1));
  const Term outer = heads.with(BinaryKind::Min, key_heads_);
  return b.reshape(x, b.concat({b.size_of(x, 0), outer, heads / outer, b.slice(b.shape_of(x), 0, 2, 4)}));
}

Value* HeadGroups::join(Value* x) const {
  if (key_heads_ == nullptr) return x;
  Builder& b = *b_;
  const Term outer(b, b.size_of(x, 1));
  return b.reshape(x, b.concat({b.size_of(x, 0), outer * Term(b, b.size_of(x, 2)), b.slice(b.shape_of(x), 0, 3, 5)}));
}

Value* fused_attention(Builder& b, format::AttentionT op, std::optional<float> scale, std::vector<Value*> inputs) {
  op.transpose_keys = true;
  op.grouped = (*inputs[0]->shape)[1] != (*inputs[1]->shape)[1];
  const Term factor = scale ? Term(b, b.scalar(*scale)) : usual_scale(b, inputs[0]);
  if (factor->constant) {
    op.scale = factor->constant->as<float>()[0];
  } else {
    inputs[0] = Term(b, inputs[0]) * factor;
  }
  return b.add(op, std::move(inputs));
}

Term attention_scores(Builder& b, Value* query, Value* key, float scale) {
  const Term products(b, b.matmul(query, key, true));
  return scale != 0 ? products * scale : products * usual_scale(b, query);
}

Term soft_capped(const Term& scores, double cap) {
  return cap > 0 ? (scores / cap).apply(UnaryKind::Tanh) * cap : scores;
}

Term distances_ahead(Builder& b, Value* query, Value* key, Value* offset) {
  const Term queries = Term(b, b.unsqueeze(b.count_to(b.size_of(query, 2)), {1})) + Term(b, offset);
  return Term(b, b.count_to(b.size_of(key, 2))) - queries;
}

int64_t half_of_rotated_size(Source& s) {
  const int size = s.small("rotary_embedding_dim", 0);
  if (size < 0 || size % 2 != 0) invalid("its rotary_embedding_dim cannot be ", size);
  return size / 2;
}

Value* rotate(Builder& b, Value* x, Value* cosines, Value* sines, bool interleaved) {
  const auto table = [&](Value* rows) { return rows->rank() == 2 ? b.unsqueeze(rows, {0}) : rows; };
  return b.with_rank(b.add(format::RotateT{{}, interleaved}, {x, table(cosines), table(sines)}), 4);
}

Importers attention_importers() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}, {"TensorScatter", tensor_scatter}};
}

}  // namespace pith::converter
