// Quantized operators, spelled out in float with the same rounding and clipping.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/import/scope.h"

namespace pith::converter {
namespace {

// Shapes a scale or a zero point so that it broadcasts with x.
Term spread(Builder& b, Value* parameter, Value* x, int64_t axis, int64_t block = 0) {
  if (parameter->has_static_shape() && parameter->shape->count() == 1 && block == 0)
    return {b, b.reshape(parameter, b.integers({}))};
  if (block == 0) return {b, along_axis(b, parameter, resolve_axis(axis, rank_of(x)), x->rank())};
  return {b, b.gather(parameter, Term(b, b.count_to(b.size_of(x, axis))) / static_cast<double>(block),
                      static_cast<int>(axis))};
}

Term centered(Builder& b, Value* x, Value* zero_point, int64_t axis, int64_t block = 0) {
  const Term values = Term(b, x).to(Element::kFloat32);
  return zero_point != nullptr ? values - spread(b, zero_point, x, axis, block).to(Element::kFloat32) : values;
}

Value* saturated(Source& s, const Term& steps, Value* zero_point, Element type) {
  if (kernels::element_size(type) > 2 || type == Element::kFloat16 || type == Element::kBfloat16 ||
      type == Element::kBool)
    unsupported("Pith cannot quantize to ", type);
  const int bits = 8 * static_cast<int>(kernels::element_size(type));
  const float lowest = type == Element::kInt8 || type == Element::kInt16 ? -std::ldexp(1.0F, bits - 1) : 0;
  s.scope().note_precision(bits);
  Term whole = steps.apply(UnaryKind::Round);
  if (zero_point != nullptr) whole = whole + Term(s.b, zero_point).to(Element::kFloat32);
  return whole.apply(UnaryKind::Clamp, lowest, lowest + std::ldexp(1.0F, bits) - 1).to(type);
}

void quantize(Source& s) {
  s.ignore({"saturate", "precision", "output_dtype"});
  const Term x = term(s, 0).to(Element::kFloat32);
  const auto parameter = [&](size_t i) {
    return spread(s.b, s.input(i), x, s.integer("axis", 1), s.integer("block_size", 0));
  };
  const Element type = s.optional(2) != nullptr            ? s.input(2)->type
                       : s.integer("output_dtype", 0) != 0 ? onnx::element_type(s.integer("output_dtype"))
                                                           : Element::kUint8;
  const Term steps = x / parameter(1).to(Element::kFloat32);
  s.set(saturated(s, steps, s.optional(2) != nullptr ? static_cast<Value*>(parameter(2)) : nullptr, type));
}

void dequantize(Source& s) {
  const int64_t axis = s.integer("axis", 1);
  const int64_t block = s.integer("block_size", 0);
  const Term steps = centered(s.b, s.input(0), s.optional(2), axis, block);
  s.set(0, steps * spread(s.b, s.input(1), s.input(0), axis, block),
        s.integer("output_dtype", 0) != 0 ? onnx::element_type(s.integer("output_dtype")) : s.operand(1).type);
}

void quantize_dynamically(Source& s) {
  const Term x = term(s, 0);
  const Term low = x.reduce(ReduceKind::Min, nullptr, false).with(BinaryKind::Min, x.number(0));
  const Term span = x.reduce(ReduceKind::Max, nullptr, false).with(BinaryKind::Max, x.number(0)) - low;
  const Term scale = span.equals(x.number(0)).choose(x.number(1), span / 255);
  Value* zero_point = saturated(s, low * -1 / scale, nullptr, Element::kUint8);
  s.set(saturated(s, x / scale, zero_point, Element::kUint8));
  s.set(1, scale);
  s.set(2, zero_point);
}

}  // namespace

Importers quantization_importers() {
  constexpr std::string_view kLimits = "8 and 16 bits. The layers between them compute in float.";
  return {{"DequantizeLinear", dequantize, kLimits},
          {"DynamicQuantizeLinear", quantize_dynamically, kLimits},
          {"QuantizeLinear", quantize, kLimits}};
}

}  // namespace pith::converter
