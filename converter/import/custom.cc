// Packing needs the types of a custom node's outputs, and gains from their shapes. Both come from the shape function
// where there is one. They are stored as promises, which each run checks, so a wrong hint or guess ends in an error.
#include "converter/import/custom.h"

#include "converter/import/scope.h"
#include "runtime/api/custom.h"

namespace pith::converter {
namespace {

std::string qualified_name(std::string_view domain, std::string_view name) {
  return domain.empty() ? std::string(name) : text(domain, ".", name);
}

// Old files leave the kind out.
format::AttributeKind stored_kind_of(const onnx::Attribute& attribute) {
  using enum format::AttributeKind;
  if (attribute.tensor) return Tensor;
  for (const format::AttributeKind kind : {Float, Integer, String, Floats, Integers, Strings}) {
    if (attribute.type == static_cast<int>(kind)) return kind;
  }
  if (attribute.type != 0 || !attribute.graphs.empty())
    unsupported("its attribute ", in_quotes(attribute.name), " is not made of numbers or strings, nor a tensor");
  if (!attribute.floats.empty()) return attribute.floats.size() == 1 ? Float : Floats;
  if (!attribute.strings.empty()) return attribute.strings.size() == 1 ? String : Strings;
  return attribute.integers.size() == 1 ? Integer : Integers;
}

format::AttributeT stored_attribute(Source& s, std::string_view name, format::AttributeKind kind) {
  using enum format::AttributeKind;
  format::AttributeT stored = {.name = std::string(name), .kind = kind};
  if (kind == Float || kind == Floats) {
    stored.floats = s.reals(name);
  } else if (kind == Integer || kind == Integers) {
    stored.integers = s.integers(name);
  } else if (kind == String || kind == Strings) {
    for (const std::string_view string : s.strings(name)) stored.strings.emplace_back(string);
  } else {
    const Array tensor = s.tensor(name).value();
    const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.bytes().data());
    stored.type = static_cast<format::Type>(tensor.type());
    stored.integers.assign(tensor.shape().begin(), tensor.shape().end());
    stored.bytes.assign(bytes, bytes + tensor.size_bytes());
  }
  return stored;
}

// What the shape function says of the outputs, as far as that can be believed.
std::vector<pith_result> ask_for_shapes(const Source& s, const pith_operator& custom, const format::CustomT& table,
                                        const std::vector<Value*>& values) {
  std::vector<std::array<int64_t, runtime::kMaxRank>> sizes(values.size());
  std::vector<pith_tensor> inputs(values.size());
  std::vector<pith_type> types(values.size());
  bool has_ranks = true;
  bool has_sizes = true;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == nullptr) continue;
    const Value& value = *values[i];
    sizes[i].fill(-1);
    for (int axis = 0; axis < value.rank(); ++axis) sizes[i][axis] = std::max<Dim>((*value.shape)[axis], -1);
    types[i] = static_cast<pith_type>(value.type);
    inputs[i] = {types[i], value.rank(), sizes[i].data(), nullptr,
                 value.has_static_shape() ? static_cast<size_t>(value.shape->count()) : 0};
    has_ranks = has_ranks && value.shape;
    has_sizes = has_sizes && value.has_static_shape();
  }
  std::vector<pith_result> unknown(table.outputs.size());
  for (size_t i = 0; i < unknown.size(); ++i) unknown[i] = {static_cast<pith_type>(table.outputs[i]->type), -1};

  format::OpUnion op;
  op.Set(format::CustomT(table));
  const flatbuffers::DetachedBuffer stored = serialize(op);
  const pith_allocator allocator = runtime::system_allocator();
  runtime::Pool memory(allocator);
  const std::string name(s.node().name);
  pith_node node = {
      .context = custom.context, .name = name.c_str(), .input_count = values.size(), .input_types = types.data()};
  std::vector<pith_result> results = unknown;
  or_throw([&](runtime::Error& error) {
    PITH_TRY(runtime::describe_custom_node(*flatbuffers::GetRoot<format::Custom>(stored.data()), memory, node, error));
    const Status status = runtime::find_custom_shapes(custom, node, inputs.data(), results.data(), error);
    if (status == Status::kOk || has_sizes) return status;
    results = unknown;
    return Status::kOk;
  });
  // Arithmetic on a -1 can give what looks like a size.
  for (pith_result& result : results) {
    if (!has_ranks) result.rank = -1;
    if (!has_sizes) std::ranges::fill(result.shape, -1);
  }
  return results;
}

format::PromiseT promise_for(const pith_result& result, int guessed_rank) {
  format::PromiseT promise = {.type = static_cast<format::Type>(result.type)};
  const int rank = result.rank >= 0 ? result.rank : guessed_rank;
  promise.has_rank = rank >= 0 && rank <= runtime::kMaxRank;
  for (int axis = 0; promise.has_rank && axis < rank; ++axis)
    promise.shape.push_back(result.rank >= 0 ? std::max<Dim>(result.shape[axis], -1) : -1);
  return promise;
}

}  // namespace

void CustomOperators::add(const pith_operator* given) {
  pith_operator custom;
  or_throw([&](runtime::Error& error) { return runtime::read_operator(given, custom, error); });
  operators_[qualified_name(custom.domain, custom.name)] = {.shape = custom.shape, .context = custom.context};
}

void CustomOperators::add(std::string_view domain_and_name) {
  if (domain_and_name.empty()) bad_option("the name is missing");
  operators_.try_emplace(std::string(domain_and_name));
}

const pith_operator* CustomOperators::find(std::string_view domain, std::string_view name) const {
  const auto place = empty() ? operators_.end() : operators_.find(qualified_name(domain, name));
  return place != operators_.end() ? &place->second : nullptr;
}

void import_custom(Source& s, const pith_operator& custom) {
  const onnx::Node& node = s.node();
  format::CustomT table;
  table.domain = node.domain;
  table.name = node.op_type;
  table.version = s.opset;
  for (const onnx::Attribute& own : node.attributes) {
    if (const onnx::Attribute* attribute = s.scope().attribute(node, own.name)) {
      table.attributes.push_back(
          std::make_unique<format::AttributeT>(stored_attribute(s, own.name, stored_kind_of(*attribute))));
    }
  }
  std::vector<Value*> inputs(s.input_count());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = s.is_given(i) ? s.b.cast(s.input(i), s.operand(i).type) : nullptr;
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  const Value* first = inputs.empty() ? nullptr : inputs[0];

  std::vector<int> likely_ranks;
  for (const std::string_view name : node.outputs) {
    const onnx::ValueInfo hint = s.scope().hint(name).value_or(onnx::ValueInfo());
    const Element like_first = first != nullptr ? first->type : Element::kFloat32;
    const Element type = hint.element_type != 0 ? onnx::element_type(hint.element_type) : like_first;
    table.outputs.push_back(std::make_unique<format::PromiseT>());
    table.outputs.back()->type = static_cast<format::Type>(type);
    likely_ranks.push_back(hint.shape ? static_cast<int>(hint.shape->size()) : first != nullptr ? first->rank() : -1);
  }
  const std::vector<pith_result> results = ask_for_shapes(s, custom, table, inputs);
  for (size_t i = 0; i < results.size(); ++i)
    *table.outputs[i] = promise_for(results[i], s.scope().context().guesses_ranks ? likely_ranks[i] : -1);

  const std::vector<Value*> outputs = s.b.add(format::CustomT(table), inputs, results.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    // The op gives no shapes where an input or another output has no rank.
    if (!outputs[i]->shape && table.outputs[i]->has_rank) {
      outputs[i]->shape.emplace();
      for (const Dim size : table.outputs[i]->shape)
        outputs[i]->shape->push_back(size < 0 ? s.b.graph().symbols->fresh() : size);
    }
    s.set(i, carry(s.b, outputs[i]));
  }
}

}  // namespace pith::converter
