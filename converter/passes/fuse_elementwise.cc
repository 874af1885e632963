// A run grows backward from its last node. It takes in a node whose readers are all in the run already, so nothing is
// computed twice, and only if the node's result is as large as the run's, so nothing is computed more often than
// before.
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"
#include "runtime/ops/elementwise.h"

namespace pith::converter {
namespace {

// The inputs of a run all stay in memory until it ends, where a long sum would have needed two at a time.
constexpr int kMostLargeInputs = 4;

// Empty unless they are constant and have no gaps.
std::vector<int64_t> neighbouring_axes(const Node& reduce) {
  const Value* list = reduce.input(1);
  const int rank = reduce.inputs[0]->rank();
  if (list == nullptr || !list->constant || rank < 0) return {};
  std::vector<int64_t> axes;
  for (const int64_t axis : list->constant->as<int64_t>()) axes.push_back(axis < 0 ? axis + rank : axis);
  std::ranges::sort(axes);
  return !axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes) ? axes : std::vector<int64_t>();
}

void fuse_squares(Builder& b, Node& node) {
  const format::ReduceT* how = node.op.AsReduce();
  if (how == nullptr || how->kind > format::ReduceKind::Mean || how->squares ||
      node.output()->type != Element::kFloat32)
    return;
  const Node* square = made_by(node.inputs[0], BinaryKind::Mul);
  if (square == nullptr || square->inputs[0] != square->inputs[1] || node.inputs[0]->readers != 1) return;
  std::vector<Value*> inputs = {square->inputs[0], node.input(1)};
  bool is_exact = node.is_exact || square->is_exact;
  if (const Node* difference = made_by(inputs[0], BinaryKind::Sub)) {
    const Node* centre = made_by(difference->inputs[1], format::Op::Reduce);
    const bool is_own_mean = centre != nullptr && centre->inputs[0] == difference->inputs[0] &&
                             centre->op.AsReduce()->keep_dims && neighbouring_axes(node) == neighbouring_axes(*centre);
    const bool is_one_for_each_sum = how->keep_dims && node.output()->shape &&
                                     difference->inputs[1]->shape == node.output()->shape &&
                                     difference->inputs[0]->shape == difference->output()->shape;
    if (!neighbouring_axes(node).empty() && (is_own_mean || is_one_for_each_sum)) {
      inputs = {difference->inputs[0], node.input(1), difference->inputs[1]};
      is_exact |= difference->is_exact;
    }
  }
  Value* fused = b.add(format::ReduceT{{}, how->kind, how->keep_dims, true}, inputs);
  if (fused->producer != nullptr) fused->producer->is_exact = is_exact;
  b.replace(node.output(), fused);
}

// The bool that an int32 stands for, if it does.
Value* as_condition(Builder& b, Value* value) {
  if (const Node* cast = made_by(value, format::Op::Cast))
    return cast->inputs[0]->type == Element::kBool ? cast->inputs[0] : nullptr;
  const bool is_flags = value->constant &&
                        std::ranges::all_of(value->constant->as<int32_t>(), [](int32_t x) { return x == 0 || x == 1; });
  return is_flags ? b.cast(value, Element::kBool) : nullptr;
}

// The importers spell logic as int32 arithmetic between casts.
void fuse_logic(Builder& b, Node& node) {
  if (node.op.type != format::Op::Cast || node.output()->type != Element::kBool) return;
  const Node* logic = made_by(node.inputs[0], format::Op::Binary);
  if (logic == nullptr || logic->output()->type != Element::kInt32) return;
  const BinaryKind kind = logic->op.AsBinary()->kind;
  if (kind < BinaryKind::And || kind > BinaryKind::Xor) return;
  Value* left = as_condition(b, logic->inputs[0]);
  Value* right = left != nullptr ? as_condition(b, logic->inputs[1]) : nullptr;
  if (right != nullptr) b.replace(node.output(), b.binary(kind, left, right));
}

bool can_be_step(const Node& node) {
  const auto is_float = [](const Value* value) { return value->type == Element::kFloat32; };
  switch (node.op.type) {
    case format::Op::Unary:
    case format::Op::Select: return is_float(node.output());
    case format::Op::Binary: return is_float(node.inputs[0]);
    case format::Op::Cast: return node.inputs[0]->type == Element::kBool && is_float(node.output());
    default: return false;
  }
}

// Whether `part` may have fewer elements than `whole`, to which it broadcasts. A free size is taken to be more than 1.
bool may_be_smaller(const Value* part, const Value* whole) {
  if (!part->shape || !whole->shape) return part->shape.has_value() || whole->shape.has_value();
  for (int back = 1; back <= whole->rank(); ++back) {
    const Dim size = back <= part->rank() ? (*part->shape)[part->rank() - back] : 1;
    if (size == 1 && (*whole->shape)[whole->rank() - back] != 1) return true;
  }
  return false;
}

struct Run {
  std::vector<Node*> members;  // The last one first.
  std::vector<Value*> inputs;
};

class RunFinder {
 public:
  explicit RunFinder(const Graph& graph) : graph_(graph) {
    for (const Node* node : graph.nodes) {
      positions_.emplace(node, positions_.size());
      const bool follows =
          node->op.type == format::Op::Shape ||
          (node->op.type != format::Op::Random && std::ranges::all_of(node->inputs, [&](const Value* input) {
             return input == nullptr || input->constant || follow_shapes_.contains(input->producer);
           }));
      if (follows) follow_shapes_.insert(node);
    }
  }

  // By their last nodes.
  std::unordered_map<const Node*, Run> find() {
    std::unordered_map<const Node*, Run> runs;
    std::unordered_set<const Node*> taken;
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      Node* last = graph_.nodes[i];
      if (taken.contains(last) || !can_be_step(*last) || last->output()->type != Element::kFloat32) continue;
      Run run = grow(last);
      taken.insert(run.members.begin(), run.members.end());
      if (run.members.size() > 1) runs.emplace(last, std::move(run));
    }
    return runs;
  }

 private:
  // Candidates come latest first, so that each one's readers have all been seen.
  Run grow(Node* last) {
    Run run;
    std::map<size_t, Node*, std::greater<>> candidates = {{positions_.at(last), last}};
    std::unordered_map<const Value*, int> reads;
    while (!candidates.empty() && run.members.size() < runtime::kMostRunSteps) {
      Node* node = candidates.extract(candidates.begin()).mapped();
      if (node != last && (reads[node->output()] != node->output()->readers || !belongs(*node, *last))) continue;
      std::vector<Value*> inputs = run.inputs;
      std::erase(inputs, node->output());
      for (Value* input : node->inputs) {
        if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
      }
      const auto is_large = [&](const Value* input) {
        return !input->constant && !may_be_smaller(input, last->output());
      };
      if (inputs.size() > runtime::kMostRunInputs || std::ranges::count_if(inputs, is_large) > kMostLargeInputs)
        continue;
      run.inputs = std::move(inputs);
      run.members.push_back(node);
      for (const Value* input : node->inputs) {
        ++reads[input];
        if (input->producer != nullptr) candidates.emplace(positions_.at(input->producer), input->producer);
      }
    }
    return run;
  }

  // What follows from shapes alone is computed once for each shape, not in every run.
  [[nodiscard]] bool belongs(const Node& node, const Node& last) const {
    return can_be_step(node) && !may_be_smaller(node.output(), last.output()) &&
           follow_shapes_.contains(&node) == follow_shapes_.contains(&last);
  }

  const Graph& graph_;
  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_set<const Node*> follow_shapes_;
};

Value* add_run(Builder& b, const Run& run) {
  std::vector<Value*> values = run.inputs;
  // A chain passes its lines to the first input, so that is a large one that nothing else reads.
  const auto passed = std::ranges::find_if(values, [&](const Value* input) {
    return input->producer != nullptr && input->readers == 1 && !may_be_smaller(input, run.members[0]->output());
  });
  if (passed != values.end()) std::iter_swap(values.begin(), passed);
  std::vector<Value*> inputs = values;
  for (Value*& input : inputs) {
    if (input->replacement != nullptr) input = input->replacement;
  }
  format::ElementwiseT op;
  bool is_exact = false;
  for (size_t i = run.members.size(); i-- > 0;) {
    const Node& member = *run.members[i];
    format::StepT& step = *op.steps.emplace_back(std::make_unique<format::StepT>());
    for (const Value* operand : member.inputs) {
      const auto is_it = [&](const Value* value) { return value == operand || value->replacement == operand; };
      step.operands.push_back(static_cast<uint8_t>(std::ranges::find_if(values, is_it) - values.begin()));
    }
    if (member.op.AsUnary() != nullptr) step.function = std::make_unique<format::UnaryT>(*member.op.AsUnary());
    if (member.op.AsBinary() != nullptr) step.kind = member.op.AsBinary()->kind;
    values.push_back(member.output());
    is_exact |= member.is_exact;
  }
  Value* result = b.add(std::move(op), std::move(inputs));
  if (result->producer != nullptr) result->producer->is_exact = is_exact;
  return result;
}

}  // namespace

void fuse_elementwise(Graph& graph) {
  for (const Node* node : graph.nodes) {
    for (const auto& body : node->bodies) fuse_elementwise(*body);
  }
  if (graph.ops[static_cast<size_t>(format::Op::Reduce)]) rewrite(graph, fuse_squares);
  if (graph.ops[static_cast<size_t>(format::Op::Cast)]) rewrite(graph, fuse_logic);
  if (!graph.is_tidy) remove_dead_code(graph);
  const std::unordered_map<const Node*, Run> runs = RunFinder(graph).find();
  if (runs.empty()) return;
  rewrite(graph, [&](Builder& b, Node& node) {
    if (const auto run = runs.find(&node); run != runs.end()) b.replace(node.output(), add_run(b, run->second));
  });
}

}  // namespace pith::converter
