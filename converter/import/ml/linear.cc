// Linear models and support vector machines.
#include <numeric>

#include "converter/import/importers.h"
#include "converter/import/ml/scores.h"

namespace pith::converter {
namespace {

Term matrix_attribute(Source& s, std::string_view name, int64_t rows) {
  const std::vector<float> list = s.reals(name);
  if (rows < 1 || list.empty() || std::ssize(list) % rows != 0)
    invalid("its ", list.size(), " ", name, " do not make ", rows, " rows");
  return {s.b, s.b.reshape(float_list(s.b, list), s.b.integers({rows, -1}))};
}

Term times_rows(Builder& b, Value* x, Value* rows) { return {b, b.matmul(x, rows, true)}; }

Term linear_scores(Source& s, int64_t count) {
  const Term products = times_rows(s.b, feature_rows(s), matrix_attribute(s, "coefficients", count));
  const std::vector<float> intercepts = s.reals("intercepts");
  if (intercepts.empty()) return products;
  if (std::ssize(intercepts) != count) invalid("it has ", intercepts.size(), " intercepts for ", count, " targets");
  return products + Term(s.b, float_list(s.b, intercepts));
}

void linear_regressor(Source& s) {
  const int targets = s.small("targets", 1);
  s.set(0, post_transformed(s.b, linear_scores(s, targets), targets, post_transform_of(s)), Element::kFloat32);
}

void linear_classifier(Source& s) {
  s.ignore({"multi_class"});  // It only says how the model was trained.
  const ClassLabels labels(s, "classlabels_ints");
  const int64_t count = s.has("intercepts") ? std::ssize(s.reals("intercepts")) : labels.count();
  if (std::max<int64_t>(count, 2) != labels.count())
    invalid("it has ", labels.count(), " labels for ", count, " classes");
  const Term scores = linear_scores(s, count);
  labels.set(count == 1 ? as_class(s.b, scores.number(0).below(scores)) : best_column(s.b, scores));
  const PostTransform transform = post_transform_of(s);
  s.set(1, count == 1 ? both_classes(s.b, scores, true, transform) : post_transformed(s.b, scores, count, transform),
        Element::kFloat32);
}

// |x - v|^2 is |x|^2 - 2 x.v + |v|^2, so that a matrix product does the work. The three terms cancel, and the kernel's
// relative error is their rounding times gamma: so they are taken about the vectors' mean, and in float64 if still
// large.
Term squared_distances(Builder& b, Term x, Term vectors, double gamma) {
  constexpr double kLargestForFloat32 = 16;  // Of gamma |v|^2. The error is then some parts in a million.
  const auto squares = [&](const Term& rows, bool keep) {
    return (rows * rows).reduce(ReduceKind::Sum, b.integers({1}), keep);
  };
  const Term mean = vectors.reduce(ReduceKind::Mean, b.integers({0}));
  const Term largest = squares(vectors - mean, false).reduce(ReduceKind::Max, nullptr);
  const bool is_small = largest->constant && std::abs(gamma) * largest->constant->as<float>()[0] <= kLargestForFloat32;
  const Element type = is_small ? Element::kFloat32 : Element::kFloat64;
  x = x.to(type) - mean.to(type);
  vectors = vectors.to(type) - mean.to(type);
  // The plain loop that multiplies float64 is quickest along the rows of its second operand.
  const Term products(b, b.matmul(x, b.transpose(vectors * -2, {1, 0})));
  return (products + squares(vectors, false) + squares(x, true)).to(Element::kFloat32);
}

// [rows, support vectors]
Term kernel_values(Source& s, int64_t count) {
  const size_t kernel = s.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const std::vector<float> given = s.reals("kernel_params");
  const auto parameter = [&](size_t i) { return given.empty() ? 0.0 : given.at(i); };
  const Term x = feature_rows(s);
  const Term vectors = matrix_attribute(s, "support_vectors", count);
  if (kernel == 2) return (squared_distances(s.b, x, vectors, parameter(0)) * -parameter(0)).apply(UnaryKind::Exp);
  const Term products = times_rows(s.b, x, vectors);
  if (kernel == 0) return products;
  const Term base = products * parameter(0) + parameter(1);
  if (kernel == 3) return base.apply(UnaryKind::Tanh);
  const double degree = parameter(2);
  return degree == 2 ? base * base : degree == 3 ? base * base * base : base.with(BinaryKind::Pow, base.number(degree));
}

// Without support vectors, the coefficients weigh the features themselves.
Term svm_scores(Source& s, int64_t vectors, int64_t count) {
  s.ignore({"kernel_type", "kernel_params", "support_vectors"});
  const Term x = vectors > 0 ? kernel_values(s, vectors) : feature_rows(s);
  return times_rows(s.b, x, matrix_attribute(s, "coefficients", count)) + s.reals("rho").at(0);
}

void svm_regressor(Source& s) {
  const Term scores = svm_scores(s, s.small("n_supports", 0), 1);
  s.ignore({"post_transform"});  // As ONNX Runtime does.
  const Term sides = scores.number(0).below(scores).choose(scores.number(1), scores.number(-1));
  s.set(0, s.flag("one_class") ? sides : scores, Element::kFloat32);
}

// [rows, pairs]: for each two classes i < j in order, a margin that is positive for i. Each support vector has a
// coefficient against every class but its own.
Term pair_margins(Source& s, const std::vector<int32_t>& sizes, int64_t vectors) {
  Builder& b = s.b;
  const int64_t classes = std::ssize(sizes);
  const Term values = kernel_values(s, vectors);
  const Term coefficients = matrix_attribute(s, "coefficients", classes - 1);
  if ((*coefficients->shape)[1] != vectors) invalid("its coefficients do not fit its ", vectors, " support vectors");
  std::vector<Value*> parts;
  Integers firsts;
  Integers seconds;
  for (int64_t i = 0, start = 0; i < classes; start += sizes[i++]) {
    const auto own = [&](Value* x) { return b.slice(x, 1, start, start + sizes[i]); };
    parts.push_back(times_rows(b, own(values), own(coefficients)));
    for (int64_t j = i + 1; j < classes; ++j) {
      firsts.push_back(i * (classes - 1) + j - 1);
      seconds.push_back(j * (classes - 1) + i);
    }
  }
  Value* sums = b.concat(parts, 1);
  const auto picked = [&](const Integers& places) { return Term(b, b.gather(sums, b.integers(places), 1)); };
  return picked(firsts) + picked(seconds) + Term(b, float_list(b, s.reals("rho")));
}

// The class that wins the most pairs.
Value* elected_class(Builder& b, const Term& margins, int64_t classes) {
  const int64_t pairs = classes * (classes - 1) / 2;
  Integers places(2 * pairs);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      places[i * (classes - 1) + j - 1] = pair;
      places[j * (classes - 1) + i] = pairs + pair;
    }
  }
  const Term wins = margins.number(0).below(margins).to(Element::kFloat32);
  Value* votes =
      b.gather(b.concat({wins, wins * -1 + 1}, 1), b.reshape(b.integers(places), b.integers({classes, -1})), 1);
  return best_column(b, b.reduce(ReduceKind::Sum, votes, b.integers({2}), false));
}

void linear_svm_classifier(Source& s, const ClassLabels& labels) {
  Builder& b = s.b;
  const Term scores = svm_scores(s, 0, labels.count());
  Term classes(b, best_column(b, scores));
  const bool has_probabilities = !s.reals("prob_a").empty();
  s.ignore({"prob_b"});
  if (labels.count() == 2 && !has_probabilities) {
    const Term best = scores.reduce(ReduceKind::Max, b.integers({1}));
    const Term is_sure =
        std::ranges::min(s.reals("coefficients")) >= 0 ? best.number(0.5).at_most(best) : best.number(0).below(best);
    classes = classes.with(BinaryKind::Max, as_class(b, is_sure));
  }
  labels.set(classes);
  s.set(1, post_transformed(b, scores, labels.count(), post_transform_of(s)), Element::kFloat32);
}

void svm_classifier(Source& s) {
  Builder& b = s.b;
  const ClassLabels labels(s, "classlabels_ints");
  const std::vector<int32_t> sizes = s.smalls("vectors_per_class");
  const int64_t vectors = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
  if (vectors == 0) {
    linear_svm_classifier(s, labels);
    return;
  }
  const int64_t classes = labels.count();
  const int64_t pairs = classes * (classes - 1) / 2;
  if (std::ssize(sizes) != classes || std::ranges::min(sizes) < 0 || std::ssize(s.reals("rho")) != pairs)
    invalid("its vectors_per_class or its rho do not fit ", classes, " classes");
  const Term margins = pair_margins(s, sizes, vectors);
  labels.set(elected_class(b, margins, classes));
  const PostTransform transform = post_transform_of(s);
  const std::vector<float> slopes = s.reals("prob_a");
  const std::vector<float> offsets = s.reals("prob_b");
  if (slopes.empty()) {
    s.set(1,
          classes == 2 ? both_classes(b, margins, transform != PostTransform::kNone, transform)
                       : post_transformed(b, margins, pairs, transform),
          Element::kFloat32);
    return;
  }
  constexpr float kLeastChance = 1e-7F;  // LIBSVM's.
  const Term logits = (margins * Term(b, float_list(b, slopes)) + Term(b, float_list(b, offsets))) * -1;
  const Term chances = logits.apply(UnaryKind::Sigmoid).apply(UnaryKind::Clamp, kLeastChance, 1 - kLeastChance);
  const Term probabilities(b, b.add(format::CouplePairsT{{}, static_cast<int32_t>(classes)}, {chances}));
  s.set(1, post_transformed(b, probabilities, classes, transform), Element::kFloat32);
}

}  // namespace

Importers ml_linear_importers() {
  return {{"ai.onnx.ml.LinearClassifier", linear_classifier, kNoStringLabels},
          {"ai.onnx.ml.LinearRegressor", linear_regressor},
          {"ai.onnx.ml.SVMClassifier", svm_classifier, kNoStringLabels},
          {"ai.onnx.ml.SVMRegressor", svm_regressor}};
}

}  // namespace pith::converter
