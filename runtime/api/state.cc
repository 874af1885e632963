// Outputs that are tied to inputs, to carry state from run to run.
#include "runtime/api/session.h"
#include "runtime/ops/axes.h"
#include "runtime/ops/cache.h"

using namespace pith::runtime;

namespace {

Status clear(pith_session& session, size_t input, const Shape& shape) {
  Tensor& tensor = session.execution.input(input);
  PITH_TRY(session.make_input(input, tensor.type, shape));
  std::memset(tensor.data, 0, static_cast<size_t>(tensor.bytes()));
  return Status::kOk;
}

Status tie(pith_session& session, size_t output, size_t input) {
  Error& error = session.environment.error;
  const pith_port* to = nullptr;
  PITH_TRY(session.find_input(input, to));
  const pith_port* from = pith_model_output(&session.model, output);
  if (from == nullptr) return error.fail(Status::kBadArgument, "there is no output {}", {output});
  if (from->type != to->type)
    return error.fail(Status::kBadArgument, "output \"{}\" and input \"{}\" differ in type", {from->name, to->name});
  const Program& program = session.model.program;
  const auto root_of = [&](size_t index) { return program.values[program.outputs[index]].root; };
  const Value& root = program.values[root_of(output)];
  const auto shares_memory = [&](const pith_session::Tie& other) {
    return other.output >= 0 && &other != &session.ties[input] && root_of(other.output) == root_of(output);
  };
  if (root.location != Location::kOwn || root.follows_shapes || std::ranges::any_of(session.ties, shares_memory)) {
    return error.fail(Status::kUnsupported,
                      "output \"{}\" has no memory of its own to hand over: set the input from it instead",
                      {from->name});
  }
  if (!session.input_is_set[input]) {
    const Shape declared(std::span(to->shape, std::max(to->rank, 0)));
    if (to->rank < 0 || !declared.is_static())
      return error.fail(Status::kBadArgument, "input \"{}\" has a free size: set it once before tying it", {to->name});
    PITH_TRY(clear(session, input, declared));
  }
  if (session.bound_inputs[input].memory.data() != nullptr) PITH_TRY(session.copy_bound_input(input));
  session.bound_inputs[input] = {};
  pith_session::Tie& link = session.ties[input];
  link.is_due = false;
  if (link.output == static_cast<int>(output)) return Status::kOk;
  if (link.growth.is_in_place) {
    session.results[link.output] = {};
    close_gaps(session.execution.input(input));
    session.execution.stop_sharing(link.output, input);
  }
  link.output = static_cast<int>(output);
  link.growth = session.execution.share_memory(output, input);
  session.environment.has_cache |= link.growth.exists;
  return Status::kOk;
}

// Where the graph does not show it, the axis is the only one that started empty, or has changed since it was set.
Status find_growing_axis(pith_session& session, size_t input, int& axis) {
  const pith_session::Tie& tie = session.ties[input];
  const Shape& shape = session.execution.input(input).shape;
  int found = 0;
  for (int i = 0; i < shape.rank; ++i) {
    const bool grows = tie.growth.exists ? i == positive_axis(tie.growth.axis, shape.rank)
                                         : shape.rank == tie.given_shape.rank &&
                                               (tie.given_shape[i] == 0 || tie.given_shape[i] != shape[i]);
    if (grows) axis = i;
    found += grows ? 1 : 0;
  }
  if (found == 1) return Status::kOk;
  return session.environment.error.fail(
      Status::kBadArgument, "input \"{}\" is state that does not grow along one axis, so it cannot be cut back",
      {session.model.all_inputs[input].name});
}

Status truncate_input(pith_session& session, size_t input, int64_t length, bool is_trial) {
  Error& error = session.environment.error;
  const pith_port& port = session.model.all_inputs[input];
  if (!session.input_is_set[input])
    return error.fail(Status::kBadArgument, "input \"{}\" has not been set", {port.name});
  Tensor& cache = session.execution.input(input);
  int axis = 0;
  PITH_TRY(find_growing_axis(session, input, axis));
  Shape shape = cache.shape;
  if (length < 0 || length > shape[axis]) {
    return error.fail(Status::kBadArgument, "input \"{}\" has length {}, so it cannot be cut back to {}",
                      {port.name, shape[axis], length});
  }
  shape[axis] = length;
  PITH_TRY(check_input_shape(port, shape, error));
  if (is_trial) return Status::kOk;
  if (cache.data != cache.storage.data()) {  // It is a default value, which all sessions share.
    const void* constant = cache.data;
    session.input_is_set[input] = false;
    PITH_TRY(session.environment.own(cache));
    session.input_is_set[input] = true;
    std::memcpy(cache.data, constant, static_cast<size_t>(cache.bytes()));
  }
  cache.room = cache.layout()[axis];
  cache.room_axis = axis;
  cache.shape = shape;
  if (!session.ties[input].growth.is_in_place) close_gaps(cache);
  return Status::kOk;
}

Status truncate_state(pith_session& session, int64_t length) {
  std::ranges::fill(session.results, pith_tensor{});
  PITH_TRY(session.carry_state());
  if (std::ranges::all_of(session.ties, [](const pith_session::Tie& tie) { return tie.output < 0; }))
    return session.environment.error.fail(Status::kBadArgument, "there is no state to cut back: no input is tied");
  for (const bool is_trial : {true, false}) {
    for (size_t i = 0; i < session.ties.size(); ++i) {
      if (session.ties[i].output >= 0) PITH_TRY(truncate_input(session, i, length, is_trial));
    }
  }
  return Status::kOk;
}

}  // namespace

Status pith_session::carry_state() {
  for (size_t i = 0; i < ties.size(); ++i) {
    if (!ties[i].is_due) continue;
    const Shape& shape = execution.output(ties[i].output).shape;
    PITH_TRY(check_input_shape(model.all_inputs[i], shape, environment.error));
    ties[i].is_due = false;
    Tensor& input = execution.input(i);
    Tensor& result = execution.owner_of_output(ties[i].output);
    input.shape = shape;
    if (result.owner == &input) continue;
    Tensor& holder = result.owner != nullptr ? *result.owner : result;
    input.storage.swap(holder.storage);
    input.data = input.storage.data();
    input.room = 0;
    PITH_TRY(execution.renew(holder));
  }
  return Status::kOk;
}

void pith_session::part_from_output(size_t input) {
  const Tie& tie = ties[input];
  Tensor& cache = execution.input(input);
  if (!tie.growth.is_in_place || results[tie.output].data != cache.data) return;
  Tensor& present = execution.owner_of_output(tie.output);
  if (present.shape == cache.shape) {
    results[tie.output] = {};  // A second buffer of the whole fixed size is not worth keeping for this.
    return;
  }
  close_gaps(present);
  present.storage.swap(cache.storage);
  cache.data = cache.storage.data();
}

pith_status pith_session_tie(pith_session* session, size_t output, size_t input, pith_error* error) {
  return with_session(session, error, [&] { return tie(*session, output, input); });
}

pith_status pith_session_reset(pith_session* session, pith_error* error) {
  return with_session(session, error, [&] {
    for (size_t i = 0; i < session->ties.size(); ++i) {
      if (session->ties[i].output >= 0) PITH_TRY(clear(*session, i, session->ties[i].given_shape));
    }
    return Status::kOk;
  });
}

pith_status pith_session_truncate(pith_session* session, int64_t length, pith_error* error) {
  return with_session(session, error, [&] { return truncate_state(*session, length); });
}
