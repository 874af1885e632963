// Some normalizations take their means along an axis that only the channels-first tensor has: time after a 1-D
// convolution, or M in a group normalization's view of [N,C,...] as [N,G,M]. They would lie between two transposes.
// Here their values are made anew for the channels-last tensor. A group's mean is taken over the pixels first, and then
// over its channels, which each get a copy.
#include <numeric>
#include <unordered_map>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool follows_convolution(const Value* value, int depth = 0) {
  constexpr int kDeepest = 4;
  using enum format::Op;
  const Node* node = value != nullptr ? value->producer : nullptr;
  if (node == nullptr || depth == kDeepest) return false;
  if (node->op.type == Conv || node->op.type == ConvTranspose) return true;
  const bool keeps_layout =
      node->op.type == Unary || node->op.type == Binary || node->op.type == Pad || node->op.type == Concat;
  return keeps_layout &&
         std::ranges::any_of(node->inputs, [&](const Value* input) { return follows_convolution(input, depth + 1); });
}

Value* standardized(Builder& b, Value* x, const format::NormalizeT& how, const std::function<Value*(Value*)>& mean_of) {
  if (how.centered) x = b.binary(BinaryKind::Sub, x, mean_of(x));
  Value* variance = mean_of(b.binary(BinaryKind::Mul, x, x));
  Value* deviation = b.unary(UnaryKind::Sqrt, b.binary(BinaryKind::Add, variance, b.scalar(how.epsilon)));
  return b.binary(BinaryKind::Mul, x, b.unary(UnaryKind::Reciprocal, deviation));
}

Value* normalized_over_time(Builder& b, const Node& node) {
  const Permutation swap = {0, 2, 1};
  const Node* transpose = node.inputs.size() == 1 ? made_by(node.inputs[0], format::Op::Transpose) : nullptr;
  if (transpose == nullptr || transpose->op.AsTranspose()->permutation != swap ||
      !follows_convolution(transpose->inputs[0]))
    return nullptr;
  const auto mean_of = [&](Value* x) { return b.reduce(format::ReduceKind::Mean, x, b.integers({1})); };
  return b.transpose(standardized(b, transpose->inputs[0], *node.op.AsNormalize(), mean_of), swap);
}

constexpr int kMostGroupSteps = 16;  // Twice what InstanceNormalization is imported as.

// The view [N,G,M] of a channels-first copy that a value is computed from, by way of its first operands.
const Node* view_of_groups(const Value* value) {
  for (int step = 0; step < kMostGroupSteps && value != nullptr && value->producer != nullptr; ++step) {
    const Node* node = value->producer;
    value = node->input(0);
    if (node->op.type != format::Op::Reshape) continue;
    const Node* transpose = made_by(value, format::Op::Transpose);
    if (transpose == nullptr || value->rank() < 3 || node->output()->rank() != 3) return nullptr;
    const Shape& planes = *value->shape;
    const Shape& groups = *node->output()->shape;
    const bool fits = transpose->op.AsTranspose()->permutation == inverse(to_channels_last(planes.rank)) &&
                      groups[0] == planes[0] && planes[1] > 0 && groups[1] > 0 && planes[1] % groups[1] == 0;
    return fits ? node : nullptr;
  }
  return nullptr;
}

class GroupRewriter {
 public:
  GroupRewriter(Builder& b, const Node& view)
      : b_(b),
        groups_((*view.output()->shape)[1]),
        channels_((*view.inputs[0]->shape)[1]),
        rank_(view.inputs[0]->rank()),
        made_({{view.output(), view.inputs[0]->producer->inputs[0]}}) {}

  // Null if it takes any other op or operand.
  Value* channels_last(Value* value, int depth = 0) {
    if (depth > kMostGroupSteps || value->type != Element::kFloat32 || value->rank() < 0 || value->rank() > 3)
      return nullptr;
    if (made_.contains(value)) return made_[value];
    Value* made = value->constant ? for_each_channel(value) : computed(value, depth);
    return made_[value] = made;
  }

 private:
  Value* for_each_channel(Value* constant) {
    const auto values = constant->constant->as<float>();
    if (!values.empty() && std::ranges::count(values, values[0]) == std::ssize(values)) return b_.scalar(values[0]);
    if (constant->rank() < 2 || (*constant->shape)[constant->rank() - 2] != groups_ || std::ssize(values) != groups_)
      return nullptr;
    return spread(b_.reshape(constant, b_.integers({1, groups_, 1})));
  }

  Value* computed(const Value* value, int depth) {
    const Node* node = value->producer;
    if (node == nullptr) return nullptr;
    if (const Reduced mean = reduced_by(value, format::ReduceKind::Mean); mean.axis == -1) {
      Value* x = channels_last(mean.value, depth + 1);
      return x != nullptr && x->rank() == rank_ ? group_mean(x) : nullptr;
    }
    const format::NormalizeT* how = node->op.AsNormalize();
    if (how == nullptr && node->op.type != format::Op::Unary && node->op.type != format::Op::Binary) return nullptr;
    std::vector<Value*> inputs = node->inputs;
    for (Value*& input : inputs) {
      if (input == nullptr) continue;
      input = channels_last(input, depth + 1);
      if (input == nullptr) return nullptr;
    }
    b_.set_origin(*node);
    if (how == nullptr) return b_.add(node->op, inputs, 1)[0];
    if (inputs[0]->rank() != rank_) return nullptr;
    Value* y = standardized(b_, inputs[0], *how, [&](Value* x) { return group_mean(x); });
    if (node->input(1) != nullptr) y = b_.binary(BinaryKind::Mul, y, inputs[1]);
    return node->input(2) != nullptr ? b_.binary(BinaryKind::Add, y, inputs[2]) : y;
  }

  Value* group_mean(Value* x) {
    Integers axes(groups_ == 1 ? rank_ - 1 : rank_ - 2);
    std::iota(axes.begin(), axes.end(), 1);
    Value* means = b_.reduce(format::ReduceKind::Mean, x, b_.integers(axes));
    if (groups_ == 1 || groups_ == channels_) return means;
    means = b_.add(format::ReshapeT{}, {means, b_.integers({0, groups_, channels_ / groups_})});
    return spread(b_.reduce(format::ReduceKind::Mean, means, b_.integers({2})));
  }

  // From [N,G,1] to [N,1,...,C].
  Value* spread(Value* x) {
    Integers sizes(rank_, 1);
    sizes[0] = 0;
    sizes.back() = channels_;
    return b_.add(format::ReshapeT{}, {b_.expand(x, b_.integers({channels_ / groups_})), b_.integers(sizes)});
  }

  Builder& b_;
  Dim groups_;
  Dim channels_;
  int rank_;
  std::unordered_map<const Value*, Value*> made_;
};

Value* normalized_in_groups(Builder& b, const Node& back) {
  const Node* view = back.inputs[0]->rank() == 3 ? view_of_groups(back.inputs[0]) : nullptr;
  if (view == nullptr || back.output()->shape != view->inputs[0]->shape ||
      back.inputs[0]->shape != view->output()->shape)
    return nullptr;
  Value* result = GroupRewriter(b, *view).channels_last(back.inputs[0]);
  if (result == nullptr || result->shape != view->inputs[0]->producer->inputs[0]->shape) return nullptr;
  return b.transpose(result, inverse(to_channels_last(result->rank())));
}

}  // namespace

void normalize_channels_last(Graph& graph) {
  bool changed = false;
  rewrite(graph, [&](Builder& b, Node& node) {
    Value* result = node.op.type == format::Op::Normalize ? normalized_over_time(b, node)
                    : node.op.type == format::Op::Reshape ? normalized_in_groups(b, node)
                                                          : nullptr;
    if (result != nullptr) b.replace(node.output(), result);
    changed = changed || result != nullptr;
  });
  if (changed) sink_transposes(graph);
}

}  // namespace pith::converter
