// How much memory a model or a session has or will need, and giving it back.
#include <memory>

#include "runtime/api/session.h"

using namespace pith::runtime;

namespace {

Status estimate(pith_model* model, const pith_session_options* options, const pith_shape* inputs, size_t count,
                pith_memory_estimate* result, Error& error) {
  PITH_TRY(require_pointer(model, "model", error));
  PITH_TRY(require_pointer(result, "estimate", error));
  if (count != model->inputs.size())
    return error.fail(Status::kBadArgument, "there are {} shapes, but the model has {} inputs",
                      {count, model->inputs.size()});
  if (count > 0) PITH_TRY(require_pointer(inputs, "inputs", error));
  pith_session* made = nullptr;
  pith_session_options unlimited;
  PITH_TRY(read_options(options, unlimited, error));
  unlimited.size = sizeof(unlimited);
  unlimited.memory_limit = 0;
  PITH_TRY(create_session(model, &unlimited, &made, error, false));
  const std::unique_ptr<pith_session, decltype(&pith_session_destroy)> session(made, pith_session_destroy);
  Execution::Estimate needed;
  for (size_t i = 0; i < count; ++i) {
    Tensor& input = session->execution.input(i);
    PITH_TRY(read_caller_shape(inputs[i].sizes, inputs[i].rank, input.shape, error));
    PITH_TRY(check_input_shape(model->inputs[i], input.shape, error));
    needed.bytes += Buffer::cost_of(input.bytes());
  }
  PITH_TRY(session->execution.estimate(needed));
  *result = {saturated_size(static_cast<int64_t>(session->meter.bytes()) + needed.bytes), needed.is_complete ? 1 : 0};
  return Status::kOk;
}

}  // namespace

size_t pith_model_memory(const pith_model* model) { return model != nullptr ? model->meter.bytes() : 0; }
size_t pith_session_memory(const pith_session* session) { return session != nullptr ? session->meter.bytes() : 0; }

size_t pith_session_activation_bytes(const pith_session* session) {
  return session != nullptr ? saturated_size(session->execution.planned_bytes()) : 0;
}

pith_status pith_model_estimate_memory(pith_model* model, const pith_session_options* options, const pith_shape* inputs,
                                       size_t count, pith_memory_estimate* estimate, pith_error* error) {
  Error report(error);
  return to_c(::estimate(model, options, inputs, count, estimate, report));
}

pith_status pith_session_trim(pith_session* session, pith_error* error) {
  return with_session(session, error, [&] {
    std::ranges::fill(session->results, pith_tensor{});
    PITH_TRY(session->carry_state());
    session->execution.trim();
    for (Buffer& workspace : session->environment.workspaces) workspace.release();
    return Status::kOk;
  });
}
