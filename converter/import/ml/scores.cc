#include "converter/import/ml/scores.h"

#include <numbers>

namespace pith::converter {
namespace {

// Winitzki's approximation of the inverse error function, which is good to three digits, and is ONNX Runtime's.
Term probit(const Term& probability) {
  constexpr double kA = 0.147;
  const Term x = probability * 2 - 1;
  const Term logarithm = ((x * -1 + 1) * (x + 1)).apply(UnaryKind::Log);
  const Term middle = logarithm * 0.5 + 2 / (std::numbers::pi * kA);
  const Term square = (middle * middle - logarithm / kA).apply(UnaryKind::Sqrt) - middle;
  return square.with(BinaryKind::Max, x.number(0)).apply(UnaryKind::Sqrt) * x.apply(UnaryKind::Sign) *
         std::numbers::sqrt2;
}

// Scores of zero stay zero.
Term softmax_of_others(Builder& b, const Term& scores) {
  constexpr double kZero = 1e-7;
  Value* columns = b.integers({1});
  const Term powers = (scores - scores.reduce(ReduceKind::Max, columns)).apply(UnaryKind::Exp);
  const Term kept = scores.apply(UnaryKind::Abs).at_most(scores.number(kZero)).choose(scores.number(0), powers);
  return kept / kept.reduce(ReduceKind::Sum, columns);
}

}  // namespace

PostTransform post_transform_of(Source& s) {
  return s.choice<PostTransform>("post_transform", {"NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"});
}

Term feature_rows(Source& s, Element type) {
  Value* x = s.b.cast(s.input(0), type);
  if (x->rank() == 0 || x->rank() > 2) invalid("it needs rows of features, not ", *x->shape);
  return {s.b, x->rank() == 2 ? x : s.b.flatten(x, -1)};
}

Term post_transformed(Builder& b, const Term& scores, int64_t columns, PostTransform transform) {
  if (transform == PostTransform::kProbit) return probit(scores);
  if (columns == 1 || transform == PostTransform::kNone) return scores;
  if (transform == PostTransform::kLogistic) return scores.apply(UnaryKind::Sigmoid);
  if (transform == PostTransform::kSoftmaxZero) return softmax_of_others(b, scores);
  return {b, b.add(format::SoftmaxT{{}, 1, false}, {scores})};
}

Term both_classes(Builder& b, const Term& score, bool is_probability, PostTransform transform) {
  if (transform == PostTransform::kProbit) unsupported("a probit of two classes with one score is not defined");
  const bool is_logit = transform == PostTransform::kLogistic;
  const Term pair(b, b.concat({score * -1 + (is_probability && !is_logit ? 1 : 0), score}, 1));
  return is_logit ? pair.apply(UnaryKind::Sigmoid) : pair;
}

Value* best_column(Builder& b, Value* scores) {
  return b.squeeze(b.add(format::ArgExtremeT{{}, 1, true, false}, {scores}), {1});
}

Value* as_class(Builder& b, Value* condition) { return b.squeeze(b.cast(condition, Element::kInt64), {1}); }

ClassLabels::ClassLabels(Source& s, std::string_view attribute)
    : s_(s),
      labels_(s.integers(attribute)),
      count_(std::max(std::ssize(labels_), std::ssize(s.strings("classlabels_strings")))) {
  if (count_ == 0) invalid("it has no class labels");
  if (labels_.empty() && s.wants(0))
    unsupported("its labels are strings, which Pith lacks; it can give the scores alone");
}

void ClassLabels::set(Value* classes) const {
  if (!labels_.empty()) s_.set(s_.b.gather(s_.b.integers(labels_), classes));
}

void ClassLabels::set_numbers(Value* classes) const {
  if (!labels_.empty()) s_.set(classes);
}

}  // namespace pith::converter
