// Runs a node with the app's own functions.
//
// Later nodes were packed for the types, ranks and sizes that the file promises for its outputs. The app that runs the
// model may not be the one that packed it, so each run holds it to those promises.
#include "runtime/api/custom.h"

#include "runtime/api/arguments.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {
namespace {

constexpr int kMostOutputs = 1 << 12;

struct CustomNode {
  CustomNode() = default;
  CustomNode(const CustomNode&) = delete;
  CustomNode& operator=(const CustomNode&) = delete;
  ~CustomNode() {
    if (is_created && custom.destroy != nullptr) custom.destroy(&node);
  }

  pith_operator custom = {};
  pith_node node = {};
  bool is_created = false;
};

// What a pith_result belongs to.
struct ResultOwner {
  const Call* call;
  const pith_result* first;
};

struct StoredTensor {
  pith_tensor tensor;
  Shape shape;
};

// Turns what function(pith_error*) of the app's returns into a status of ours.
template <typename Function>
Status call_app(Error& error, const Function& function) {
  pith_error reason;
  reason.message[0] = '\0';
  const int code = raw_value(function(&reason));
  if (code == PITH_OK) return Status::kOk;
  reason.message[sizeof(reason.message) - 1] = '\0';
  return error.fail(code > 0 && code <= PITH_TIMED_OUT ? static_cast<Status>(code) : Status::kBadInput, "{}",
                    {reason.message[0] != '\0' ? reason.message : "the custom operator failed"});
}

// The file aligns neither wide numbers nor a tensor's bytes.
template <typename T, typename Stored>
Status copy_aligned(const flatbuffers::Vector<Stored>* stored, Pool& memory, const T*& copy, Error& error) {
  std::byte* place = nullptr;
  const size_t bytes = size_of(stored) * sizeof(Stored);
  PITH_TRY(memory.allocate(static_cast<int64_t>(bytes), place, error));
  if (bytes > 0) std::memcpy(place, stored->Data(), bytes);
  copy = reinterpret_cast<const T*>(place);
  return Status::kOk;
}

Status read_strings(const format::Attribute& stored, Pool& memory, pith_attribute& attribute, Error& error) {
  std::span<const char*> strings;
  std::span<size_t> lengths;
  PITH_TRY(memory.make(size_of(stored.strings()), strings, error));
  PITH_TRY(memory.make(size_of(stored.strings()), lengths, error));
  for (int i = 0; i < size_of(stored.strings()); ++i) {
    strings[i] = stored.strings()->Get(i)->c_str();
    lengths[i] = stored.strings()->Get(i)->size();
  }
  attribute.strings = strings.data();
  attribute.string_lengths = lengths.data();
  attribute.count = strings.size();
  return Status::kOk;
}

Status read_tensor(const format::Attribute& stored, Pool& memory, pith_attribute& attribute, Error& error) {
  std::span<StoredTensor> place;
  PITH_TRY(memory.make(1, place, error));
  auto& [tensor, shape] = place[0];
  const int64_t element_bytes = element_size(static_cast<Element>(stored.type()));
  if (element_bytes == 0 || !read_shape(stored.integers(), false, shape) ||
      shape.count() * element_bytes != size_of(stored.bytes()))
    return Status::kOk;  // With a count of zero.
  tensor = {static_cast<pith_type>(stored.type()), shape.rank, shape.begin(), nullptr,
            static_cast<size_t>(shape.count())};
  attribute.tensor = &tensor;
  attribute.count = 1;
  return copy_aligned(stored.bytes(), memory, tensor.data, error);
}

Status read_attribute(const format::Attribute& stored, Pool& memory, pith_attribute& attribute, Error& error) {
  using enum format::AttributeKind;
  const format::AttributeKind kind = stored.kind();
  attribute.name = text_of(stored.name());
  if (kind == Float || kind == Floats) {
    attribute.floats = span_of(stored.floats()).data();
    attribute.count = size_of(stored.floats());
  } else if (kind == Integer || kind == Integers) {
    PITH_TRY(copy_aligned(stored.integers(), memory, attribute.integers, error));
    attribute.count = size_of(stored.integers());
  } else if (kind == String || kind == Strings) {
    PITH_TRY(read_strings(stored, memory, attribute, error));
  } else if (kind == Tensor) {
    PITH_TRY(read_tensor(stored, memory, attribute, error));
  }
  if (kind != Floats && kind != Integers && kind != Strings && attribute.count != 1)
    return error.fail(Status::kBadModel, "its attribute \"{}\" is damaged", {attribute.name});
  attribute.kind = static_cast<pith_attribute_kind>(kind);
  return Status::kOk;
}

const format::Promise& promise_of(const Call& call, size_t output) {
  return *call.as<format::Custom>().outputs()->Get(static_cast<flatbuffers::uoffset_t>(output));
}

Status check(Call& call) {
  PITH_TRY(call.require(size_of(call.as<format::Custom>().outputs()) == std::ssize(call.outputs),
                        "it does not describe each of its outputs"));
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Shape shape;
    call.output(i).type = static_cast<Element>(promise_of(call, i).type());
    PITH_TRY(call.require(call.output(i).element_bytes() > 0 && read_shape(promise_of(call, i).shape(), true, shape),
                          "its output {} has an impossible type or shape", {i}));
  }
  return Status::kOk;
}

Status infer(Call& call) {
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Shape& shape = call.output(i).shape;
    if (!promise_of(call, i).has_rank() || !read_shape(promise_of(call, i).shape(), true, shape))
      return Status::kUndecided;
    for (int axis = 0; axis < shape.rank; ++axis) shape[axis] = shape[axis] < 0 ? call.symbols->fresh() : shape[axis];
  }
  return Status::kOk;
}

// The last of that name. An app's structs may be shorter or longer than this library's.
Status find_operator(const pith_model_options& options, const pith_node& node, pith_operator& found, Error& error) {
  if (options.operator_count > 0) PITH_TRY(require_pointer(options.operators, "operators", error));
  for (size_t i = 0; i < options.operator_count; ++i) {
    const auto* place = reinterpret_cast<const std::byte*>(options.operators) + i * options.operators->size;
    pith_operator custom;
    PITH_TRY(read_operator(reinterpret_cast<const pith_operator*>(place), custom, error));
    if (std::strcmp(custom.domain, node.domain) == 0 && std::strcmp(custom.name, node.op) == 0) found = custom;
  }
  if (found.run != nullptr) return Status::kOk;
  return error.fail(Status::kUnsupported, "the app has not registered a function to run the custom operator \"{}{}{}\"",
                    {node.domain, *node.domain != '\0' ? "." : "", node.op});
}

Status load(Call& call, Loading& loading) {
  Error& error = *call.error;
  pith_node node = {.name = loading.node_name, .input_count = call.inputs.size()};
  std::span<pith_type> types;
  PITH_TRY(describe_custom_node(call.as<format::Custom>(), loading.memory, node, error));
  PITH_TRY(loading.memory.make(std::ssize(call.inputs), types, error));
  for (size_t i = 0; i < types.size(); ++i)
    types[i] = call.optional(i) != nullptr ? static_cast<pith_type>(call.input(i).type) : pith_type{};
  node.input_types = types.data();

  std::span<CustomNode> place;  // It comes last, so that the pool destroys it before what it points to.
  PITH_TRY(loading.memory.make(1, place, error));
  CustomNode& kept = place[0];
  PITH_TRY(find_operator(*loading.options, node, kept.custom, error));
  kept.node = node;
  kept.node.context = kept.custom.context;
  const FloatMode float_mode(Denormals::kKeep);
  if (kept.custom.create != nullptr) {
    PITH_TRY(
        call_app(error, [&](pith_error* reason) { return kept.custom.create(&kept.node, &kept.node.state, reason); }));
  }
  kept.is_created = true;
  loading.packed = &kept;
  return Status::kOk;
}

Status resize(pith_result& result, const Shape& shape, Error& error) {
  const auto& owner = *static_cast<const ResultOwner*>(result.owner);
  const auto index = static_cast<size_t>(&result - owner.first);
  Call call = *owner.call;
  call.error = &error;
  result.data = nullptr;
  Shape promised;
  PITH_TRY(call.require(shape.is_static(), "its output {} cannot have the shape {}", {index, shape}));
  if (promise_of(call, index).has_rank() && read_shape(promise_of(call, index).shape(), true, promised) &&
      conflict(shape, promised)) {
    return call.fail("its output {} has the shape {}, but the model was packed for {}: pack it with the shape function",
                     {index, shape, promised});
  }
  PITH_TRY(call.size_output(index, shape));
  result.rank = shape.rank;
  std::ranges::copy(shape, result.shape);
  result.data = call.output(index).data;
  return Status::kOk;
}

// Gives memory to the outputs whose shapes the shape function knows.
Status size_results(const Call& call, std::span<pith_result> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const auto type = static_cast<Element>(results[i].type);
    PITH_TRY(call.require(type == call.output(i).type,
                          "its output {} is {}, but the model was packed for {}: pack it with the shape function",
                          {i, type, call.output(i).type}));
    if (results[i].rank < 0) continue;
    const Shape shape(std::span(results[i].shape, static_cast<size_t>(results[i].rank)));
    if (shape.is_static()) PITH_TRY(resize(results[i], shape, *call.error));
  }
  return Status::kOk;
}

Status run(Call& call) {
  const auto& kept = *static_cast<const CustomNode*>(call.packed);
  std::byte* memory[2] = {};
  PITH_TRY(call.workspace(0, static_cast<int64_t>(call.inputs.size() * sizeof(pith_tensor)), memory[0]));
  PITH_TRY(call.workspace(1, static_cast<int64_t>(call.outputs.size() * sizeof(pith_result)), memory[1]));
  const std::span inputs(reinterpret_cast<pith_tensor*>(memory[0]), call.inputs.size());
  const std::span results(reinterpret_cast<pith_result*>(memory[1]), call.outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* x = call.optional(i);
    inputs[i] = x == nullptr ? pith_tensor{}
                             : pith_tensor{kept.node.input_types[i], x->rank(), x->shape.begin(), nullptr,
                                           static_cast<size_t>(x->count())};
  }
  for (size_t i = 0; i < results.size(); ++i) results[i] = {kept.node.output_types[i], -1};

  const FloatMode float_mode(Denormals::kKeep);
  ResultOwner owner = {&call, results.data()};
  PITH_TRY(find_custom_shapes(kept.custom, kept.node, inputs.data(), results.data(), *call.error));
  for (pith_result& result : results) {
    result.data = nullptr;
    result.owner = &owner;
  }
  PITH_TRY(size_results(call, results));
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i].data = call.optional(i) != nullptr ? call.input(i).data : nullptr;
  PITH_TRY(call_app(*call.error, [&](pith_error* reason) {
    return kept.custom.run(&kept.node, inputs.data(), results.data(), reason);
  }));
  for (size_t i = 0; i < results.size(); ++i) {
    PITH_TRY(call.require(results[i].data != nullptr, "the custom operator gave its output {} no shape", {i}));
    PITH_TRY(call.require(results[i].data == call.output(i).data, "the custom operator moved its output {}", {i}));
  }
  return Status::kOk;
}

}  // namespace

Status read_operator(const pith_operator* given, pith_operator& custom, Error& error) {
  PITH_TRY(require_pointer(given, "custom", error));
  PITH_TRY(read_options(given, custom, error));
  PITH_TRY(require_pointer(custom.domain, "domain", error));
  return require_pointer(custom.name, "name", error);
}

Status describe_custom_node(const format::Custom& stored, Pool& memory, pith_node& node, Error& error) {
  std::span<pith_attribute> attributes;
  std::span<pith_type> types;
  PITH_TRY(memory.make(size_of(stored.attributes()), attributes, error));
  PITH_TRY(memory.make(size_of(stored.outputs()), types, error));
  for (int i = 0; i < size_of(stored.attributes()); ++i)
    PITH_TRY(read_attribute(*stored.attributes()->Get(i), memory, attributes[i], error));
  for (int i = 0; i < size_of(stored.outputs()); ++i)
    types[i] = static_cast<pith_type>(stored.outputs()->Get(i)->type());
  node.domain = text_of(stored.domain());
  node.op = text_of(stored.name());
  node.version = stored.version();
  node.output_count = types.size();
  node.output_types = types.data();
  node.attribute_count = attributes.size();
  node.attributes = attributes.data();
  return Status::kOk;
}

Status find_custom_shapes(const pith_operator& custom, const pith_node& node, const pith_tensor* inputs,
                          pith_result* outputs, Error& error) {
  if (custom.shape == nullptr) return Status::kOk;
  PITH_TRY(call_app(error, [&](pith_error* reason) { return custom.shape(&node, inputs, outputs, reason); }));
  for (size_t i = 0; i < node.output_count; ++i) {
    const auto type = static_cast<Element>(std::clamp(raw_value(outputs[i].type), 0, 255));
    if (element_size(type) == 0 || outputs[i].rank > kMaxRank)
      return error.fail(Status::kBadInput, "the shape function gave its output {} an impossible type or rank", {i});
  }
  return Status::kOk;
}

extern const Op kCustomOp = {.operands = {kAnyType | kOptional | kRepeats},
                             .most_outputs = kMostOutputs,
                             .traits = kSizesItself | kVaries,
                             .check = check,
                             .infer = infer,
                             .load = load,
                             .run = run};

}  // namespace pith::runtime

using namespace pith::runtime;

const pith_attribute* pith_node_attribute(const pith_node* node, const char* name) {
  for (size_t i = 0; node != nullptr && name != nullptr && i < node->attribute_count; ++i) {
    if (std::strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
  }
  return nullptr;
}

pith_status pith_result_resize(pith_result* result, const int64_t* shape, size_t rank, pith_error* error) {
  Error report(error);
  if (result == nullptr || result->owner == nullptr || (shape == nullptr && rank > 0))
    return to_c(report.fail(Status::kBadArgument, "only a run function can resize, with a shape and an output of its"));
  if (rank > kMaxRank)
    return to_c(report.fail(Status::kUnsupported, "an output has rank {}, but the limit is {}", {rank, kMaxRank}));
  return to_c(resize(*result, Shape(std::span(shape, rank)), report));
}
