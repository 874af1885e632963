#pragma once

#include "runtime/api/arguments.h"
#include "runtime/api/poll.h"
#include "runtime/execute/execution.h"
#include "runtime/load/model.h"

struct pith_session {
  pith_session(pith_model& source, size_t limit)
      : model(source), meter(source.meter.source(), limit), memory(allocator()) {}

  [[nodiscard]] const pith_allocator& allocator() const { return meter.allocator(); }

  pith::runtime::Status find_input(size_t index, const pith_port*& port);

  // Checks a shape against the model's declaration, and makes room for it. The input then counts as set.
  pith::runtime::Status make_input(size_t index, pith::runtime::Element type, const pith::runtime::Shape& shape);
  // The first half of that. The input is left unset, and without memory.
  pith::runtime::Status shape_input(size_t index, pith::runtime::Element type, const pith::runtime::Shape& shape);

  // Of an optional input.
  void restore_input(size_t index);

  // Hands the last run's tied outputs to their inputs.
  pith::runtime::Status carry_state();

  // Before a tied input is written or moved: gives up the memory that the last run's output shares with it.
  void part_from_output(size_t input);

  // Before a run, points the graph at the app's buffers. After it, fills those that it could not write directly.
  pith::runtime::Status attach_buffers();
  pith::runtime::Status fill_buffers();
  // Copies a bound input into the session.
  pith::runtime::Status copy_bound_input(size_t index);

  // An app's buffer. Its `data` is null if there is none.
  struct Binding {
    std::span<std::byte> memory;
    bool is_optional = false;
  };

  struct Tie {
    int output = -1;
    pith::runtime::Execution::Growth growth;
    bool is_due = false;               // The output is newer than the input.
    pith::runtime::Shape given_shape;  // What the caller last set.
  };

  pith_model& model;
  pith::runtime::Meter meter;
  pith::kernels::Stop stop;
  pith_job* job = nullptr;
  double timeout = 0;
  pith::runtime::CallerPoll poll;
  pith::kernels::Threads threads;
  pith::runtime::Environment environment;
  pith::runtime::Pool memory;
  pith::runtime::Execution execution;
  pith::runtime::Observer observer;
  std::span<bool> input_is_set;
  std::span<Tie> ties;  // One for each input.
  std::span<Binding> bound_inputs;
  std::span<Binding> bound_outputs;
  std::span<pith_tensor> results;  // Those without data are not valid.
};

namespace pith::runtime {

// The body of an API function: calls work() with the session's messages going to `error`.
template <typename Work>
pith_status with_session(pith_session* session, pith_error* error, const Work& work) {
  Error report(error);
  if (session == nullptr) return to_c(require_pointer(session, "session", report));
  session->environment.error = report;
  return to_c(session->meter.explain(work(), session->environment.error));
}

// Without `for_running` it has no memory for its inputs, and serves only to estimate.
Status create_session(pith_model* model, const pith_session_options* given, pith_session** result, Error& error,
                      bool for_running = true);

Status read_caller_shape(const int64_t* sizes, size_t rank, Shape& shape, Error& error);
// Also refuses a shape that has elements, if there is no data.
Status read_input_shape(const int64_t* sizes, size_t rank, bool has_data, Shape& shape, Error& error);
inline Element element_of(const pith_type& type) { return static_cast<Element>(std::clamp(raw_value(type), 0, 255)); }
Status check_input_shape(const pith_port& port, const Shape& shape, Error& error);

// After a run that failed on sizes: adds to the message which inputs led to that, and what would mend it.
void explain_size_fault(pith_session& session);

// Adds the port's shape to a message, as in [N,3,224,224].
void append_declared_shape(const pith_port& port, Error& error);

}  // namespace pith::runtime
