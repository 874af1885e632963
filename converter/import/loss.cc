// The two loss functions, which language models keep for scoring text.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

void likelihood_loss(Source& s, Value* log_probabilities) {
  Builder& b = s.b;
  const Term targets(b, s.indices(1));
  const Term ignored =
      s.has("ignore_index") ? targets.equals(b.integer(s.integer("ignore_index"))) : targets.below(targets);
  const Term classes = ignored.choose(b.integer(0), targets);
  const Term chosen(
      b, b.squeeze(b.gather(log_probabilities, b.unsqueeze(classes, {1}), 1, format::Indexing::Elements), {1}));
  const Term zero = chosen.number(0);
  const Term weights =
      ignored.choose(zero, s.optional(2) != nullptr ? b.gather(s.input(2), classes) : chosen.number(1));
  const Term losses = ignored.choose(zero, chosen * weights * -1);
  const size_t reduction = s.choice("reduction", {"mean", "sum", "none"});
  const Term total = losses.reduce(ReduceKind::Sum, nullptr, false);
  s.set(reduction == 2 ? losses : reduction == 1 ? total : total / weights.reduce(ReduceKind::Sum, nullptr, false));
}

void cross_entropy_loss(Source& s) {
  Value* log_probabilities = s.b.add(format::SoftmaxT{{}, 1, true}, {s.input(0)});
  likelihood_loss(s, log_probabilities);
  s.set(1, log_probabilities);
}

}  // namespace

Importers loss_importers() {
  return {{"NegativeLogLikelihoodLoss", [](Source& s) { likelihood_loss(s, s.input(0)); }},
          {"SoftmaxCrossEntropyLoss", cross_entropy_loss}};
}

}  // namespace pith::converter
