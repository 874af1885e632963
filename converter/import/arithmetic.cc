// Functions of several elements, with broadcasting, and casts.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/import/scope.h"
#include "converter/import/small_types.h"

namespace pith::converter {
namespace {

// Before opset 7, it may be lined up with the first from `axis` on, rather than with its end.
Term second_operand(Source& s) {
  Builder& b = s.b;
  const Term x = term(s, 1);
  if (s.opset >= 7) return x;
  s.ignore({"axis"});
  if (!s.flag("broadcast") || !s.has("axis")) return x;
  const int axis = s.small("axis");
  const Term from_axis_on = axis < 0 ? Term(b, b.integer(-int64_t{axis})) : counted_rank(b, s.input(0)) - axis;
  const Term missing = (from_axis_on - counted_rank(b, x)).with(BinaryKind::Max, b.integer(0));
  return {b, b.reshape(x, b.concat({b.shape_of(x), b.expand(b.integer(1), b.unsqueeze(missing, {0}))}))};
}

template <BinaryKind kKind>
void plain(Source& s) {
  s.set(term(s, 0).with(kKind, second_operand(s)));
}

template <BinaryKind kKind>
void swapped(Source& s) {
  s.set(second_operand(s).with(kKind, s.input(0)));
}

// Before opset 7, a vector has a slope for each channel.
void parametric_relu(Source& s) {
  const Term x = term(s, 0);
  const Term slope = term(s, 1);
  s.set(x.with(BinaryKind::PRelu, s.opset < 7 && slope->rank() == 1 ? along_channels(s.b, slope, x) : slope));
}

template <BinaryKind kKind, bool kAverages = false>
void variadic(Source& s) {
  Term result = term(s, 0);
  for (size_t i = 1; i < s.input_count(); ++i) result = result.with(kKind, s.input(i));
  s.set(kAverages ? result / static_cast<double>(s.input_count()) : result);
}

void power(Source& s) {
  const Term base = term(s, 0);
  const Term exponent = second_operand(s);
  const bool is_scalar =
      exponent->constant && exponent->constant->count() == 1 && exponent->rank() <= std::max(base->rank(), 0);
  const double fixed = is_scalar ? s.constant_real(1) : 0;
  if (fixed == 2 || fixed == 3) {
    s.set(fixed == 2 ? base * base : base * base * base);
    return;
  }
  const bool mixed = exponent->type == Element::kFloat64 || (is_float(exponent->type) && !is_float(base->type));
  const Element type = mixed ? Element::kFloat64 : is_float(base->type) ? base->type : Element::kInt64;
  const Term wide = base.to(type);
  s.set(0, wide.with(BinaryKind::Pow, exponent.to(type)).to(base->type), s.operand(0).type);
}

void shift(Source& s) {
  if (!s.has("direction")) invalid("it has no direction");
  s.set(term(s, 0).with(s.choice("direction", {"LEFT", "RIGHT"}) == 0 ? BinaryKind::ShiftLeft : BinaryKind::ShiftRight,
                        s.input(1)));
}

// Before opset 6, it may go by its name.
int64_t cast_target(Source& s) {
  const onnx::Attribute* given = s.scope().attribute(s.node(), "to");
  if (s.opset >= 6 || given == nullptr || given->strings.empty()) return s.integer("to");
  return s.choice<int64_t>("to", {"UNDEFINED", "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING",
                                  "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"});
}

void cast_to(Source& s, int64_t onnx_type) {
  const SmallRounding rounding = {s.flag("saturate", true),
                                  s.choice<PowerRounding>("round_mode", {"up", "down", "nearest"})};
  const Operand& x = s.operand(0);
  if (const onnx::SmallType small = onnx::small_type(onnx_type); small != onnx::SmallType::kNone) {
    if (!s.input(0)->constant) s.scope().note_precision(8);
    return s.set(0, x.small_type == small ? x : cast_to_small(s.b, x.value, small, rounding));
  }
  const Element type = onnx::element_type(onnx_type);
  s.set(0, x.type == type && x.small_type == onnx::SmallType::kNone ? x : carry(s.b, s.b.cast(s.input(0), type)));
}

void cast_like(Source& s) {
  const Operand& like = s.operand(1);
  cast_to(s,
          like.small_type != onnx::SmallType::kNone ? static_cast<int>(like.small_type) : static_cast<int>(like.type));
}

}  // namespace

Importers arithmetic_importers() {
  using enum BinaryKind;
  constexpr std::string_view kTypes = "No strings, and no 6-bit floats.";
  return {
      {"Add", plain<Add>},
      {"And", plain<And>},
      {"BitShift", shift},
      {"BitwiseAnd", plain<And>},
      {"BitwiseNot", [](Source& s) { s.set(term(s, 0).with(Xor, term(s, 0).number(-1))); }},
      {"BitwiseOr", plain<Or>},
      {"BitwiseXor", plain<Xor>},
      {"Cast", [](Source& s) { cast_to(s, cast_target(s)); }, kTypes},
      {"CastLike", cast_like, kTypes},
      {"Div", plain<Div>},
      {"Equal", plain<Equal>},
      {"Greater", swapped<Less>},
      {"GreaterOrEqual", swapped<LessOrEqual>},
      {"Less", plain<Less>},
      {"LessOrEqual", plain<LessOrEqual>},
      {"Max", variadic<Max>},
      {"Mean", variadic<Add, true>},
      {"Min", variadic<Min>},
      {"Mod", [](Source& s) { s.set(term(s, 0).with(s.flag("fmod") ? Fmod : Mod, s.input(1))); }},
      {"Mul", plain<Mul>},
      {"Not", [](Source& s) { s.set(term(s, 0).negated()); }},
      {"Or", plain<Or>},
      {"PRelu", parametric_relu},
      {"Pow", power},
      {"Sub", plain<Sub>},
      {"Sum", variadic<Add>},
      {"Where", [](Source& s) { s.set(s.b.add(format::SelectT{}, s.inputs())); }},
      {"Xor", plain<Xor>},
  };
}

}  // namespace pith::converter
