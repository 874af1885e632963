#include "converter/import/source.h"
#include <utility>

#include "converter/import/scope.h"
#include "converter/import/sparse/dialects.h"

namespace pith::converter {
namespace {

bool is_half(Element type) { return type == Element::kFloat16 || type == Element::kBfloat16; }

int narrowed(int64_t value, std::string_view name) {
  if (!std::in_range<int32_t>(value)) invalid("its attribute ", in_quotes(name), " is out of range");
  return static_cast<int>(value);
}

const Array& constant_of(const Value* value, size_t input) {
  if (!value->constant) unsupported("its input ", input, " must be a constant");
  return *value->constant;
}

}  // namespace

Operand carry(Builder& builder, Value* value) {
  return {is_half(value->type) ? builder.cast(value, Element::kFloat32) : value, value->type};
}

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) invalid("axis ", axis, " is out of range for a tensor of rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int rank_of(const Value* value) {
  if (!value->shape) throw UnknownRank();
  return value->shape->rank;
}

Source::Source(const onnx::Node& node, int64_t opset_version, Scope& scope)
    : b(scope.builder()),
      opset(opset_version),
      node_(node),
      scope_(scope),
      inputs_read_(node.inputs.size()),
      results_(node.outputs.size()) {}

void Source::substitute_inputs(const std::vector<Value*>& values) {
  substitutes_.clear();
  for (Value* value : values) substitutes_.push_back({value});
}

bool Source::is_given(size_t i) const {
  if (!substitutes_.empty()) return i < substitutes_.size() && substitutes_[i].value != nullptr;
  return i < input_count() && !node_.inputs[i].empty() && scope_.find(node_.inputs[i]).value != nullptr;
}

Value* Source::input(size_t i) {
  if (operand(i).sequence || operand(i).is_present != nullptr) invalid("its input ", i, " is not a tensor");
  return operand(i).value;
}

const Operand& Source::operand(size_t i) {
  if (!is_given(i)) invalid("its input ", i, " is missing");
  if (!substitutes_.empty()) return substitutes_[i];
  inputs_read_[i] = true;
  return scope_.find(node_.inputs[i]);
}

Value* Source::optional(size_t i) { return is_given(i) ? input(i) : nullptr; }

Value* Source::indices(size_t i) {
  Value* value = input(i);
  if (value->type != Element::kInt64 && value->type != Element::kInt32)
    invalid("its input ", i, " must be int32 or int64, not ", operand(i).type);
  return b.cast(value, Element::kInt64);
}

Value* Source::optional_indices(size_t i) { return optional(i) != nullptr ? indices(i) : nullptr; }

std::vector<Value*> Source::inputs() {
  std::vector<Value*> values = {input(0)};
  for (size_t i = 1; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

Value* Source::moved_list(std::string_view attribute, size_t input, int64_t since) {
  if (opset >= since) return optional_indices(input);
  return has(attribute) ? b.integers(integers(attribute)) : nullptr;
}

Integers Source::constant_integers(size_t i) {
  const auto elements = constant_of(b.cast(input(i), Element::kInt64), i).as<int64_t>();
  return {elements.begin(), elements.end()};
}

double Source::constant_real(size_t i) {
  const auto elements = constant_of(b.cast(input(i), Element::kFloat64), i).as<double>();
  if (elements.size() != 1) invalid("its input ", i, " must be a single number");
  return elements[0];
}

bool Source::has(std::string_view name) const { return scope_.attribute(node_, name) != nullptr; }

const onnx::Attribute* Source::find(std::string_view name) {
  const auto own = std::ranges::find(node_.attributes, name, &onnx::Attribute::name);
  if (own != node_.attributes.end()) attributes_read_.insert(own->name);
  return scope_.attribute(node_, name);
}

template <typename T>
std::vector<T> Source::several(std::string_view name, std::vector<T> onnx::Attribute::* list) {
  const onnx::Attribute* attribute = find(name);
  if (attribute == nullptr) return {};
  const size_t held =
      attribute->integers.size() + attribute->floats.size() + attribute->strings.size() + attribute->graphs.size();
  if (held != (attribute->*list).size() || attribute->tensor)
    invalid("its attribute ", in_quotes(name), " has the wrong type");
  return attribute->*list;
}

template <typename T>
T Source::single(std::string_view name, std::vector<T> onnx::Attribute::* list, std::optional<T> fallback) {
  const std::vector<T> values = several(name, list);
  if (values.size() == 1) return values[0];
  if (has(name) || !fallback)
    invalid("its attribute ", in_quotes(name), has(name) ? " must be a single value" : " is missing");
  return *fallback;
}

int64_t Source::integer(std::string_view name, std::optional<int64_t> fallback) {
  return single(name, &onnx::Attribute::integers, fallback);
}
int Source::small(std::string_view name, std::optional<int64_t> fallback) {
  return narrowed(integer(name, fallback), name);
}
float Source::real(std::string_view name, std::optional<float> fallback) {
  return single(name, &onnx::Attribute::floats, fallback);
}

std::string_view Source::string(std::string_view name, std::optional<std::string_view> fallback) {
  return single(name, &onnx::Attribute::strings, fallback);
}

Integers Source::integers(std::string_view name) { return several(name, &onnx::Attribute::integers); }
std::vector<float> Source::reals(std::string_view name) { return several(name, &onnx::Attribute::floats); }
std::vector<std::string_view> Source::strings(std::string_view name) {
  return several(name, &onnx::Attribute::strings);
}

std::vector<int32_t> Source::smalls(std::string_view name) {
  std::vector<int32_t> list;
  for (const int64_t value : integers(name)) list.push_back(narrowed(value, name));
  return list;
}

std::optional<Array> Source::tensor(std::string_view name) {
  const onnx::Attribute* attribute = find(name);
  if (attribute == nullptr) return {};
  if (!attribute->tensor) invalid("its attribute ", in_quotes(name), " must be a tensor");
  return onnx::decode(*attribute->tensor, scope_.context().files);
}

const onnx::Graph& Source::graph(std::string_view name) {
  const onnx::Attribute* attribute = find(name);
  if (attribute == nullptr || attribute->graphs.size() != 1)
    invalid("its attribute ", in_quotes(name), " must be a graph");
  return attribute->graphs[0];
}

size_t Source::find_choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string_view given = string(name, *choices.begin());
  const auto* place = std::ranges::find(choices, given);
  if (place == choices.end()) unsupported("its attribute ", in_quotes(name), " cannot be ", in_quotes(given));
  return static_cast<size_t>(place - choices.begin());
}

void Source::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) find(name);
}

bool Source::wants(size_t output) const { return output < output_count() && scope_.is_needed(node_.outputs[output]); }

void Source::set(size_t output, const Operand& result) {
  if (output < output_count()) results_[output] = result;
}

void Source::set(size_t output, Value* value, std::optional<Element> type) {
  // Only the operators that move elements take the small types, and then in their first input.
  const bool has_first = !type && !inputs_read_.empty() && inputs_read_[0] && is_given(0);
  if (has_first && operand(0).small_type != onnx::SmallType::kNone && operand(0).type == value->type)
    return set(output, {.value = value, .type = value->type, .small_type = operand(0).small_type});
  for (size_t i = 0; !type && value->type == Element::kFloat32 && i < std::min(input_count(), inputs_read_.size());
       ++i) {
    if (inputs_read_[i] && operand(i).value->type == Element::kFloat32) type = operand(i).type;
  }
  set(output, is_half(value->type) ? carry(b, value) : Operand{value, type.value_or(value->type)});
}

void Source::finish() {
  for (const onnx::Attribute& attribute : node_.attributes) {
    // By ONNX's convention, names that start with two underscores are private notes.
    if (!attributes_read_.contains(attribute.name) && !attribute.name.starts_with("__") && has(attribute.name)) {
      unsupported("Pith does not know its attribute ", in_quotes(attribute.name), " in opset ", opset);
    }
  }
  bool guessed = false;
  for (size_t i = 0; i < input_count(); ++i) {
    if (!is_given(i)) continue;
    if (!inputs_read_[i]) unsupported("Pith does not know its input ", i, " in opset ", opset);
    guessed = guessed || operand(i).guessed;
  }
  for (size_t i = 0; i < output_count(); ++i) {
    std::optional<Operand>& result = results_[i];
    if (!result && wants(i)) unsupported("Pith cannot compute its output ", i);
    if (!result) continue;
    result->guessed = result->guessed || guessed;
    if (!result->sites) result->sites = sites_after(*this, result->value);
    scope_.define(node_.outputs[i], *result);
  }
}

}  // namespace pith::converter
