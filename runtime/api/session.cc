#include "runtime/api/session.h"

#include "runtime/ops/cache.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {
namespace {

// So that setting an input allocates nothing, unless a free size is more than one.
Status reserve_inputs(pith_session& session) {
  constexpr int64_t kMostUnasked = int64_t{1} << 26;
  for (size_t i = 0; i < session.model.inputs.size(); ++i) {
    const pith_port& port = session.model.inputs[i];
    Tensor& tensor = session.execution.input(i);
    for (int axis = 0; axis < port.rank; ++axis) tensor.shape.push_back(port.shape[axis] < 0 ? 1 : port.shape[axis]);
    if (tensor.bytes() <= kMostUnasked) PITH_TRY(tensor.own(session.allocator(), session.environment.error));
  }
  return Status::kOk;
}

Status initialize(pith_session& session, uint32_t threads) {
  Error& error = session.environment.error;
  const pith_model& model = session.model;
  const int count = threads > 1 ? static_cast<int>(std::min(threads, static_cast<uint32_t>(usable_cores()))) : 1;
  if (!session.threads.start(count)) return error.fail(Status::kOutOfMemory, "cannot start {} threads", {count});
  session.environment.allocator = &session.allocator();
  session.environment.machine = {model.cpu, &session.threads, &session.stop};
  PITH_TRY(session.memory.make(std::ssize(model.all_inputs), session.input_is_set, error));
  PITH_TRY(session.memory.make(std::ssize(model.all_inputs), session.ties, error));
  PITH_TRY(session.memory.make(std::ssize(model.all_inputs), session.bound_inputs, error));
  PITH_TRY(session.memory.make(std::ssize(model.outputs), session.bound_outputs, error));
  PITH_TRY(session.memory.make(std::ssize(model.outputs), session.results, error));
  PITH_TRY(session.execution.initialize(model.program, session.environment, session.memory));
  for (size_t i = model.inputs.size(); i < model.all_inputs.size(); ++i) session.restore_input(i);
  return Status::kOk;
}

// Calls compute() in Pith's floating-point mode, once every input is set, and leaves the workers asleep.
template <typename Compute>
Status with_inputs(pith_session& session, const Compute& compute) {
  const Status attached = session.attach_buffers();
  std::ranges::fill(session.results, pith_tensor{});
  PITH_TRY(attached);
  for (size_t i = 0; i < session.input_is_set.size(); ++i) {
    if (!session.input_is_set[i])
      return session.environment.error.fail(Status::kBadArgument, "input \"{}\" has not been set",
                                            {session.model.all_inputs[i].name});
  }
  PITH_TRY(session.carry_state());
  const FloatMode float_mode;
  session.stop.start(session.timeout > 0 ? seconds_now : nullptr, session.timeout);
  session.poll.due_ms = 0;
  session.environment.has_size_fault = false;
  const Status status = compute();
  session.threads.rest();
  if (status == Status::kBadInput && session.environment.has_size_fault) explain_size_fault(session);
  return status;
}

Status rehearse(pith_session& session) {
  Environment& environment = session.environment;
  const uint64_t random_state = environment.random_state;
  Status status = Status::kOk;
  for (const Rehearsal rehearsal : {Rehearsal::kOtherBranches, Rehearsal::kTakenBranches}) {
    const bool has_bodies =
        std::ranges::any_of(session.model.program.nodes, [](const Node& node) { return node.bodies != nullptr; });
    environment.rehearsal = rehearsal;
    if (has_bodies || rehearsal == Rehearsal::kTakenBranches) status = session.execution.run();
    environment.random_state = random_state;
  }
  environment.rehearsal = Rehearsal::kNone;
  session.execution.touch_memory();
  return status;
}

}  // namespace

Status create_session(pith_model* model, const pith_session_options* given, pith_session** result, Error& error,
                      bool for_running) {
  PITH_TRY(require_pointer(static_cast<void*>(result), "session", error));
  *result = nullptr;
  PITH_TRY(require_pointer(model, "model", error));
  pith_session_options options;
  PITH_TRY(read_options(given, options, error));
  auto* session = create<pith_session>(model->meter.source(), *model, options.memory_limit);
  if (session == nullptr) return error.fail(Status::kOutOfMemory, "out of memory");
  model->owners.fetch_add(1);
  session->environment.error = error;
  const uint64_t budget =
      options.activation_bytes > 0 ? options.activation_bytes : model->container.model->activation_bytes();
  session->environment.activation_bytes = static_cast<int64_t>(std::min<uint64_t>(budget, INT64_MAX));
  Status status = initialize(*session, options.threads);
  if (status == Status::kOk && for_running) status = reserve_inputs(*session);
  status = session->meter.explain(status, session->environment.error);
  if (status == Status::kOk) {
    *result = session;
  } else {
    pith_session_destroy(session);
  }
  return status;
}

}  // namespace pith::runtime

using namespace pith::runtime;

pith_status pith_session_create(pith_model* model, const pith_session_options* options, pith_session** session,
                                pith_error* error) {
  Error report(error);
  return to_c(create_session(model, options, session, report));
}

void pith_session_destroy(pith_session* session) {
  if (session == nullptr) return;
  pith_model* model = &session->model;
  pith_job_destroy(session->job);
  destroy(model->meter.source(), session);
  pith_model_close(model);
}

uint32_t pith_session_threads(const pith_session* session) { return session != nullptr ? session->threads.count() : 0; }

pith_status pith_session_prepare(pith_session* session, pith_error* error) {
  return with_session(session, error, [&] { return with_inputs(*session, [&] { return rehearse(*session); }); });
}

pith_status pith_session_run(pith_session* session, pith_error* error) {
  return with_session(session, error, [&] {
    PITH_TRY(with_inputs(*session, [&] { return session->execution.run(session->observer); }));
    for (size_t i = 0; i < session->results.size(); ++i) {
      const Tensor& tensor = session->execution.output(i);
      session->results[i] = {static_cast<pith_type>(tensor.type), tensor.rank(), tensor.shape.begin(), tensor.data,
                             static_cast<size_t>(tensor.count())};
    }
    PITH_TRY(session->fill_buffers());
    for (pith_session::Tie& tie : session->ties) tie.is_due = tie.output >= 0;
    return Status::kOk;
  });
}

const pith_tensor* pith_session_output(const pith_session* session, size_t index) {
  const bool valid = session != nullptr && index < session->results.size() && session->results[index].data != nullptr;
  if (!valid) return nullptr;
  show_densely(session->execution.owner_of_output(index));
  return &session->results[index];
}

void pith_session_cancel(pith_session* session) {
  if (session != nullptr) session->stop.set_requested(true);
}

void pith_session_withdraw_cancel(pith_session* session) {
  if (session != nullptr) session->stop.set_requested(false);
}

void pith_session_set_timeout(pith_session* session, double seconds) {
  if (session != nullptr) session->timeout = seconds;
}

void pith_session_seed(pith_session* session, uint64_t seed) {
  if (session != nullptr) session->environment.random_state = seed;
}

void pith_session_observe(pith_session* session, pith_observer observer, void* context) {
  if (session != nullptr) session->observer = {observer, context};
}
