#include "runtime/execute/execution.h"

#include <optional>

#include "runtime/execute/poison.h"
#include "runtime/platform/float_mode.h"
#include "runtime/weights/constant.h"

namespace pith::runtime {

bool Call::is_rehearsal() const { return environment != nullptr && environment->rehearsal != Rehearsal::kNone; }

int64_t Environment::room_for(int64_t bytes, int64_t had) const {
  constexpr int64_t kSmall = 4096;  // Bytes: an attention mask for 512 tokens.
  if (!has_cache) return bytes;
  return bytes <= had ? had : bytes < 2 * had + kSmall ? 2 * bytes + kSmall : bytes;
}

Status Environment::own(Tensor& tensor) {
  Error ignored;
  if (has_cache && tensor.bytes() > tensor.storage.capacity())  // If this fails, the exact size may still be had.
    static_cast<void>(tensor.storage.reserve(*allocator, room_for(tensor.bytes(), tensor.storage.capacity()), ignored));
  return tensor.own(*allocator, error);
}

Status Execution::initialize(const Program& program, Environment& environment, Pool& memory) {
  program_ = &program;
  environment_ = &environment;
  Error& error = environment.error;
  const auto state_bytes = [](const Node& node) {
    return kernels::round_up(static_cast<int64_t>(node.op->state_bytes), alignof(int64_t));
  };
  int64_t all_state_bytes = 0;
  for (const Node& node : program.nodes) all_state_bytes += state_bytes(node);
  std::span<Tensor*> operands;
  std::byte* states = nullptr;
  PITH_TRY(memory.make(std::ssize(program.values), slots_, error));
  PITH_TRY(memory.make(std::ssize(program.nodes), steps_, error));
  PITH_TRY(memory.make(std::ssize(program.stages), stages_, error));
  PITH_TRY(memory.make(std::ssize(program.values) + 2, planner_room_, error));
  PITH_TRY(memory.make(program.operand_count, operands, error));
  PITH_TRY(memory.allocate(all_state_bytes, states, error));

  for (size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].tensor.type = program.tensors[i].type;
    slots_[i].tensor.shape = program.tensors[i].shape;
    slots_[i].tensor.data = program.tensors[i].data;
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Node& node = program.nodes[i];
    size_t count = 0;
    for (const int32_t input : node.inputs) operands[count++] = input < 0 ? nullptr : &slots_[input].tensor;
    for (Slot& slot : slots_.subspan(node.first_output, node.output_count)) operands[count++] = &slot.tensor;
    steps_[i].call = {.attributes = node.source->op(),
                      .inputs = operands.first(node.inputs.size()),
                      .outputs = operands.subspan(node.inputs.size(), node.output_count),
                      .error = &error,
                      .machine = &environment.machine,
                      .allocator = environment.allocator,
                      .packed = node.packed,
                      .state = states,
                      .workspaces = environment.workspaces,
                      .environment = &environment,
                      .programs = node.bodies,
                      .node = &node};
    std::span<Execution> bodies;
    if (node.op->bodies > 0) PITH_TRY(memory.make(node.op->bodies, bodies, error));
    for (size_t body = 0; body < bodies.size(); ++body)
      PITH_TRY(bodies[body].initialize(node.bodies[body], environment, memory));
    steps_[i].call.bodies = bodies.data();
    operands = operands.subspan(count);
    states += state_bytes(node);
  }
  find_slack_needs();
  return Status::kOk;
}

Status Execution::renew(Tensor& owner) {
  const Status status = owner.own(*environment_->allocator, environment_->error);
  if (status != Status::kOk) forget_plans();
  return status;
}

void Execution::forget_plans() {
  std::ranges::fill(stages_, StageState{});
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (Execution& body : std::span(steps_[i].call.bodies, program_->nodes[i].op->bodies)) body.forget_plans();
  }
}

void Execution::touch_memory() const {
  constexpr int64_t kPage = 4096;
  std::fill_n(arena_.data(), arena_.capacity(), std::byte{});
  const auto touch = [](const void* data, int64_t bytes) {
    for (int64_t at = 0; data != nullptr && at < bytes + kPage; at += kPage) {
      [[maybe_unused]] const char byte = static_cast<const volatile char*>(data)[std::min(at, bytes)];
    }
  };
  for (const Tensor& constant : program_->tensors) {
    touch(constant.data, constant.bytes());
    if (constant.stored != nullptr && constant.stored->is_read_in_place)
      touch(constant.stored->bytes.data(), std::ssize(constant.stored->bytes));
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const Execution& body : std::span(steps_[i].call.bodies, program_->nodes[i].op->bodies)) body.touch_memory();
  }
}

void Execution::trim() {
  std::ranges::fill(stages_, StageState{});
  arena_.release();
  for (Slot& slot : slots_.subspan(program_->input_count)) {
    slot.tensor.storage.release();
    slot.extent = {};
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    steps_[i].scratch = {};
    for (Execution& body : std::span(steps_[i].call.bodies, program_->nodes[i].op->bodies)) {
      body.trim();
      for (Slot& slot : body.slots_) slot.tensor.storage.release();
    }
  }
}

Status Execution::check_stop() const {
  if (!environment_->machine.is_stopped()) return Status::kOk;
  if (environment_->machine.stop->reason() == kernels::Stop::Reason::kRequest)
    return environment_->error.fail(Status::kCancelled, "the run was cancelled");
  return environment_->error.fail(Status::kTimedOut, "the run passed its timeout");
}

Status Execution::run(Observer observer) {
  publish_inputs();
  PITH_TRY(check_stop());
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    PITH_TRY(make_ready(stage));
    for (int i = program_->stages[stage].begin; i < program_->stages[stage].end; ++i) {
      const Node& node = program_->nodes[i];
      if (node.follows_shapes) continue;
      last_node_ = i;
      if (observer.call != nullptr) observer.call(observer.context, i, 0);
      environment_->tracer.tell(steps_[i].call, Tracer::kStart);
      PITH_TRY(blame(node, run_node(i), environment_->error));
      if (steps_[i].strip_nodes > 0) PITH_TRY(run_strips(i));
      environment_->tracer.tell(steps_[i].call, Tracer::kEnd);
      if (observer.call != nullptr) observer.call(observer.context, i, 1);
    }
  }
  return Status::kOk;
}

Status Execution::run_node(int index) {
  const Node& node = program_->nodes[index];
  Step& step = steps_[index];
  if (node.op->has(kView)) take_view(index);
  if (node.op->has(kMovesElements)) point_views(index);
  if (step.has_new_target) PITH_TRY(give_memory(index));
  if (!step.has_work || step.chain_length == 0) return Status::kOk;
  const PoisonedArena arena(arena_);
  bool is_exact = false;
  for (int member = index + 1 - step.chain_length; member <= index; ++member) {
    arena.allow(steps_[member].call, steps_[member].scratch.bytes);
    is_exact |= program_->nodes[member].is_exact;
  }
  std::optional<FloatMode> exact_mode;
  if (is_exact) exact_mode.emplace(Denormals::kKeep);
  if (step.chain_length > 1) {
    chain_of(index + 1 - step.chain_length, index + 1).run(step.call.scratch);
    return check_stop();
  }
  PITH_TRY(node.op->run(step.call));
  if (node.op->has(kSizesItself)) {
    for (Slot& slot : slots_.subspan(node.first_output, node.output_count)) publish(slot, false);
  }
  return check_stop();
}

void Execution::publish(Slot& slot, bool changed) {
  if (!changed && slot.published == slot.tensor.shape) return;
  slot.published = slot.tensor.shape;
  slot.changed_at = ++clock_;
}

void Execution::publish_inputs() {
  for (Slot& slot : slots_.first(program_->input_count)) publish(slot, false);
}

Status Execution::make_ready(size_t stage) {
  const Stage& plan = program_->stages[stage];
  StageState& state = stages_[stage];
  const auto changed = [&](int value) { return slots_[value].changed_at > state.prepared_at; };
  if (state.prepared_at == 0 || plan.data_dependent || std::ranges::any_of(plan.watched, changed)) {
    const uint64_t since = plan.data_dependent ? 0 : state.prepared_at;
    state.prepared_at = 0;
    PITH_TRY(prepare_stage(plan, since));
    state.prepared_at = ++clock_;
  }
  if (state.bound_to != arena_.data()) bind(plan);
  state.bound_to = arena_.data();
  return Status::kOk;
}

}  // namespace pith::runtime
