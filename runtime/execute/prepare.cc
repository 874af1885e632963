// The half of Execution that finds a stage's shapes and lays out its memory.
//
// A clock ticks whenever a value changes its shape, or its elements if those follow from shapes. A stage that was
// prepared before visits only the nodes with an input that changed since then. In a decoder's step those are the few
// that touch the cache. The arena's plan stays too, as long as every tensor still fits the extent that it has.
#include <utility>

#include "runtime/execute/execution.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {
namespace {

// A LiDAR detector's first and last maps are several times the size of those between. Even without a budget they run in
// strips, which take no longer. SECOND's and PointPillars' other layers need just under this share of the peak.
constexpr int64_t kShareOfMaps = 30;        // Per cent.
constexpr int64_t kLargeMaps = 64'000'000;  // Bytes.

bool has_maps(const Program& program, const Stage& stage) {
  return std::ranges::any_of(program.nodes.subspan(stage.begin, stage.end - stage.begin),
                             [](const Node& node) { return node.source->background(); });
}

}  // namespace

Status Execution::estimate(Estimate& needed) {
  needed.is_complete = stages_.empty() || (stages_.size() == 1 && !program_->stages[0].data_dependent);
  return stages_.empty() || program_->stages[0].data_dependent ? Status::kOk
                                                               : prepare_stage(program_->stages[0], 0, &needed);
}

Status Execution::prepare_stage(const Stage& stage, uint64_t since, Estimate* needed) {
  const FloatMode float_mode(Denormals::kKeep);  // As when loading.
  // A rehearsal makes sure that the arena has room for these shapes' own plan, as a later run may fall back on that.
  bool keeps_plan = since != 0 && environment_->rehearsal == Rehearsal::kNone &&
                    !stages_[&stage - program_->stages.data()].has_strips;
  const auto has_changed = [&](int32_t value) { return value >= 0 && slots_[value].changed_at > since; };
  Status status = Status::kOk;
  for (int i = stage.begin; i < stage.end && status == Status::kOk; ++i) {
    if (since != 0 && std::ranges::none_of(program_->nodes[i].inputs, has_changed)) continue;
    last_node_ = i;
    if (touches_chosen_place(i)) keeps_plan = false, place_plainly(i);
    status = blame(program_->nodes[i], prepare_node(i, needed), environment_->error);
    keeps_plan = keeps_plan && status == Status::kOk && fits_plan(i);
  }
  environment_->has_size_fault = status == Status::kBadInput;
  if (status == Status::kOk && !keeps_plan) status = plan_arena(stage, needed);
  // A failed allocation takes the arena away from every stage.
  if (status == Status::kOutOfMemory) std::ranges::fill(stages_, StageState{});
  return status;
}

bool Execution::fits_plan(int index) const {
  const Node& node = program_->nodes[index];
  const Step& step = steps_[index];
  if (node.follows_shapes) return true;
  // Chains and parts are chosen by their sizes.
  if ((step.has_work && Chain::could_hold(*node.op, step.call)) || step.chain_length != 1 || !step.call.parts.empty() ||
      step.call.scratch_bytes > step.scratch.bytes)
    return false;
  if (step.donor != nullptr && step.donor != overwritable_input(index)) return false;
  for (int value = node.first_output; value < node.first_output + node.output_count; ++value) {
    if (program_->values[value].location == Location::kArena &&
        slots_[value].tensor.bytes() > slots_[value].extent.bytes)
      return false;
  }
  return true;
}

int64_t Execution::lasting_bytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Location location = program_->values[i].location;
    if (location == Location::kInput || location == Location::kOwn)
      bytes += std::max(slots_[i].tensor.bytes(), slots_[i].tensor.storage.capacity());
  }
  return bytes;
}

int64_t Execution::planned_bytes() const {
  int64_t peak = 0;
  int64_t of_bodies = 0;
  for (const StageState& stage : stages_) peak = std::max(peak, stage.peak);
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const Execution& body : std::span(steps_[i].call.bodies, program_->nodes[i].op->bodies))
      of_bodies += body.planned_bytes();
  }
  return lasting_bytes() + peak + of_bodies;
}

// Returns the peak.
int64_t Execution::lay_out(const Stage& stage, Aim aim) {
  constexpr int64_t kLargestArena = int64_t{1} << 48;
  ArenaPlanner planner(planner_room_);
  StageState& state = stages_[&stage - program_->stages.data()];
  state.has_strips = false;
  int next_try = aim.most_bytes > 0 ? stage.begin : stage.end;
  for (int i = stage.begin; i < stage.end; ++i) {
    steps_[i].strip_nodes = 0;
    steps_[i].call.parts = {};
    steps_[i].call.row_list = nullptr;
    place_plainly(i);
  }
  // Strips cut plain tensors, and a decoder's step could not keep its plan.
  if (aim.most_bytes == 0 && !environment_->has_cache) choose_places(stage);
  for (int i = stage.begin; i < stage.end && planner.peak() < kLargestArena; ++i) {
    if (program_->nodes[i].follows_shapes) continue;
    if (const int end = i >= next_try ? place_strips(i, stage, aim, next_try, planner) : i; end > i) {
      state.has_strips = true;
      i = end - 1;
      continue;
    }
    const int first = i;
    int64_t scratch_bytes = steps_[i].call.scratch_bytes;
    const bool gives_parts = i + 1 < next_try && next_reads_parts(i) && chain_of(i + 1, next_try).shorten() <= 1;
    if (program_->nodes[i].op->bands != nullptr && !gives_parts) {
      Chain chain = chain_of(first, next_try);
      for (const int length = chain.shorten(); i + 1 < first + length; ++i) steps_[i].chain_length = 0;
      if (i > first) scratch_bytes = chain.scratch_bytes();
    }
    steps_[i].chain_length = i + 1 - first;
    if (gives_parts) {
      steps_[i].chain_length = 0;
      Step& reader = steps_[++i];
      reader.call.parts = steps_[first].call.inputs;
      reader.chain_length = 1;
      scratch_bytes = reader.call.scratch_bytes;
    }
    place_in_arena(first, i, scratch_bytes, planner);
  }
  return state.peak = planner.peak();
}

Status Execution::plan_arena(const Stage& stage, Estimate* needed) {
  stages_[&stage - program_->stages.data()].bound_to = nullptr;
  int64_t peak = lay_out(stage, {});
  const bool has_budget = environment_->activation_bytes > 0 && !environment_->has_cache;
  if (const int64_t room = has_budget ? environment_->activation_bytes - lasting_bytes() : peak;
      peak > std::max<int64_t>(room, 0)) {
    // The first two aims put as few layers into strips as they can. But gaps can make a plan miss its aim, and aiming
    // too low cuts up layers that were better left whole. So ever lower aims follow until one fits, or else the closest
    // is taken.
    constexpr int kAims = 19;  // Each is three quarters of the last, which ends at a hundredth of the plain plan.
    count_live_bytes(stage);
    int64_t least = peak;
    Aim best_aim;
    for (int64_t tries = 0, next = peak; tries < kAims && least > room; ++tries) {
      const int64_t most = std::max<int64_t>(tries < 3 ? room : (next -= next / 4), 1);
      const Aim aim = {most, tries < 2 ? most / 3 * 2 : most / 4, tries == 1 ? 3 : 1};
      peak = lay_out(stage, aim);
      if (peak < least) least = peak, best_aim = aim;
    }
    if (peak > room) peak = lay_out(stage, best_aim);
  } else if (environment_->activation_bytes == 0 && !environment_->has_cache && has_maps(*program_, stage)) {
    // Where strips begin decides how the background is rounded. Scratch memory is left out, since it grows with the
    // threads, and those must not change a result.
    count_live_bytes(stage);
    int64_t live = 0;
    for (int i = stage.begin; i < stage.end; ++i) live = std::max(live, bytes_during(i, stage));
    const int64_t most = live * kShareOfMaps / 100;
    const int64_t plain = peak;
    if (live > kLargeMaps) peak = lay_out(stage, {most, most / 3 * 2, 1, false});
    if (peak > plain) peak = lay_out(stage, {});
  }
  if (has_budget && needed == nullptr) {  // The arena gets no room to grow into, and gives back what is too much.
    for (const StageState& other : stages_) peak = std::max(peak, other.peak);
    if (arena_.capacity() < peak ||
        arena_.capacity() > std::max(peak, environment_->activation_bytes - lasting_bytes()))
      arena_.release();
  }
  if (needed == nullptr) return arena_.reserve(*environment_->allocator, peak, environment_->error);
  arena_.release();
  needed->bytes += Buffer::cost_of(peak);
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
    if (const Status status = infer_node(*node.op, call); status != Status::kOk) {
      // What it refused may be no shape at all, and a later run counts the bytes of every slot.
      for (Tensor* output : call.outputs) output->shape = {0};
      return status;
    }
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
  if (program_->values[value].location != Location::kArena || program_->values[value].last_use != index + 1 ||
      slots_[value].place.is_chosen)
    return false;
  const std::span<const int32_t> inputs = program_->nodes[index + 1].inputs;
  return inputs[0] == value && std::ranges::count(inputs, value) == 1;
}

// Whether the node is a Concat of channels that need not run, as the layer after it can read its inputs where they are.
bool Execution::next_reads_parts(int index) const {
  const Node& node = program_->nodes[index];
  const format::Concat* concat = node.source->op_as_Concat();
  if (concat == nullptr || !feeds_only_next(index) || !steps_[index + 1].has_work) return false;
  const auto lacks_slack = [&](int32_t input) {
    const int root = program_->values[input].root;
    return program_->values[root].location != Location::kArena && !slots_[root].needs_slack;
  };
  const auto reads_parts = program_->nodes[index + 1].op->reads_parts;
  return (concat->axis() == -1 || concat->axis() == steps_[index].call.output().rank() - 1) && reads_parts != nullptr &&
         std::ranges::none_of(node.inputs, lacks_slack) &&
         reads_parts(steps_[index + 1].call, steps_[index].call.inputs);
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
    bool safe = host_of(root) == root && slots_[root].place.last_use == index;
    for (size_t other = 0; safe && other < node.inputs.size(); ++other) {
      safe = node.inputs[other] < 0 || host_of(node.inputs[other]) != root ||
             (program_->values[node.inputs[other]].root == root && can_share(other));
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
    const Place& place = slots_[value].place;
    Slot* donor = value == node.first_output && first == last && !place.is_chosen ? overwritable_input(last) : nullptr;
    if (value == node.first_output) steps_[last].donor = donor;
    if (place.is_view) continue;
    Slot& host = slots_[place.host];
    if (std::exchange(host.holds_extent, true)) continue;  // An earlier part of it took that.
    if (donor != nullptr) {
      host.extent = donor->extent;
      donor->holds_extent = false;
    } else {
      take_extent(planner, host.tensor.bytes(), host.extent);
    }
  }
  take_extent(planner, scratch_bytes, steps_[last].scratch);
  planner.give_back(steps_[last].scratch);
  release_operands(first, last, planner);
}

void Execution::release_operands(int first, int last, ArenaPlanner& planner) {
  const auto release_if_last = [&](int value) {
    const int host = host_of(value);
    if (host == kNoHost || slots_[host].place.last_use > last || !slots_[host].holds_extent) return;
    slots_[host].holds_extent = false;
    planner.give_back(slots_[host].extent);
  };
  for (const Node& member : program_->nodes.subspan(first, last + 1 - first)) {
    for (const int32_t input : member.inputs) {
      if (input >= 0) release_if_last(input);
    }
    for (int i = 0; i < member.output_count; ++i) release_if_last(member.first_output + i);
  }
}

void Execution::bind(const Stage& stage) {
  for (int i = stage.begin; i < stage.end; ++i) {
    const Node& node = program_->nodes[i];
    steps_[i].call.scratch = arena_.data() + steps_[i].scratch.offset;
    for (int value = node.first_output; value < node.first_output + node.output_count; ++value) {
      const Place& place = slots_[value].place;
      if (place.host != kNoHost && !place.is_view)
        slots_[value].tensor.data = arena_.data() + slots_[place.host].extent.offset + place.offset;
    }
  }
}

}  // namespace pith::runtime
