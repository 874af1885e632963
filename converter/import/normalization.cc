// Normalizations and the softmax family.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

struct Moments {
  Term mean;
  Term centered;
  Term variance;
};

Moments moments(Term x, Value* axes) {
  const Term mean = x.reduce(ReduceKind::Mean, axes);
  const Term centered = x - mean;
  return {mean, centered, (centered * centered).reduce(ReduceKind::Mean, axes)};
}

void layer_normalization(Source& s) {
  s.ignore({"stash_type"});
  const Term x = term(s, 0);
  const int axis = s.small("axis", -1);
  const float epsilon = s.real("epsilon", 1e-5F);
  const Term scaled = standardize(s.b, x, axis, epsilon, true) * term(s, 1);
  s.set(s.optional(2) != nullptr ? scaled + term(s, 2) : scaled);
  if (!s.wants(1) && !s.wants(2)) return;
  const Moments statistics = moments(x, axes_from(s.b, x, axis));
  s.set(1, statistics.mean.to(Element::kFloat32), Element::kFloat32);
  s.set(2, (statistics.variance + epsilon).apply(UnaryKind::Sqrt).apply(UnaryKind::Reciprocal).to(Element::kFloat32),
        Element::kFloat32);
}

void rms_normalization(Source& s) {
  s.ignore({"stash_type"});
  const Term unit = standardize(s.b, s.input(0), s.small("axis", -1), s.real("epsilon", 1e-5F), false);
  s.set(0, unit.to(s.input(1)->type) * term(s, 1), s.operand(1).type);
}

void batch_normalization(Source& s) {
  const Term x = term(s, 0);
  const double momentum = s.real("momentum", 0.9F);
  const bool per_channel = s.flag("spatial", true) || s.input(1)->rank() == 1;
  const auto parameter = [&](size_t i) {
    const Term values = term(s, i).to(x->type);
    return per_channel ? along_channels(s.b, values, x) : values;
  };
  Term mean = parameter(3);
  Term variance = parameter(4);
  // Before opset 14, a node trains if it has the further outputs.
  const bool has_statistics = s.output_count() > 1 && !s.node().outputs[1].empty();
  const bool is_test = s.opset < 7 && s.flag("is_test");
  if (s.flag("training_mode") || (s.opset < 14 && has_statistics && !is_test)) {
    if (!per_channel) unsupported("it is in training mode: export the model in evaluation mode");
    Value* first = s.b.integers({0});
    const Moments batch = moments(x, s.b.concat({first, axes_from(s.b, x, 2)}));
    const auto running = [&](size_t i, Term current) {
      const Term kept = term(s, i) * momentum;
      s.set(i - 2, kept + Term(s.b, s.b.reshape(current, s.b.integers({-1}))).to(kept->type) * (1 - momentum),
            s.operand(i).type);
    };
    running(3, mean = batch.mean);
    running(4, variance = batch.variance);
  }
  const Term deviation = (variance + s.real("epsilon", 1e-5F)).apply(UnaryKind::Sqrt);
  const Term scale = parameter(1) / deviation;
  const Term shift = mean * scale;
  const Term offset = parameter(2) - shift;
  s.set(x * scale + offset);
}

void instance_normalization(Source& s) {
  const Term x = term(s, 0);
  const Moments statistics = moments(x, axes_from(s.b, x, 2));
  const Term deviation = (statistics.variance + s.real("epsilon", 1e-5F)).apply(UnaryKind::Sqrt);
  const Term scaled = statistics.centered * (along_channels(s.b, s.input(1), x) / deviation);
  s.set(scaled + along_channels(s.b, s.input(2), x));
}

void group_normalization(Source& s) {
  s.ignore({"stash_type"});
  const Term x = term(s, 0);
  const int count = s.small("num_groups");
  if (count < 1) invalid("cannot have ", count, " groups");
  Value* groups =
      s.b.reshape(x, s.b.concat({s.b.size_of(x, 0), s.b.integers({count}), count_of_axes(s.b, x, 1) / count}));
  const auto affine = [&](Term values) {
    const Term scaled = values * along_channels(s.b, s.input(1), values);
    return scaled + along_channels(s.b, s.input(2), values);
  };
  // Before opset 21 there is a scale for each group, not for each channel.
  Term unit = standardize(s.b, groups, -1, s.real("epsilon", 1e-5F), true);
  if (s.opset < 21) unit = affine(unit);
  const Term result(s.b, s.b.reshape(unit, s.b.shape_of(x)));
  s.set(s.opset < 21 ? result : affine(result));
}

void mean_variance_normalization(Source& s) {
  const bool is_old = s.opset < 9;
  Integers axes = is_old && s.flag("across_channels") ? Integers{0, 1, 2, 3} : Integers{0, 2, 3};
  if (s.has("axes")) axes = s.integers("axes");
  const Moments statistics = moments(term(s, 0), s.b.integers(axes));
  const Term deviation = statistics.variance.apply(UnaryKind::Sqrt) + s.real("epsilon", 1e-9F);
  s.set(is_old && !s.flag("normalize_variance", true) ? statistics.centered : statistics.centered / deviation);
}

void lp_normalization(Source& s) {
  const Term x = term(s, 0);
  Value* axes = s.b.integers({s.integer("axis", -1)});
  const int64_t p = s.integer("p", 2);
  if (p != 1 && p != 2) invalid("p must be 1 or 2");
  const Term norm = p == 1 ? x.apply(UnaryKind::Abs).reduce(ReduceKind::Sum, axes)
                           : (x * x).reduce(ReduceKind::Sum, axes).apply(UnaryKind::Sqrt);
  const Term is_zero = norm.equals(norm.number(0));
  s.set(x / is_zero.choose(norm.number(1), norm));
}

Value* hardmax(Builder& b, Value* x, int axis) {
  Value* winner = b.add(format::ArgExtremeT{{}, axis, true, false}, {x});
  Value* ones = b.expand(b.scalar(1, x->type), b.shape_of(winner));
  Value* zeros = b.expand(b.scalar(0, x->type), b.shape_of(x));
  return b.add(format::ScatterT{{}, format::Indexing::Elements, axis}, {zeros, winner, ones});
}

// Before opset 13, all the axes from `axis` on count as one.
template <Value* (*kFunction)(Builder&, Value*, int)>
void over_axis(Source& s) {
  Value* x = s.input(0);
  const int axis = s.small("axis", s.opset < 13 ? 1 : -1);
  if (s.opset >= 13 || axis == -1 || (x->shape && resolve_axis(axis, x->rank()) == x->rank() - 1)) {
    s.set(kFunction(s.b, x, axis));
    return;
  }
  Value* rows = kFunction(s.b, s.b.flatten(x, axis), 1);
  s.set(s.b.reshape(rows, s.b.shape_of(x)));
}

template <bool kLogarithm>
Value* softmax_of(Builder& b, Value* x, int axis) {
  return b.add(format::SoftmaxT{{}, axis, kLogarithm}, {x});
}

}  // namespace

Term standardize(Builder& b, Value* x, int axis, float epsilon, bool centered) {
  const Term values(b, x);
  if (x->type == Element::kFloat64) {
    Value* axes = axes_from(b, x, axis);
    const Term spread = centered ? moments(values, axes).centered : values;
    return spread / ((spread * spread).reduce(ReduceKind::Mean, axes) + epsilon).apply(UnaryKind::Sqrt);
  }
  if (x->shape) axis = resolve_axis(axis, x->rank()) - x->rank();
  Value* rows = b.add(format::NormalizeT{{}, epsilon, centered}, {axis == -1 ? x : b.flatten(x, axis)});
  return {b, axis == -1 ? rows : b.reshape(rows, b.shape_of(x))};
}

Importers normalization_importers() {
  return {
      {"BatchNormalization", batch_normalization, "No saved mean or variance among its outputs."},
      {"GroupNormalization", group_normalization},
      {"Hardmax", over_axis<hardmax>},
      {"InstanceNormalization", instance_normalization},
      {"LayerNormalization", layer_normalization},
      {"LogSoftmax", over_axis<softmax_of<true>>},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization},
      {"Softmax", over_axis<softmax_of<false>>},
  };
}

}  // namespace pith::converter
