// Setting a session's inputs, and explaining why one does not fit.
#include "runtime/api/arguments.h"
#include "runtime/api/session.h"

namespace pith::runtime {
namespace {

bool fits(const pith_port& port, const Shape& shape) {
  return port.rank < 0 || !conflict(Shape(std::span(port.shape, port.rank)), shape);
}

const char* hint_for(const pith_port& port, const Shape& shape) {
  if (shape.rank >= 3) {
    Shape moved = shape;
    std::rotate(&moved[1], &moved.back(), &moved.back() + 1);
    if (fits(port, moved)) return " (is the data channels-last?)";
    moved = shape;
    std::rotate(&moved[1], &moved[2], &moved.back() + 1);
    if (fits(port, moved)) return " (is the data channels-first?)";
  }
  Shape batched = {1};
  for (const Dim size : shape.slice(0, std::min(shape.rank, kMaxRank - 1))) batched.push_back(size);
  return shape.rank < kMaxRank && fits(port, batched) ? " (is the batch axis missing?)" : "";
}

Status map_input(pith_session& session, size_t index, const pith_type& type, const int64_t* sizes, size_t rank,
                 bool has_data) {
  Shape shape;
  PITH_TRY(read_input_shape(sizes, rank, has_data, shape, session.environment.error));
  return session.make_input(index, element_of(type), shape);
}

Status find_port(std::span<const pith_port> ports, const char* role, const char* name, size_t* index, Error& error) {
  PITH_TRY(require_pointer(name, "name", error));
  PITH_TRY(require_pointer(index, "index", error));
  for (*index = 0; *index < ports.size(); ++*index) {
    if (std::strcmp(ports[*index].name, name) == 0) return Status::kOk;
  }
  const Status status = error.fail(Status::kBadArgument, "the model has no {} \"{}\"", {role, name});
  for (const pith_port& port : ports) error.append(&port == ports.data() ? "; it has \"{}\"" : ", \"{}\"", {port.name});
  return status;
}

}  // namespace

Status read_caller_shape(const int64_t* sizes, size_t rank, Shape& shape, Error& error) {
  if (rank > kMaxRank)
    return error.fail(Status::kBadInput, "an input has rank {}, but the limit is {}", {rank, kMaxRank});
  if (rank > 0) PITH_TRY(require_pointer(sizes, "shape", error));
  shape = Shape(std::span(sizes, rank));
  return Status::kOk;
}

Status read_input_shape(const int64_t* sizes, size_t rank, bool has_data, Shape& shape, Error& error) {
  PITH_TRY(read_caller_shape(sizes, rank, shape, error));
  return has_data || std::ranges::count(shape, 0) > 0 ? Status::kOk
                                                      : error.fail(Status::kBadArgument, "`data` is null");
}

Status check_input_shape(const pith_port& port, const Shape& shape, Error& error) {
  if (!shape.is_static() || !shape.is_possible())
    return error.fail(Status::kBadInput, "input \"{}\" cannot have shape {}", {port.name, shape});
  if (fits(port, shape)) return Status::kOk;
  const Status status =
      error.fail(Status::kBadInput, "input \"{}\" has shape {}, but the model takes ", {port.name, shape});
  append_declared_shape(port, error);
  error.append(hint_for(port, shape));
  return status;
}

void append_declared_shape(const pith_port& port, Error& error) {
  error.append("[");
  for (int axis = 0; axis < port.rank; ++axis) {
    const char* name = port.dimension_names[axis];
    error.append(axis > 0 ? ",{}" : "{}",
                 {port.shape[axis] >= 0 ? Detail(port.shape[axis]) : Detail(*name != '\0' ? name : "?")});
  }
  error.append(port.rank < 0 ? "...]" : "]");
}

}  // namespace pith::runtime

using namespace pith::runtime;

Status pith_session::find_input(size_t index, const pith_port*& port) {
  port = index < model.all_inputs.size() ? &model.all_inputs[index] : nullptr;
  if (port != nullptr) return Status::kOk;
  const Status status = environment.error.fail(Status::kBadArgument, "there is no input {}; the model has {}",
                                               {index, model.inputs.size()});
  for (const pith_port& input : model.inputs)
    environment.error.append(&input == model.inputs.data() ? ": \"{}\"" : ", \"{}\"", {input.name});
  return status;
}

Status pith_session::shape_input(size_t index, Element type, const Shape& shape) {
  Error& error = environment.error;
  const pith_port* port = nullptr;
  PITH_TRY(find_input(index, port));
  Tensor& tensor = execution.input(index);
  input_is_set[index] = false;
  bound_inputs[index] = {};
  if (type != tensor.type)
    return error.fail(Status::kBadInput, "input \"{}\" is {}, but the model takes {}", {port->name, type, tensor.type});

  PITH_TRY(check_input_shape(*port, shape, error));
  if (shape.count() > 0) part_from_output(index);
  ties[index].is_due = false;
  ties[index].given_shape = shape;
  for (size_t i = 0; i < results.size(); ++i) {
    if (model.program.values[model.program.outputs[i]].root == static_cast<int>(index)) results[i].data = nullptr;
  }
  tensor.shape = shape;
  tensor.room = 0;
  return Status::kOk;
}

Status pith_session::make_input(size_t index, Element type, const Shape& shape) {
  PITH_TRY(shape_input(index, type, shape));
  PITH_TRY(environment.own(execution.input(index)));
  input_is_set[index] = true;
  return Status::kOk;
}

void pith_session::restore_input(size_t index) {
  const Tensor& value = model.defaults[index - model.inputs.size()];
  Tensor& tensor = execution.input(index);
  part_from_output(index);
  bound_inputs[index] = {};
  ties[index].is_due = false;
  ties[index].given_shape = tensor.shape = value.shape;
  tensor.room = 0;
  tensor.data = value.data;
  input_is_set[index] = true;
}

pith_status pith_session_find_input(const pith_session* session, const char* name, size_t* index, pith_error* error) {
  Error report(error);
  if (session == nullptr) return to_c(require_pointer(session, "session", report));
  return to_c(find_port(session->model.all_inputs, "input", name, index, report));
}

pith_status pith_session_find_output(const pith_session* session, const char* name, size_t* index, pith_error* error) {
  Error report(error);
  if (session == nullptr) return to_c(require_pointer(session, "session", report));
  return to_c(find_port(session->model.outputs, "output", name, index, report));
}

pith_status pith_session_restore_input(pith_session* session, size_t index, pith_error* error) {
  return with_session(session, error, [&] {
    const pith_port* port = nullptr;
    PITH_TRY(session->find_input(index, port));
    if (index < session->model.inputs.size())
      return session->environment.error.fail(Status::kBadArgument, "input \"{}\" has no default value", {port->name});
    session->restore_input(index);
    return Status::kOk;
  });
}

pith_status pith_session_set_input(pith_session* session, size_t index, pith_type type, const int64_t* shape,
                                   size_t rank, const void* data, pith_error* error) {
  return with_session(session, error, [&] {
    PITH_TRY(map_input(*session, index, type, shape, rank, data != nullptr));
    const Tensor& tensor = session->execution.input(index);
    // An output that is fed back may be a view of this very input.
    if (tensor.bytes() > 0) std::memmove(tensor.data, data, static_cast<size_t>(tensor.bytes()));
    return Status::kOk;
  });
}

int pith_session_has_input(const pith_session* session, size_t index) {
  return session != nullptr && index < session->input_is_set.size() && session->input_is_set[index] ? 1 : 0;
}

pith_status pith_session_map_input(pith_session* session, size_t index, pith_type type, const int64_t* shape,
                                   size_t rank, void** data, pith_error* error) {
  return with_session(session, error, [&] {
    PITH_TRY(require_pointer(static_cast<void*>(data), "data", session->environment.error));
    PITH_TRY(map_input(*session, index, type, shape, rank, true));
    *data = session->execution.input(index).data;
    return Status::kOk;
  });
}
