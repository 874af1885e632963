// The part of Execution that finds out which tensors can do without memory of their own: inputs and outputs in the
// app's buffers, and a cache that is appended to where it lies.
#include "runtime/execute/execution.h"
#include "runtime/load/graph.h"
#include "runtime/ops/cache.h"

namespace pith::runtime {
namespace {

bool is_if(const Node& node) { return node.source->op_type() == format::Op::If; }

// The node's inputs that a branch takes.
std::span<const int32_t> inputs_of_branch(const Node& node, size_t branch) {
  return node.inputs.subspan(branch == 0 ? 1 : 1 + node.bodies[0].input_count, node.bodies[branch].input_count);
}

// How often a root's memory is read, as an output or by an operand that lacks the flag.
int64_t count_readers(const Program& program, int root, uint32_t harmless = 0) {
  const auto root_of = [&](int32_t value) { return value >= 0 ? program.values[value].root : -1; };
  int64_t count = std::ranges::count(program.outputs, root, root_of);
  for (const Node& node : program.nodes) {
    for (size_t i = node.op->has(kView | kReadsOnlyShape) ? 1 : 0; i < node.inputs.size(); ++i) {
      if (root_of(node.inputs[i]) == root && (node.op->operand(i) & harmless) == 0) ++count;
    }
  }
  return count;
}

}  // namespace

void Execution::find_slack_needs() {
  for (size_t index = 0; index < steps_.size(); ++index) {
    const Node& node = program_->nodes[index];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      bool needs = !node.op->has(kView | kReadsOnlyShape) && (node.op->operand(i) & kNeedsNoSlack) == 0;
      if (is_if(node) && i > 0) {
        size_t input = i - 1;
        const Execution* body = steps_[index].call.bodies;
        if (const auto count = static_cast<size_t>(node.bodies[0].input_count); input >= count) input -= count, ++body;
        needs = input < body->slots_.size() && body->input_needs_slack(input);
      }
      if (node.inputs[i] >= 0) slots_[program_->values[node.inputs[i]].root].needs_slack |= needs;
    }
  }
}

// A view keeps a cache's spare room if it changes only the axes before that. Any other needs the cache dense.
void Execution::take_view(int index) {
  const Tensor& source = steps_[index].call.input(0);
  Tensor& view = steps_[index].call.output();
  const int root = program_->values[program_->nodes[index].first_output].root;
  view.data = source.data;
  view.room = program_->values[root].location == Location::kOwn ? source.room : 0;
  view.room_axis = source.room_axis + view.rank() - source.rank();
  if (view.room == 0 || (view.room_axis >= 0 && view.shape.slice(view.room_axis, view.rank()) ==
                                                    source.shape.slice(source.room_axis, source.rank())))
    return;
  show_densely(slots_[root].tensor);
  for (size_t value = 0; value < slots_.size(); ++value) {
    if (program_->values[value].root == root) slots_[value].tensor.room = 0;
  }
}

void Execution::direct_output(size_t index, std::span<std::byte> memory) {
  const int root = program_->values[program_->outputs[index]].root;
  Slot& slot = slots_[root];
  if (slot.target.data() == memory.data() && slot.target.size() == memory.size()) return;
  if (program_->values[root].location != Location::kOwn || program_->values[root].follows_shapes) return;
  const int maker = source_of(*program_, root).layer;
  if (program_->nodes[maker].op->has(kSizesItself)) return;
  slot.target = memory;
  steps_[maker].has_new_target = true;
}

// With an `owner`, it also gives that to the op that appends.
Execution::Growth Execution::trace_growth(int past, int present, Tensor* const* owner) {
  if (program_->values[present].location != Location::kOwn) return {};
  const int maker = source_of(*program_, present).layer;
  const Node& node = program_->nodes[maker];
  Growth growth;
  growth.is_in_place = count_readers(*program_, present, kMayHaveRoom) == 1;
  int64_t appends = 0;
  if (node.op->growing_axis != nullptr && node.inputs[0] == past) {
    appends = 1;
    growth.axis = node.op->growing_axis(steps_[maker].call);
    if (owner != nullptr) slots_[present].tensor.owner = *owner, slots_[present].tensor.room = 0;
  }
  for (size_t branch = 0; is_if(node) && branch < 2; ++branch) {
    const std::span<const int32_t> inputs = inputs_of_branch(node, branch);
    const auto place = std::ranges::find(inputs, past);
    if (place == inputs.end()) continue;
    const Growth inner = steps_[maker].call.bodies[branch].trace_growth(
        static_cast<int>(place - inputs.begin()), node.bodies[branch].outputs[present - node.first_output], owner);
    if (!inner.exists) continue;
    if (appends++ > 0 && inner.axis != growth.axis) return {};
    growth.axis = inner.axis;
    growth.is_in_place = growth.is_in_place && inner.is_in_place;
  }
  growth.exists = appends > 0;
  growth.is_in_place = growth.is_in_place && growth.exists && count_readers(*program_, past) == appends;
  return growth;
}

Execution::Growth Execution::share_memory(size_t output, size_t input) {
  const Growth growth = trace_growth(static_cast<int>(input), program_->outputs[output], nullptr);
  if (!growth.is_in_place) return growth;
  Tensor* const owner = &slots_[input].tensor;
  trace_growth(static_cast<int>(input), program_->outputs[output], &owner);
  forget_plans();
  return growth;
}

void Execution::stop_sharing(size_t output, size_t input) {
  Tensor* const none = nullptr;
  trace_growth(static_cast<int>(input), program_->outputs[output], &none);
  forget_plans();
}

}  // namespace pith::runtime
