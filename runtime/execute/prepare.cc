// The half of Execution that finds a stage's shapes and lays out its memory.
//
// A clock ticks whenever a value changes its shape, or its elements if those follow from shapes. A stage that was
// prepared before visits only the nodes with an input that changed since then. In a decoder's step those are the few
// that touch the cache. The arena's plan stays too, as long as every tensor still fits the extent that it has.
#include "runtime/execute/execution.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {

Status Execution::estimate(Estimate& needed) {
  needed.is_complete = stages_.empty() || (stages_.size() == 1 && !program_->stages[0].data_dependent);
  return stages_.empty() || program_->stages[0].data_dependent ? Status::kOk
                                                               : prepare_stage(program_->stages[0], 0, &needed);
}

Status Execution::prepare_stage(const Stage& stage, uint64_t since, Estimate* needed) {
  // A rehearsal makes sure that the arena has room for these shapes' own plan, as a later run may fall back on that.
  bool keeps_plan = since != 0 && environment_->rehearsal == Rehearsal::kNone;
  const auto has_changed = [&](int32_t value) { return value >= 0 && slots_[value].changed_at > since; };
  Status status = Status::kOk;
  for (int i = stage.begin; i < stage.end && status == Status::kOk; ++i) {
    if (since != 0 && std::ranges::none_of(program_->nodes[i].inputs, has_changed)) continue;
    status = blame(program_->nodes[i], prepare_node(i, needed), environment_->error);
    keeps_plan = keeps_plan && status == Status::kOk && fits_plan(i);
  }
  if (status == Status::kOk && !keeps_plan) status = plan_arena(stage, needed);
  // A failed allocation takes the arena away from every stage.
  if (status == Status::kOutOfMemory) std::ranges::fill(stages_, StageState{});
  return status;
}

bool Execution::fits_plan(int index) const {
  const Node& node = program_->nodes[index];
  const Step& step = steps_[index];
  if (node.follows_shapes) return true;
  // Chains are chosen by their sizes.
  if (node.op->bands != nullptr || step.call.scratch_bytes > step.scratch.bytes) return false;
  if (step.donor != nullptr && step.donor != overwritable_input(index)) return false;
  for (int value = node.first_output; value < node.first_output + node.output_count; ++value) {
    if (program_->values[value].location == Location::kArena &&
        slots_[value].tensor.bytes() > slots_[value].extent.bytes)
      return false;
  }
  return true;
}

Status Execution::plan_arena(const Stage& stage, Estimate* needed) {
  constexpr int64_t kLargestArena = int64_t{1} << 48;
  const FloatMode float_mode(Denormals::kKeep);  // As when loading.
  ArenaPlanner planner(planner_room_);
  stages_[&stage - program_->stages.data()].bound_to = nullptr;
  for (int i = stage.begin; i < stage.end && planner.peak() < kLargestArena; ++i) {
    if (program_->nodes[i].follows_shapes) continue;
    const int first = i;
    int64_t scratch_bytes = steps_[i].call.scratch_bytes;
    if (program_->nodes[i].op->bands != nullptr) {
      Chain chain = chain_of(first, stage.end);
      for (const int length = chain.shorten(); i + 1 < first + length; ++i) steps_[i].chain_length = 0;
      if (i > first) scratch_bytes = chain.scratch_bytes();
    }
    steps_[i].chain_length = i + 1 - first;
    place_in_arena(first, i, scratch_bytes, planner);
  }
  if (needed == nullptr) return arena_.reserve(*environment_->allocator, planner.peak(), environment_->error);
  arena_.release();
  needed->bytes += Buffer::cost_of(planner.peak());
  return Status::kOk;
}

// To those of a node's outputs that are not in the arena.
Status Execution::give_memory(int index, Estimate* needed) {
  const Node& node = program_->nodes[index];
  for (int value = node.first_output; value < node.first_output + node.output_count; ++value) {
    Slot& slot = slots_[value];
    if (program_->values[value].location != Location::kOwn) continue;
    if (needed != nullptr && !node.follows_shapes) {
      needed->bytes += Buffer::cost_of(slot.tensor.bytes());
    } else if (slot.tensor.owner != nullptr) {
      slot.tensor.data = slot.tensor.owner->data;
    } else if (!slot.target.empty() &&
               slot.tensor.bytes() + (slot.needs_slack ? kSlack : 0) <= std::ssize(slot.target)) {
      slot.tensor.data = slot.target.data();
    } else {
      PITH_TRY(environment_->own(slot.tensor));
    }
  }
  steps_[index].has_new_target = false;
  return Status::kOk;
}

Status Execution::prepare_node(int index, Estimate* needed) {
  const Node& node = program_->nodes[index];
  Step& step = steps_[index];
  Call& call = step.call;
  if (!node.op->has(kSizesItself)) {
    PITH_TRY(infer_node(*node.op, call));
    for (Slot& slot : slots_.subspan(node.first_output, node.output_count)) publish(slot, node.follows_shapes);
    PITH_TRY(give_memory(index, needed));
  }
  step.has_work = has_work(*node.op, call);
  call.scratch_bytes = 0;
  if (step.has_work && node.op->prepare != nullptr) PITH_TRY(node.op->prepare(call));
  if (!node.follows_shapes) return Status::kOk;

  PITH_TRY(arena_.reserve(*call.allocator, call.scratch_bytes, *call.error));
  call.scratch = arena_.data();
  step.scratch = {0, call.scratch_bytes};
  return run_node(index);
}

bool Execution::feeds_only_next(int index) const {
  const int value = program_->nodes[index].first_output;
  if (program_->values[value].location != Location::kArena || program_->values[value].last_use != index + 1)
    return false;
  const std::span<const int32_t> inputs = program_->nodes[index + 1].inputs;
  return inputs[0] == value && std::ranges::count(inputs, value) == 1;
}

Chain Execution::chain_of(int first, int end) const {
  Chain chain;
  for (int i = first; i < end && steps_[i].has_work; ++i) {
    if (!chain.append(*program_->nodes[i].op, steps_[i].call) || !feeds_only_next(i)) break;
  }
  return chain;
}

Execution::Slot* Execution::overwritable_input(int index) const {
  const Node& node = program_->nodes[index];
  const Tensor& output = slots_[node.first_output].tensor;
  const auto can_share = [&](size_t i) {
    const Tensor& input = slots_[node.inputs[i]].tensor;
    return (node.op->operand(i) & kMayOverwrite) != 0 && input.type == output.type && input.count() == output.count();
  };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] < 0 || !can_share(i)) continue;
    const int root = program_->values[node.inputs[i]].root;
    bool safe = program_->values[root].location == Location::kArena && program_->values[root].last_use == index;
    for (size_t other = 0; safe && other < node.inputs.size(); ++other) {
      safe = node.inputs[other] < 0 || program_->values[node.inputs[other]].root != root || can_share(other);
    }
    if (safe) return &slots_[root];
  }
  return nullptr;
}

void Execution::take_extent(ArenaPlanner& planner, int64_t bytes, ArenaPlanner::Extent& extent) const {
  extent = planner.take(environment_->room_for(bytes, extent.bytes));
}

void Execution::place_in_arena(int first, int last, int64_t scratch_bytes, ArenaPlanner& planner) {
  const Node& node = program_->nodes[last];
  const int end = node.first_output + node.output_count;
  for (int value = node.first_output; value < end; ++value) {
    if (program_->values[value].location != Location::kArena) continue;
    Slot* donor = value == node.first_output ? overwritable_input(last) : nullptr;
    if (value == node.first_output) steps_[last].donor = donor;
    slots_[value].holds_extent = true;
    if (donor != nullptr) {
      slots_[value].extent = donor->extent;
      donor->holds_extent = false;
    } else {
      take_extent(planner, slots_[value].tensor.bytes(), slots_[value].extent);
    }
  }
  take_extent(planner, scratch_bytes, steps_[last].scratch);
  planner.give_back(steps_[last].scratch);

  const auto release_if_last = [&](int value) {
    const int root = program_->values[value].root;
    if (program_->values[root].last_use > last || !slots_[root].holds_extent) return;
    slots_[root].holds_extent = false;
    planner.give_back(slots_[root].extent);
  };
  for (const Node& member : program_->nodes.subspan(first, last + 1 - first)) {
    if (&member != &node) slots_[member.first_output].holds_extent = false;
    for (const int32_t input : member.inputs) {
      if (input >= 0) release_if_last(input);
    }
  }
  for (int value = node.first_output; value < end; ++value) release_if_last(value);
}

void Execution::bind(const Stage& stage) {
  for (int i = stage.begin; i < stage.end; ++i) {
    const Node& node = program_->nodes[i];
    steps_[i].call.scratch = arena_.data() + steps_[i].scratch.offset;
    for (int value = node.first_output; value < node.first_output + node.output_count; ++value) {
      if (program_->values[value].location == Location::kArena)
        slots_[value].tensor.data = arena_.data() + slots_[value].extent.offset;
    }
  }
}

}  // namespace pith::runtime
