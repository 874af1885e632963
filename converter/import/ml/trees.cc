// The three tree ensembles: what becomes of the trees' votes.
#include "converter/import/importers.h"
#include "converter/import/ml/forest.h"
#include "converter/import/ml/scores.h"

namespace pith::converter {
namespace {

Term tree_features(Source& s) {
  return feature_rows(s, s.input(0)->type == Element::kFloat64 ? Element::kFloat64 : Element::kFloat32);
}

// A target without a vote gets 0.
Term aggregated_votes(Builder& b, const Forest& forest, const Term& x, ReduceKind aggregate) {
  if (aggregate == ReduceKind::Mean)
    return add_forest(b, forest, x, ReduceKind::Sum) / static_cast<double>(forest.roots.size());
  const Term votes = add_forest(b, forest, x, aggregate);
  if (aggregate == ReduceKind::Sum) return votes;
  return votes.equals(x.number(aggregate == ReduceKind::Max ? -HUGE_VAL : HUGE_VAL)).choose(x.number(0), votes);
}

Term plus_base_values(Builder& b, const Term& scores, const std::vector<double>& base, int32_t targets) {
  if (base.empty()) return scores;
  if (std::ssize(base) != targets) invalid("it has ", base.size(), " base values for ", targets, " targets");
  return scores + Term(b, b.constant(Array::of<double>(Element::kFloat64, {targets}, base))).to(scores->type);
}

// [rows, targets]: whether any tree voted for the target.
Term has_votes(Builder& b, const Forest& forest, const Term& x) {
  return x.number(-HUGE_VAL).below(add_forest(b, forest, x, ReduceKind::Max));
}

bool are_all_voted(const Forest& forest) { return std::ranges::count(always_voted(forest), false) == 0; }

void tree_ensemble(Source& s) {
  constexpr ReduceKind kAggregates[] = {ReduceKind::Mean, ReduceKind::Sum, ReduceKind::Min, ReduceKind::Max};
  const int aggregate = s.small("aggregate_function", 1);
  const int transform = s.small("post_transform", 0);
  if (aggregate < 0 || aggregate >= std::ssize(kAggregates) || transform < 0 ||
      transform > static_cast<int>(PostTransform::kProbit))
    invalid("its aggregate_function or post_transform is out of range");
  const Forest forest = read_indexed_forest(s);
  const Term votes = aggregated_votes(s.b, forest, tree_features(s), kAggregates[aggregate]);
  s.set(post_transformed(s.b, votes, forest.targets, static_cast<PostTransform>(transform)));
}

void tree_regressor(Source& s) {
  const Forest forest = read_listed_forest(s, "target", s.small("n_targets"));
  const auto aggregate = s.choice<ReduceKind>("aggregate_function", {"SUM", "AVERAGE", "MAX", "MIN"});
  const Term x = tree_features(s);
  const std::vector<double> base = precise_reals(s, "base_values");
  Term scores = plus_base_values(s.b, aggregated_votes(s.b, forest, x, aggregate), base, forest.targets);
  // Of several targets, one without a vote gets no base value either.
  if (!base.empty() && forest.targets > 1 && !are_all_voted(forest))
    scores = has_votes(s.b, forest, x).choose(scores, x.number(0));
  s.set(0, post_transformed(s.b, scores.to(Element::kFloat32), forest.targets, post_transform_of(s)),
        Element::kFloat32);
}

// Of two classes, converters mostly write one score, as votes for the first: a probability if no weight is negative,
// and otherwise a margin. It speaks for the second class.
void classify_in_two(Source& s, const Forest& forest, const ClassLabels& labels) {
  Builder& b = s.b;
  bool is_probability = true;
  bool is_voted[2] = {};
  for (const std::vector<Forest::Vote>& leaf : forest.leaves) {
    for (const Forest::Vote& vote : leaf) {
      is_probability = is_probability && vote.weight >= 0;
      is_voted[vote.target] = true;
    }
  }
  const bool has_one_score = !is_voted[0] || !is_voted[1];
  const PostTransform transform = post_transform_of(s);
  const std::vector<double> base = precise_reals(s, "base_values");
  const Term x = tree_features(s);
  const Term votes = add_forest(b, forest, x, ReduceKind::Sum);
  if (base.size() > 1 && is_voted[1])
    unsupported("with two classes and two base values, ONNX Runtime drops the second class's votes and ONNX does not");
  const Term first = Term(b, b.slice(votes, 1, 0, 1)) + (base.empty() || !is_voted[0] ? 0 : base[0]);
  const Term second(b, b.slice(votes, 1, 1, 2));
  const Term pair = post_transformed(b, Term(b, b.concat({first, second}, 1)).to(Element::kFloat32), 2, transform);

  // In rows where the second class has votes of its own, they decide, and both scores are given.
  Term deciding = second;
  Term scores = pair;
  if (!always_voted(forest)[1]) {
    const Term alone = base.size() == 2
                           ? pair
                           : both_classes(b, first.to(Element::kFloat32), has_one_score && is_probability, transform);
    const Term has_second(b, is_voted[1] ? b.slice(has_votes(b, forest, x), 1, 1, 2) : nullptr);
    deciding = is_voted[1] ? has_second.choose(second, first) : first;
    scores = is_voted[1] ? has_second.choose(pair, alone) : alone;
  }
  Value* classes = as_class(b, x.number(has_one_score && is_probability ? 0.5 : 0).below(deciding));
  has_one_score ? labels.set(classes) : labels.set_numbers(classes);
  s.set(1, scores, Element::kFloat32);
}

void tree_classifier(Source& s) {
  Builder& b = s.b;
  const ClassLabels labels(s, "classlabels_int64s");
  const Forest forest = read_listed_forest(s, "class", static_cast<int32_t>(labels.count()));
  if (labels.count() == 2) {
    classify_in_two(s, forest, labels);
    return;
  }
  const Term x = tree_features(s);
  const std::vector<double> base = precise_reals(s, "base_values");
  const Term scores = plus_base_values(b, add_forest(b, forest, x, ReduceKind::Sum), base, forest.targets);
  // A class with neither a vote nor a base value cannot win.
  const bool all_compete =
      !base.empty() || are_all_voted(forest) ||
      std::ranges::all_of(precise_reals(s, "class_weights"), [](double weight) { return weight > 0; });
  labels.set(best_column(b, all_compete ? scores : has_votes(b, forest, x).choose(scores, x.number(-HUGE_VAL))));
  s.set(1, post_transformed(b, scores.to(Element::kFloat32), forest.targets, post_transform_of(s)), Element::kFloat32);
}

}  // namespace

Importers ml_tree_importers() {
  return {{"ai.onnx.ml.TreeEnsemble", tree_ensemble},
          {"ai.onnx.ml.TreeEnsembleClassifier", tree_classifier,
           "No strings: with such labels, only the scores can be an output. Two classes that both get votes take at "
           "most one base value."},
          {"ai.onnx.ml.TreeEnsembleRegressor", tree_regressor}};
}

}  // namespace pith::converter
