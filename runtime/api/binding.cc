// Inputs and outputs in the app's own buffers.
#include "runtime/api/session.h"

using namespace pith::runtime;

namespace {

static_assert(PITH_SLACK == kSlack);

bool overlap(std::span<const std::byte> memory, const void* other, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(memory.data());
  const auto other_start = reinterpret_cast<uintptr_t>(other);
  return start < other_start + bytes && other_start < start + memory.size();
}

bool is_aligned(const void* data, const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(data) % static_cast<uintptr_t>(tensor.element_bytes()) == 0;
}

bool can_read_in_place(const pith_session& session, size_t input) {
  const Tensor& tensor = session.execution.input(input);
  const std::span<const std::byte> buffer = session.bound_inputs[input].memory;
  const auto elements = buffer.first(static_cast<size_t>(tensor.bytes()));
  if (!is_aligned(buffer.data(), tensor) ||
      (session.execution.input_needs_slack(input) && buffer.size() - elements.size() < PITH_SLACK))
    return false;
  for (size_t i = 0; i < session.results.size(); ++i) {
    const std::span<const std::byte> target = session.bound_outputs[i].memory;
    if (overlap(elements, target.data(), target.size())) return false;
    // The app may be feeding back the last result, which the run is about to overwrite.
    const Tensor& result = session.execution.owner_of_output(i);
    const Buffer& storage = (result.owner != nullptr ? *result.owner : result).storage;
    if (overlap(elements, storage.data(), static_cast<size_t>(storage.capacity()))) return false;
  }
  return true;
}

Status bind_input(pith_session& session, size_t index, Element type, const Shape& shape, const void* data,
                  size_t bytes) {
  Error& error = session.environment.error;
  const pith_port* port = nullptr;
  PITH_TRY(session.find_input(index, port));
  if (session.ties[index].output >= 0)
    return error.fail(Status::kBadArgument, "input \"{}\" is tied, so it cannot be bound: set it instead",
                      {port->name});
  PITH_TRY(session.shape_input(index, type, shape));
  const int64_t needed = session.execution.input(index).bytes();
  if (needed == 0) return session.make_input(index, type, shape);
  if (static_cast<uint64_t>(needed) > bytes) {
    return error.fail(Status::kBadArgument, "input \"{}\" of shape {} needs {} bytes, but its buffer has {}",
                      {port->name, shape, needed, bytes});
  }
  // No op writes to an input.
  session.bound_inputs[index].memory = {static_cast<std::byte*>(const_cast<void*>(data)), bytes};
  session.input_is_set[index] = true;
  return Status::kOk;
}

}  // namespace

Status pith_session::copy_bound_input(size_t index) {
  Tensor& tensor = execution.input(index);
  PITH_TRY(environment.own(tensor));
  std::memmove(tensor.data, bound_inputs[index].memory.data(), static_cast<size_t>(tensor.bytes()));
  return Status::kOk;
}

Status pith_session::attach_buffers() {
  for (size_t i = 0; i < bound_inputs.size(); ++i) {
    if (bound_inputs[i].memory.data() == nullptr) continue;
    execution.input(i).data = bound_inputs[i].memory.data();
    if (!can_read_in_place(*this, i)) PITH_TRY(copy_bound_input(i));
  }
  for (size_t i = 0; i < bound_outputs.size(); ++i) {
    const std::span<std::byte> buffer = bound_outputs[i].memory;
    execution.direct_output(i, is_aligned(buffer.data(), execution.output(i)) ? buffer : std::span<std::byte>());
  }
  for (const Tie& tie : ties) {
    if (tie.output >= 0) execution.direct_output(tie.output, {});
  }
  return Status::kOk;
}

Status pith_session::fill_buffers() {
  for (size_t i = 0; i < bound_outputs.size(); ++i) {
    const auto [buffer, is_optional] = bound_outputs[i];
    const auto bytes = static_cast<size_t>(execution.output(i).bytes());
    if (buffer.data() == nullptr || buffer.data() == results[i].data || (bytes > buffer.size() && is_optional))
      continue;
    if (bytes > buffer.size()) {
      std::ranges::fill(results, pith_tensor{});
      return environment.error.fail(Status::kBadArgument,
                                    "output \"{}\" of shape {} needs {} bytes, but its buffer has {}",
                                    {model.outputs[i].name, execution.output(i).shape, bytes, buffer.size()});
    }
    if (bytes > 0) std::memmove(buffer.data(), pith_session_output(this, i)->data, bytes);
    results[i].data = buffer.data();
  }
  return Status::kOk;
}

pith_status pith_session_bind_input(pith_session* session, size_t index, pith_type type, const int64_t* shape,
                                    size_t rank, const void* data, size_t bytes, pith_error* error) {
  return with_session(session, error, [&] {
    Shape sizes;
    if (index < session->bound_inputs.size() && session->bound_inputs[index].memory.data() != nullptr) {
      session->bound_inputs[index] = {};  // Even if the new buffer is refused.
      session->input_is_set[index] = false;
    }
    PITH_TRY(read_input_shape(shape, rank, data != nullptr, sizes, session->environment.error));
    return bind_input(*session, index, element_of(type), sizes, data, bytes);
  });
}

pith_status pith_session_bind_output(pith_session* session, size_t index, void* data, size_t bytes,
                                     pith_overflow overflow, pith_error* error) {
  return with_session(session, error, [&] {
    Error& report = session->environment.error;
    const int choice = raw_value(overflow);
    if (index >= session->bound_outputs.size())
      return report.fail(Status::kBadArgument, "there is no output {}", {index});
    if (choice != PITH_OVERFLOW_FAILS && choice != PITH_OVERFLOW_SPILLS)
      return report.fail(Status::kBadArgument, "`overflow` cannot be {}", {choice});
    const std::span<std::byte> old = session->bound_outputs[index].memory;
    for (pith_tensor& result : session->results) {  // The app may free the old buffer now.
      if (result.data == old.data()) result = {};
    }
    session->bound_outputs[index] = {{static_cast<std::byte*>(data), data != nullptr ? bytes : 0},
                                     choice == PITH_OVERFLOW_SPILLS};
    return Status::kOk;
  });
}
