#include "converter/import/attention.h"

#include "converter/import/importers.h"

namespace pith::converter {
namespace {

Value* with_heads_of(Builder& b, Value* x, Value* other) {
  if (x->rank() == 4 && other->rank() == 4 && ((*x->shape)[1] == (*other->shape)[1] || (*x->shape)[1] == 1)) return x;
  const Term heads(b, b.size_of(other, 1));
  const Term numbers(b, b.count_to(heads));
  return b.gather(x, numbers / (heads / Term(b, b.size_of(x, 1))), 1);
}

// What is added to the scores, or null.
Value* attention_bias(Source& s, Value* scores, Value* past) {
  Builder& b = s.b;
  const Term blocked = Term(b, scores).number(-HUGE_VAL);
  Value* bias = s.optional(3);
  if (bias != nullptr) {
    bias = bias->type == Element::kBool ? b.select(bias, blocked.number(0), blocked) : b.cast(bias, scores->type);
    Value* missing = Term(b, b.size_of(scores, -1)) - Term(b, b.size_of(bias, -1));
    bias = b.add(format::PadT{}, {bias, b.concat({b.integers({0}), missing}), blocked, b.integers({-1})});
  }
  const auto allow = [&](const Term& condition) {
    bias = condition.choose(bias != nullptr ? bias : blocked.number(0), blocked);
  };
  Value* offset = past != nullptr ? b.size_of(past, 2) : b.integer(0);
  if (s.optional(6) != nullptr) {
    const Term lengths(b, b.reshape(s.indices(6), b.integers({-1, 1, 1, 1})));
    allow(Term(b, b.count_to(b.size_of(scores, -1))).below(lengths));
    offset = lengths - Term(b, b.size_of(scores, -2));
  }
  const Term ahead = distances_ahead(b, scores, offset);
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
    parts[i] = is_joined ? split_heads(b, s.input(i), s.integer(i == 0 ? "q_num_heads" : "kv_num_heads")) : s.input(i);
    if (i > 0 && s.optional(3 + i) != nullptr) parts[i] = b.concat({s.input(3 + i), parts[i]}, 2);
    if (i > 0) s.set(i, parts[i], s.operand(i).type);
  }
  const Term scores = attention_scores(b, parts[0], parts[1], s.real("scale", 0));
  const double cap = s.real("softcap", 0);
  const Term capped = cap > 0 ? (scores / cap).apply(UnaryKind::Tanh) * cap : scores;
  Value* bias = attention_bias(s, scores, s.optional(4));
  const Term biased = bias != nullptr ? capped + Term(b, bias) : capped;
  Term weights(b, b.add(format::SoftmaxT{{}, -1}, {biased}));
  if (bias != nullptr) {
    const Term is_blind = Term(b, bias).reduce(ReduceKind::Max, b.integers({-1})).equals(weights.number(-HUGE_VAL));
    if (!is_blind->constant || std::ranges::count(is_blind->constant->as<uint8_t>(), 1) > 0)
      weights = is_blind.choose(weights.number(0), weights);
  }
  const Term result = attend(b, weights.to(parts[2]->type), parts[2]).to(scores->type);
  s.set(is_joined ? join_heads(b, result) : result);
  const Term stages[] = {scores, capped, biased, weights};
  s.set(3, stages[resolve_axis(s.integer("qk_matmul_output_mode", 0), 4)]);
}

void rotary_embedding(Source& s) {
  Builder& b = s.b;
  s.ignore({"num_heads", "rotary_embedding_dim"});  // The tables tell the second.
  const bool is_joined = rank_of(s.input(0)) == 3;
  const auto table = [&](size_t i) {
    return s.optional(3) != nullptr ? b.gather(s.input(i), s.indices(3)) : s.input(i);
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
  const Term count(b, b.integers({heads}));
  Value* sizes = b.concat({b.slice(b.shape_of(b.with_rank(x, 3)), 0, 0, 2), count, Term(b, b.size_of(x, 2)) / count});
  return b.transpose(b.reshape(x, sizes), {0, 2, 1, 3});
}

Value* join_heads(Builder& b, Value* x) {
  Value* rows = b.transpose(x, {0, 2, 1, 3});
  const Term heads(b, b.size_of(rows, 2));
  return b.reshape(rows, b.concat({b.slice(b.shape_of(rows), 0, 0, 2), heads * Term(b, b.size_of(rows, 3))}));
}

Term attention_scores(Builder& b, Value* query, Value* key, float scale) {
  const Term products(b, b.matmul(query, with_heads_of(b, key, query), true));
  if (scale != 0) return products * scale;
  return products * Term(b, b.squeeze(b.size_of(query, -1), {0}))
                        .to(query->type)
                        .apply(UnaryKind::Sqrt)
                        .apply(UnaryKind::Reciprocal);
}

Term attend(Builder& b, Value* weights, Value* value) {
  return {b, b.matmul(weights, with_heads_of(b, value, weights))};
}

Term distances_ahead(Builder& b, Value* scores, Value* offset) {
  const Term queries = Term(b, b.unsqueeze(b.count_to(b.size_of(scores, -2)), {1})) + Term(b, offset);
  return Term(b, b.count_to(b.size_of(scores, -1))) - queries;
}

Value* rotate(Builder& b, Value* x, Value* cosines, Value* sines, bool interleaved) {
  const Term half(b, b.size_of(cosines, -1));
  const Term whole = half * 2;
  const auto part = [&](Value* start, Value* end, int64_t step) {
    return Term(b, b.add(format::SliceT{}, {x, start, end, b.integers({3}), b.integers({step})}));
  };
  const Term first = part(b.integers({0}), interleaved ? whole : half, interleaved ? 2 : 1);
  const Term second = part(interleaved ? b.integers({1}) : half, whole, interleaved ? 2 : 1);
  const Term cosine(b, b.unsqueeze(cosines, {-3}));
  const Term sine(b, b.unsqueeze(sines, {-3}));
  const Term products[] = {first * cosine, second * sine, first * sine, second * cosine};
  std::vector<Value*> parts = {products[0] - products[1], products[2] + products[3]};
  if (interleaved) {
    Value* pairs = b.concat({b.unsqueeze(parts[0], {4}), b.unsqueeze(parts[1], {4})}, 4);
    parts = {b.reshape(pairs, b.concat({b.slice(b.shape_of(x), 0, 0, 3), whole}))};
  }
  if (Value* rest = part(whole, b.integers({kToTheEnd}), 1); !rest->shape || rest->shape->back() != 0)
    parts.push_back(rest);
  return b.concat(parts, 3);
}

Importers attention_importers() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}, {"TensorScatter", tensor_scatter}};
}

}  // namespace pith::converter
