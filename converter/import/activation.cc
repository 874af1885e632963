// Functions of one element.
#include <cfloat>
#include <cmath>

#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

template <UnaryKind kKind>
void plain(Source& s) {
  s.set(term(s, 0).apply(kKind));
}

// Integers are whole already.
template <UnaryKind kKind>
void rounding(Source& s) {
  s.set(is_float(s.input(0)->type) ? term(s, 0).apply(kKind) : term(s, 0));
}

void absolute(Source& s) {
  const Term x = term(s, 0);
  s.set(is_float(x->type) ? x.apply(UnaryKind::Abs) : x.below(x.number(0)).choose(x.number(0) - x, x));
}

void negate(Source& s) {
  const Term x = term(s, 0);
  s.set(is_float(x->type) ? x.apply(UnaryKind::Neg) : x.number(0) - x);
}

void relu(Source& s) {
  const Term x = term(s, 0);
  s.set(is_float(x->type) ? x.apply(UnaryKind::Clamp, 0, HUGE_VALF) : x.with(BinaryKind::Max, x.number(0)));
}

void clip(Source& s) {
  Term x = term(s, 0);
  if (s.opset < 11) {
    s.set(x.apply(UnaryKind::Clamp, s.real("min", -FLT_MAX), s.real("max", FLT_MAX)));
    return;
  }
  Value* low = s.optional(1);
  Value* high = s.optional(2);
  if (is_float(x->type)) {
    const double largest =
        x->type == Element::kFloat32 ? FLT_MAX : DBL_MAX;  // ONNX's defaults, which do clip infinity.
    if (low == nullptr) low = x.number(-largest);
    if (high == nullptr) high = x.number(largest);
  }
  const auto as_scalar = [&](Value* bound) {
    return bound->rank() == 0 ? bound : s.b.reshape(bound, s.b.integers({}));
  };
  if (low != nullptr) x = x.with(BinaryKind::Max, as_scalar(low));
  if (high != nullptr) x = x.with(BinaryKind::Min, as_scalar(high));
  s.set(x);
}

void selu(Source& s) {
  const float alpha = s.real("alpha", s.opset < 6 ? 1.6732F : 1.67326319F);
  s.set(term(s, 0).apply(UnaryKind::Elu, alpha) * s.real("gamma", s.opset < 6 ? 1.0507F : 1.05070102F));
}

void celu(Source& s) {
  const Term x = term(s, 0);
  const double alpha = s.real("alpha", 1);
  s.set(x.below(x.number(0)).choose((x / alpha).apply(UnaryKind::Expm1) * alpha, x));
}

void thresholded_relu(Source& s) {
  const Term x = term(s, 0);
  s.set(x.number(s.real("alpha", 1)).below(x).choose(x, x.number(0)));
}

void shrink(Source& s) {
  const Term x(s.b, to_float(s.b, s.input(0)));
  const double bias = s.real("bias", 0);
  const double limit = s.real("lambd", 0.5F);
  const Term upper = x.number(limit).below(x).choose(x - bias, x.number(0));
  s.set(x.below(x.number(-limit)).choose(x + bias, upper).to(s.input(0)->type));
}

void hard_swish(Source& s) {
  const Term x = term(s, 0);
  s.set(x->type == Element::kFloat32 ? x.apply(UnaryKind::HardSwish, 1.0F / 6, 0.5F)
                                     : x * (x / 6 + 0.5).apply(UnaryKind::Clamp, 0, 1));
}

Term gelu(Source& s) {
  return term(s, 0).apply(s.choice("approximate", {"none", "tanh"}) == 0 ? UnaryKind::Gelu : UnaryKind::GeluTanh);
}

void is_infinite(Source& s) {
  const Term x = term(s, 0);
  const Term positive = x.equals(x.number(s.flag("detect_positive", true) ? HUGE_VAL : NAN));
  s.set(positive.with(BinaryKind::Or, x.equals(x.number(s.flag("detect_negative", true) ? -HUGE_VAL : NAN))));
}

}  // namespace

Importers activation_importers() {
  using enum UnaryKind;
  return {
      {"Abs", absolute},
      {"Acos", plain<Acos>},
      {"Acosh", plain<Acosh>},
      {"Asin", plain<Asin>},
      {"Asinh", plain<Asinh>},
      {"Atan", plain<Atan>},
      {"Atanh", plain<Atanh>},
      {"Ceil", rounding<Ceil>},
      {"Celu", celu},
      {"Clip", clip},
      {"Cos", plain<Cos>},
      {"Cosh", plain<Cosh>},
      {"Elu", [](Source& s) { s.set(term(s, 0).apply(Elu, s.real("alpha", 1))); }},
      {"Erf", plain<Erf>},
      {"Exp", plain<Exp>},
      {"Expm1", plain<Expm1>},
      {"Floor", rounding<Floor>},
      {"Gelu", [](Source& s) { s.set(gelu(s)); }},
      {"GeGLU", [](Source& s) { s.set(gelu(s) * term(s, 1)); }},
      {"HardSigmoid",
       [](Source& s) { s.set(term(s, 0).apply(HardSigmoid, s.real("alpha", 0.2F), s.real("beta", 0.5F))); }},
      {"HardSwish", hard_swish},
      {"IsInf", is_infinite},
      {"IsNaN", [](Source& s) { s.set(term(s, 0).equals(s.input(0)).negated()); }},
      {"LeakyRelu", [](Source& s) { s.set(term(s, 0).apply(LeakyRelu, s.real("alpha", 0.01F))); }},
      {"Log", plain<Log>},
      {"Log1p", plain<Log1p>},
      {"Mish", [](Source& s) { s.set(term(s, 0) * term(s, 0).apply(Softplus).apply(Tanh)); }},
      {"Neg", negate},
      {"Reciprocal", plain<Reciprocal>},
      {"Relu", relu},
      {"Round", rounding<Round>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", plain<Sigmoid>},
      {"Sign", plain<Sign>},
      {"Sin", plain<Sin>},
      {"Sinh", plain<Sinh>},
      {"Softplus", plain<Softplus>},
      {"Softsign", [](Source& s) { s.set(term(s, 0) / (term(s, 0).apply(Abs) + 1)); }},
      {"Sqrt", plain<Sqrt>},
      {"SwiGLU", [](Source& s) { s.set(term(s, 0).apply(Silu, s.real("alpha", 1)) * term(s, 1)); }},
      {"Swish", [](Source& s) { s.set(term(s, 0).apply(Silu, s.real("alpha", 1))); }},
      {"Tan", plain<Tan>},
      {"Tanh", plain<Tanh>},
      {"ThresholdedRelu", thresholded_relu},
  };
}

}  // namespace pith::converter
