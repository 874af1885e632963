// The operators that ONNX Runtime's optimizer leaves in the models that it saves.
#include "converter/import/attention.h"
#include "converter/import/importers.h"
#include "converter/import/scope.h"

namespace pith::converter {
namespace {

Term plus_optional(Source& s, const Term& x, size_t input) {
  return s.optional(input) != nullptr ? x + term(s, input) : x;
}

Term activated(Source& s, const Term& x, const std::vector<float>& parameters) {
  constexpr UnaryKind kKinds[] = {UnaryKind::Identity,    UnaryKind::Clamp,     UnaryKind::Clamp,
                                  UnaryKind::Tanh,        UnaryKind::Sigmoid,   UnaryKind::LeakyRelu,
                                  UnaryKind::HardSigmoid, UnaryKind::Elu,       UnaryKind::Softplus,
                                  UnaryKind::Softsign,    UnaryKind::Threshold, UnaryKind::HardSwish};
  const size_t choice = s.choice("activation", {"", "Relu", "Clip", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid",
                                                "Elu", "Softplus", "Softsign", "ThresholdedRelu", "HardSwish"});
  if (choice <= 1) return choice == 0 ? x : x.apply(UnaryKind::Clamp, 0, HUGE_VALF);
  if (kKinds[choice] == UnaryKind::HardSwish) return x.apply(UnaryKind::HardSwish, 1.0F / 6, 0.5F);
  return x.apply(kKinds[choice], parameters.empty() ? 0 : parameters[0], parameters.size() < 2 ? 0 : parameters[1]);
}

// Imports the node as the standard operator that it extends, and gives that one's result.
Term as_standard(Source& s, std::string_view op_type) {
  find_importer("", op_type)->import(s);
  return {s.b, s.result(0)};
}

void fused_matmul(Source& s) {
  const auto operand = [&](size_t i, std::string_view batch_flag, std::string_view flag) {
    Value* x = s.input(i);
    if (s.flag(batch_flag)) x = s.b.transpose(x, moving(rank_of(x), 0, std::max(x->rank() - 2, 0)));
    return s.flag(flag) && rank_of(x) >= 2 ? s.b.transpose(x, moving(x->rank(), x->rank() - 1, x->rank() - 2)) : x;
  };
  Value* left = operand(0, "transBatchA", "transA");
  s.set(matrix_product(s.b, left, operand(1, "transBatchB", "transB")) * s.real("alpha", 1));
}

Term normalized(Source& s, const Term& x, bool centered, size_t scale, float default_epsilon = 1e-12F) {
  const Term scaled = standardize(s.b, x, -1, s.real("epsilon", default_epsilon), centered) * term(s, scale);
  return centered ? plus_optional(s, scaled, scale + 1) : scaled;
}

template <bool kCentered>
void skip_normalization(Source& s) {
  const Term sum = plus_optional(s, term(s, 0), kCentered ? 4 : 3) + term(s, 1);
  s.set(normalized(s, sum, kCentered, 2));
  s.set(3, sum);
}

void embed_normalization(Source& s) {
  Builder& b = s.b;
  s.ignore({"mask_index_type"});
  const Term words(b, b.gather(s.input(2), s.indices(0)));
  Term sum = words + Term(b, b.gather(s.input(3),
                                      s.optional(8) != nullptr ? s.indices(8) : b.count_to(b.size_of(s.input(0), 1))));
  if (s.optional(1) != nullptr) sum = sum + Term(b, b.gather(s.input(4), s.indices(1)));
  s.set(normalized(s, sum, true, 5));
  s.set(1, s.optional(7) != nullptr ? term(s, 7).reduce(ReduceKind::Sum, b.integers({1}), false)
                                    : b.expand(b.scalar(0, Element::kInt32), b.size_of(s.input(0), 0)));
  s.set(2, sum);
}

// The mask is each row's length, or a flag for each key, or one for each query and key.
Value* masked_attention(Source& s, const std::vector<Value*>& parts, Value* mask, Value* bias) {
  Builder& b = s.b;
  Term scores = attention_scores(b, parts[0], parts[1], s.real("scale", 0));
  const Term filler = scores.number(s.real("mask_filter_value", -10000));
  Value* penalty = nullptr;
  if (mask != nullptr) {
    const Term given = Term(b, mask).to(Element::kInt64);
    if (rank_of(mask) > 3) unsupported("its mask cannot have rank ", mask->rank());
    Value* shaped = mask->rank() == 1 ? b.reshape(given, b.concat({b.size_of(scores, 0), b.integers({1, 1, 1})}))
                                      : b.unsqueeze(given, mask->rank() == 2 ? Integers{1, 2} : Integers{1});
    const Term limit(b, mask->rank() == 1 ? b.count_to(b.size_of(scores, -1)) : b.integer(0));
    penalty = limit.below(shaped).choose(filler.number(0), filler);
  }
  if (s.flag("unidirectional")) {
    const Term ahead = distances_ahead(b, scores, Term(b, b.size_of(scores, -1)) - Term(b, b.size_of(scores, -2)));
    penalty = ahead.at_most(b.integer(0))
                  .choose(penalty != nullptr ? penalty : filler.number(0),
                          filler.number(std::numeric_limits<float>::lowest()));
  }
  for (Value* term : {penalty, bias}) scores = term != nullptr ? scores + Term(b, term) : scores;
  return join_heads(b, attend(b, b.add(format::SoftmaxT{{}, -1}, {scores}), parts[2]));
}

void microsoft_attention(Source& s) {
  Builder& b = s.b;
  if (s.flag("do_rotary") || s.flag("past_present_share_buffer"))
    unsupported("Pith has neither do_rotary nor past_present_share_buffer");
  Value* sizes = s.has("qkv_hidden_sizes") ? b.integers(s.integers("qkv_hidden_sizes")) : nullptr;
  const std::vector<Value*> weights = b.add(format::SplitT{{}, 1}, {s.input(1), sizes}, 3);
  const std::vector<Value*> biases =
      s.optional(2) != nullptr ? b.add(format::SplitT{}, {s.input(2), sizes}, 3) : std::vector<Value*>(3);
  std::vector<Value*> parts;
  for (size_t i = 0; i < 3; ++i) {
    parts.push_back(split_heads(b, b.add(format::LinearT{}, {s.input(0), b.transpose(weights[i], {1, 0}), biases[i]}),
                                s.integer("num_heads")));
    if (i > 0 && s.optional(4) != nullptr)
      parts[i] = b.concat({b.gather(s.input(4), b.integer(static_cast<int64_t>(i) - 1)), parts[i]}, 2);
  }
  s.set(masked_attention(s, parts, s.optional(3), s.optional(5)));
  if (s.wants(1)) s.set(1, b.concat({b.unsqueeze(parts[1], {0}), b.unsqueeze(parts[2], {0})}));
}

void multi_head_attention(Source& s) {
  Builder& b = s.b;
  if (s.optional(2) == nullptr) unsupported("Pith needs its query, key and value apart");
  std::vector<Value*> parts;
  Term start(b, b.integers({0}));
  for (size_t i = 0; i < 3; ++i) {
    Term x = term(s, i);
    if (s.optional(3) != nullptr && rank_of(x) == 3) {
      const Term end = start + Term(b, b.size_of(x, 2));
      x = x + Term(b, b.add(format::SliceT{}, {s.input(3), start, end}));
      start = end;
    }
    parts.push_back(rank_of(x) == 3 ? split_heads(b, x, s.integer("num_heads")) : x);
    if (i > 0 && s.optional(5 + i) != nullptr) parts[i] = b.concat({s.input(5 + i), parts[i]}, 2);
    if (i > 0) s.set(i, parts[i]);
  }
  s.set(masked_attention(s, parts, s.optional(4), s.optional(5)));
}

void microsoft_rotary_embedding(Source& s) {
  Builder& b = s.b;
  if (s.real("scale", 1) != 1 || s.flag("is_packed_batching"))
    unsupported("Pith has neither scale nor is_packed_batching");
  s.ignore({"num_heads", "rotary_embedding_dim"});
  Value* x = s.input(0);
  const bool is_joined = rank_of(x) == 3;
  if (int64_t heads = s.integer("num_heads", 0); is_joined) {
    if (heads == 0 && s.input(2)->has_static_shape() && s.input(2)->shape->count() > 0)
      heads = x->shape->back() / (2 * s.input(2)->shape->back());
    x = split_heads(b, x, heads);
  }
  Term positions(b, s.indices(1));
  if (rank_of(positions) < 2) positions = positions + Term(b, b.unsqueeze(b.count_to(b.size_of(x, 2)), {0}));
  Value* cosines = b.gather(s.input(2), positions);
  x = rotate(b, x, cosines, b.gather(s.input(3), positions), s.flag("interleaved"));
  s.set(is_joined ? join_heads(b, x) : x);
}

}  // namespace

Importers microsoft_importers() {
  return {
      {"SimplifiedLayerNormalization", [](Source& s) { as_standard(s, "RMSNormalization"); }},
      {"com.microsoft.Attention", microsoft_attention, "No rotary embedding, shared cache buffer or 4-D mask."},
      {"com.microsoft.BiasGelu", [](Source& s) { s.set((term(s, 0) + term(s, 1)).apply(UnaryKind::Gelu)); }},
      {"com.microsoft.EmbedLayerNormalization", embed_normalization},
      {"com.microsoft.FastGelu", [](Source& s) { s.set(plus_optional(s, term(s, 0), 1).apply(UnaryKind::GeluTanh)); }},
      {"com.microsoft.FusedConv",
       [](Source& s) {
         s.set(activated(s, plus_optional(s, as_standard(s, "Conv"), 3), s.reals("activation_params")));
       }},
      {"com.microsoft.FusedGemm",
       [](Source& s) {
         s.set(activated(s, as_standard(s, "Gemm"), {s.real("activation_alpha", 0), s.real("activation_beta", 0)}));
       }},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", [](Source& s) { s.set(term(s, 0).apply(UnaryKind::Gelu)); }},
      {"com.microsoft.MultiHeadAttention", multi_head_attention,
       "The query, key and value come apart. No shared cache buffer."},
      {"com.microsoft.QuickGelu", [](Source& s) { s.set(term(s, 0).apply(UnaryKind::Silu, s.real("alpha", 1.702F))); }},
      {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding, "No scale or packed batches."},
      {"com.microsoft.SkipLayerNormalization", skip_normalization<true>, "No mean or deviation outputs."},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization<false>, "No mean or deviation outputs."},
  };
}

}  // namespace pith::converter
