// Outputs that are tied to inputs, to carry state from run to run.
#include "runtime/api/session.h"

using namespace pith::runtime;

namespace {

Status clear(pith_session& session, size_t input, const Shape& shape) {
  Tensor& tensor = session.execution.input(input);
  PITH_TRY(session.bind_input(input, tensor.type, shape));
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
  session.ties[input].output = static_cast<int>(output);
  session.ties[input].is_due = false;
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
    input.storage.swap(result.storage);
    input.data = input.storage.data();
    PITH_TRY(execution.renew(result));
  }
  return Status::kOk;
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
