// Operators that make tensors from attributes and sizes, or pass one on.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/import/scope.h"
#include "converter/import/small_types.h"

namespace pith::converter {
namespace {

Array constant_array(Source& s) {
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (std::optional<Array> array = s.tensor(name)) return *array;
  }
  const bool scalar = s.has("value_float") || s.has("value_int");
  if (s.has("value_float") || s.has("value_floats")) {
    const std::vector<float> list = scalar ? std::vector{s.real("value_float")} : s.reals("value_floats");
    return Array::of<float>(Element::kFloat32, scalar ? Shape{} : Shape{std::ssize(list)}, list);
  }
  if (!s.has("value_int") && !s.has("value_ints")) unsupported("it holds no numbers, and Pith has no strings");
  const Integers list = scalar ? Integers{s.integer("value_int")} : s.integers("value_ints");
  return Array::of<int64_t>(Element::kInt64, scalar ? Shape{} : Shape{std::ssize(list)}, list);
}

// Of the attribute "value", as it is stored.
Operand value_operand(Source& s, Value* stored) {
  const onnx::Attribute* value = s.scope().attribute(s.node(), "value");
  return from_stored(s.b, stored,
                     value != nullptr && value->tensor ? onnx::small_type(*value->tensor) : onnx::SmallType::kNone);
}

void constant_of_shape(Source& s) {
  const Array value = s.tensor("value").value_or(Array(Element::kFloat32, {}));
  if (value.count() != 1) invalid("its value must be a single number");
  Operand result = value_operand(s, s.b.constant(value.viewed_as({})));
  result.value = s.b.expand(result.value, s.indices(0));
  s.set(0, result);
}

void range(Source& s) {
  s.ignore({"stash_type"});
  std::vector<Value*> bounds = s.inputs();
  for (Value*& bound : bounds) bound = widen(s.b, bound);
  s.set(s.b.cast(s.b.add(format::RangeT{}, bounds), s.input(0)->type));
}

// The column minus the row, at each place of x's last two axes.
Term diagonal_numbers(Builder& b, Value* x) {
  const Term rows(b, b.unsqueeze(b.count_to(b.size_of(x, -2)), {1}));
  return Term(b, b.count_to(b.size_of(x, -1))) - rows;
}

void eye_like(Source& s) {
  const Element type = s.has("dtype") ? onnx::element_type(s.integer("dtype")) : s.operand(0).type;
  const Term numbers = diagonal_numbers(s.b, s.input(0));
  s.set(0, carry(s.b, numbers.equals(s.b.integer(s.integer("k", 0))).to(type)));
}

void triangle(Source& s) {
  const Term x = term(s, 0);
  const Term numbers = diagonal_numbers(s.b, x);
  const Term k(s.b, s.optional(1) != nullptr ? s.indices(1) : s.b.integer(0));
  const Term kept = s.flag("upper", true) ? k.at_most(numbers) : numbers.at_most(k);
  s.set(kept.choose(x, x.number(0)));
}

void dropout(Source& s) {
  s.ignore({"seed", "ratio"});
  const bool has_ratio = s.optional(1) != nullptr;
  const bool trains =
      s.opset < 7 ? !s.flag("is_test", true) && s.real("ratio", 0.5F) != 0
                  : s.optional(2) != nullptr && s.constant_real(2) != 0 && (!has_ratio || s.constant_real(1) != 0);
  if (trains) {
    unsupported("it is in training mode: export the model in evaluation mode");
  }
  s.set(0, s.operand(0));
  if (!s.wants(1)) return;
  Value* one = s.b.scalar(1, s.opset < 10 ? s.input(0)->type : Element::kBool);
  s.set(1, s.b.expand(one, s.b.shape_of(s.input(0))));
}

}  // namespace

Importers constant_importers() {
  return {
      {"Constant",
       [](Source& s) {
         const Array array = constant_array(s);
         s.scope().context().nodes_left -=
             std::ssize(array.bytes()) / 4096;  // A function may repeat it any number of times.
         s.set(0, value_operand(s, s.b.model_constant(array)));
       }},
      {"ConstantOfShape", constant_of_shape},
      {"Dropout", dropout, "Not in training mode."},
      {"EyeLike", eye_like},
      {"Identity", [](Source& s) { s.set(0, s.operand(0)); }},
      {"Range", range},
      {"Trilu", triangle},
  };
}

}  // namespace pith::converter
