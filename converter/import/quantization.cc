// To and from quantized tensors.
#include "converter/import/quantization.h"

#include "converter/import/importers.h"
#include "converter/import/scope.h"
#include "converter/ir/fold_narrow.h"

namespace pith::converter {
namespace {

bool is_byte(Element type) { return type == Element::kInt8 || type == Element::kUint8; }

// Shapes a scale or a zero point so that it broadcasts with x.
Term spread(Builder& b, Value* parameter, Value* x, const Scaling& scaling) {
  parameter = b.cast(parameter, Element::kFloat32);
  if (scaling.block != 0)
    return {b, b.gather(parameter, Term(b, b.count_to(b.size_of(x, scaling.axis))) / static_cast<double>(scaling.block),
                        static_cast<int>(scaling.axis))};
  if (is_one_element(parameter)) return {b, b.reshape(parameter, b.integers({}))};
  return parameter->rank() > 1 ? Term(b, parameter) : along_axis_of(b, parameter, x, scaling.axis);
}

bool suits_the_ops(const Scaling& scaling, Element type) {
  return is_byte(type) && scaling.block == 0 && is_one_element(scaling.scale) && is_one_element(scaling.zero_point);
}

std::vector<Value*> operands_of(Builder& b, Value* x, const Scaling& scaling, Element type) {
  return {x, b.cast(scaling.scale, Element::kFloat32),
          scaling.zero_point != nullptr ? scaling.zero_point : b.scalar(0, type)};
}

Scaling scaling_of(Source& s) { return {s.input(1), s.optional(2), s.integer("axis", 1), s.integer("block_size", 0)}; }

void quantize(Source& s) {
  s.ignore({"saturate", "precision"});
  const int64_t type = s.integer("output_dtype", 0);
  s.set(quantized(s, s.input(0), scaling_of(s), type != 0 ? onnx::element_type(type) : Element::kUint8));
}

void dequantize(Source& s) {
  const int64_t type = s.integer("output_dtype", 0);
  s.b.graph().is_quantized = true;
  s.set(0, dequantized(s.b, s.input(0), scaling_of(s)), type != 0 ? onnx::element_type(type) : s.operand(1).type);
}

void quantize_dynamically(Source& s) {
  const DynamicQuantization result = quantized_dynamically(s, s.input(0));
  s.set(result.values);
  s.set(1, result.scale);
  s.set(2, result.zero_point);
}

}  // namespace

Value* quantized(Source& s, Value* x, const Scaling& scaling, Element type) {
  Builder& b = s.b;
  if (scaling.zero_point != nullptr) type = scaling.zero_point->type;
  if (!is_byte(type) && type != Element::kInt16 && type != Element::kUint16)
    unsupported("Pith cannot quantize to ", type);
  const int bits = is_byte(type) ? 8 : 16;
  s.scope().note_precision(bits);
  b.graph().is_quantized = true;
  x = b.cast(x, Element::kFloat32);
  if (suits_the_ops(scaling, type)) return b.add(format::QuantizeT{}, operands_of(b, x, scaling, type));
  const float lowest = type == Element::kInt8 || type == Element::kInt16 ? -std::ldexp(1.0F, bits - 1) : 0;
  Term whole = (Term(b, x) / spread(b, scaling.scale, x, scaling)).apply(UnaryKind::Round);
  if (scaling.zero_point != nullptr) whole = whole + spread(b, scaling.zero_point, x, scaling);
  return whole.apply(UnaryKind::Clamp, lowest, lowest + std::ldexp(1.0F, bits) - 1).to(type);
}

Value* dequantized(Builder& b, Value* x, const Scaling& scaling) {
  if (suits_the_ops(scaling, x->type)) return b.add(format::DequantizeT{}, operands_of(b, x, scaling, x->type));
  if (scaling.block > 0 && x->constant && scaling.scale->rank() == x->rank()) {
    Shape block = *x->shape;
    block.dims.fill(1);
    block[resolve_axis(scaling.axis, x->rank())] = scaling.block;
    if (Value* narrow = dequantized_blocks(b, x, scaling.scale, scaling.zero_point, block)) return narrow;
  }
  Term steps = Term(b, x).to(Element::kFloat32);
  if (scaling.zero_point != nullptr) steps = steps - spread(b, scaling.zero_point, x, scaling);
  return steps * spread(b, scaling.scale, x, scaling);
}

DynamicQuantization quantized_dynamically(Source& s, Value* x) {
  s.scope().note_precision(8);
  s.b.graph().is_quantized = true;
  const std::vector<Value*> results = s.b.add(format::QuantizeDynamicallyT{}, {s.b.cast(x, Element::kFloat32)}, 3);
  results[1]->shape = results[2]->shape = Shape{};  // Even if the rank of x is unknown.
  return {results[0], results[1], results[2]};
}

Importers quantization_importers() {
  constexpr std::string_view kLimits = "8 and 16 bits.";
  return {{"DequantizeLinear", dequantize, kLimits},
          {"DynamicQuantizeLinear", quantize_dynamically},
          {"QuantizeLinear", quantize, kLimits},
          {"com.microsoft.DequantizeLinear", dequantize, kLimits},
          {"com.microsoft.QuantizeLinear", quantize, kLimits}};
}

}  // namespace pith::converter
