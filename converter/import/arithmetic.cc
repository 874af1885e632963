// Functions of several elements, with broadcasting, and casts.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

template <BinaryKind kKind>
void plain(Source& s) {
  s.set(term(s, 0).with(kKind, s.input(1)));
}

template <BinaryKind kKind>
void swapped(Source& s) {
  s.set(term(s, 1).with(kKind, s.input(0)));
}

template <BinaryKind kKind, bool kAverages = false>
void variadic(Source& s) {
  Term result = term(s, 0);
  for (size_t i = 1; i < s.input_count(); ++i) result = result.with(kKind, s.input(i));
  s.set(kAverages ? result / static_cast<double>(s.input_count()) : result);
}

void power(Source& s) {
  const Term base = term(s, 0);
  const Term exponent = term(s, 1);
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

void cast_to(Source& s, Element type) {
  s.ignore({"saturate", "round_mode"});  // They concern only the eight-bit floats.
  s.set(0, s.operand(0).type == type ? s.operand(0) : carry(s.b, s.b.cast(s.input(0), type)));
}

}  // namespace

Importers arithmetic_importers() {
  using enum BinaryKind;
  constexpr std::string_view kTypes = "No strings, and no types narrower than a byte or floats of one byte.";
  return {
      {"Add", plain<Add>},
      {"And", plain<And>},
      {"BitShift", shift},
      {"BitwiseAnd", plain<And>},
      {"BitwiseNot", [](Source& s) { s.set(term(s, 0).with(Xor, term(s, 0).number(-1))); }},
      {"BitwiseOr", plain<Or>},
      {"BitwiseXor", plain<Xor>},
      {"Cast", [](Source& s) { cast_to(s, onnx::element_type(s.integer("to"))); }, kTypes},
      {"CastLike", [](Source& s) { cast_to(s, s.operand(1).type); }, kTypes},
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
      {"PRelu", plain<PRelu>},
      {"Pow", power},
      {"Sub", plain<Sub>},
      {"Sum", variadic<Add>},
      {"Where", [](Source& s) { s.set(s.b.add(format::SelectT{}, s.inputs())); }},
      {"Xor", plain<Xor>},
  };
}

}  // namespace pith::converter
