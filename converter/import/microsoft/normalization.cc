// Normalizations, joined with the sum or the embedding before them.
#include "converter/import/microsoft/families.h"
#include "converter/import/quantization.h"

namespace pith::converter {
namespace {

constexpr float kBertEpsilon = 1e-12F;  // The default in the schemas of the Skip and Embed operators.

// 1 / sqrt(mean(x^2) + epsilon), which is float32 whatever the type of x.
void set_inverse_rms(Source& s, size_t output, const Term& x, Value* axes, float epsilon) {
  const Term root = ((x * x).reduce(ReduceKind::Mean, axes) + epsilon).apply(UnaryKind::Sqrt);
  s.set(output, root.apply(UnaryKind::Reciprocal).to(Element::kFloat32), Element::kFloat32);
}

void simplified_normalization(Source& s) {
  as_standard(s, "RMSNormalization");
  if (s.wants(1))
    set_inverse_rms(s, 1, term(s, 0), axes_from(s.b, s.input(0), s.small("axis", -1)), s.real("epsilon", 1e-5F));
}

template <bool kCentered>
void skip_normalization(Source& s) {
  Builder& b = s.b;
  const float epsilon = s.real("epsilon", kBertEpsilon);
  const Term sum = plus_optional(s, term(s, 0), kCentered ? 4 : 3) + term(s, 1);
  const Term scaled = standardize(b, sum, -1, epsilon, kCentered) * term(s, 2);
  s.set(kCentered ? plus_optional(s, scaled, 3) : scaled);
  s.set(3, sum);
  if (!s.wants(1) && !s.wants(2)) return;
  Term mean = sum.reduce(ReduceKind::Mean, b.integers({-1}));
  if (!kCentered) mean = {b, b.expand(sum.number(0), b.shape_of(mean))};
  s.set(1, mean.to(Element::kFloat32), Element::kFloat32);
  set_inverse_rms(s, 2, sum - mean, b.integers({-1}), epsilon);
}

// In the quantized form, inputs 2 to 6 are bytes, whose scales are inputs 8 to 12 and whose zero points follow those.
template <bool kQuantized>
void embed_normalization(Source& s) {
  Builder& b = s.b;
  s.ignore({"mask_index_type"});
  const auto real = [&](size_t input, Value* rows = nullptr) {
    Value* values = rows != nullptr ? b.gather(s.input(input), rows) : s.input(input);
    return Term(b, kQuantized ? dequantized(b, values, {s.input(input + 6), s.optional(input + 11)}) : values);
  };
  const Term words = real(2, s.indices(0));
  const bool has_positions = !kQuantized && s.optional(8) != nullptr;
  Term sum = words + real(3, has_positions ? s.indices(8) : b.count_to(b.size_of(s.input(0), 1)));
  if (s.optional(1) != nullptr) sum = sum + real(4, s.indices(1));
  const Term unit = standardize(b, sum, -1, s.real("epsilon", kBertEpsilon), true);
  const Term scaled = unit * real(5);
  s.set(s.optional(6) != nullptr ? scaled + real(6) : scaled);
  if (s.optional(7) != nullptr) {
    const Term is_token = term(s, 7).equals(term(s, 7).number(1));
    s.set(1, is_token.to(Element::kInt32).reduce(ReduceKind::Sum, b.integers({1}), false));
  } else {
    s.set(1, b.expand(b.scalar(0, Element::kInt32), b.size_of(s.input(0), 0)));
  }
  s.set(2, sum);
}

template <bool kSkips>
void group_norm(Source& s) {
  Builder& b = s.b;
  const bool channels_last = s.flag("channels_last", true);
  const int64_t groups = s.integer("groups");
  if (groups < 1) invalid("it cannot have ", groups, " groups");
  Term sum(b, b.with_rank(s.input(0), 4));
  if (kSkips) {
    if (s.optional(4) != nullptr) sum = sum + (channels_last ? term(s, 4) : along_channels(b, s.input(4), sum));
    Value* skip = s.input(3);
    if (rank_of(skip) == 2) skip = b.unsqueeze(skip, channels_last ? Integers{1, 2} : Integers{2, 3});
    sum = sum + Term(b, skip);
  }
  const Term result = in_layout(b, channels_last, sum, [&](Value* x) {
    Value* pixels = Term(b, b.size_of(x, 2)) * Term(b, b.size_of(x, 3));
    const Term count(b, b.integers({groups}));
    Value* rows = b.reshape(x, b.concat({b.size_of(x, 0), count, Term(b, b.size_of(x, 1)) / count * Term(b, pixels)}));
    const Term unit(b, b.reshape(standardize(b, rows, -1, s.real("epsilon", 1e-5F), true), b.shape_of(x)));
    const Term scaled = unit * along_channels(b, s.input(1), x);
    return scaled + along_channels(b, s.input(2), x);
  });
  const int64_t activation = s.integer("activation");
  if (activation != 0 && activation != 1) invalid("its activation must be 0, or 1 for SiLU");
  s.set(activation == 1 ? result.apply(UnaryKind::Silu, 1) : result);
  if (kSkips) s.set(1, sum);
}

// Each run of as many elements as the scale has is normalized by itself.
void gated_rms_norm(Source& s) {
  Builder& b = s.b;
  Value* rows = b.reshape(s.input(0), b.concat({b.integers({-1}), b.size_of(s.input(1), 0)}));
  const Term scaled = standardize(b, rows, -1, s.real("epsilon", 1e-5F), false) * term(s, 1);
  const bool is_sigmoid = s.choice("activation", {"silu", "swish", "sigmoid"}) == 2;
  const Term gate = is_sigmoid ? term(s, 2).apply(UnaryKind::Sigmoid) : term(s, 2).apply(UnaryKind::Silu, 1);
  s.set(Term(b, b.reshape(scaled, b.shape_of(s.input(0)))) * gate);
}

}  // namespace

Importers microsoft_normalization_importers() {
  return {
      {"SimplifiedLayerNormalization", simplified_normalization},
      {"com.microsoft.EmbedLayerNormalization", embed_normalization<false>},
      {"com.microsoft.GatedRMSNorm", gated_rms_norm},
      {"com.microsoft.GroupNorm", group_norm<false>},
      {"com.microsoft.QEmbedLayerNormalization", embed_normalization<true>},
      {"com.microsoft.SkipGroupNorm", group_norm<true>},
      {"com.microsoft.SkipLayerNormalization", skip_normalization<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization<false>},
  };
}

}  // namespace pith::converter
