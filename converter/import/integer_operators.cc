// Operators on quantized tensors. Those with scales become their float operator between Dequantize and Quantize, so
// that one set of passes serves every dialect.

#include "converter/import/integer_operators.h"

#include "converter/import/convolution.h"
#include "converter/import/microsoft/families.h"
#include "converter/import/quantization.h"
#include "converter/import/scope.h"

namespace pith::converter {
namespace {

// The input at `first`, whose scale and zero point follow it.
Value* real_input(Source& s, size_t first, int64_t axis = 1) {
  return dequantized(s.b, s.input(first), {s.input(first + 1), s.optional(first + 2), axis});
}

void set_quantized(Source& s, Value* result, size_t scale, Element type, int64_t axis = 1) {
  s.set(quantized(s, result, {s.input(scale), s.optional(scale + 1), axis}, type));
}

Value* real_bias(Source& s, size_t input) {
  if (s.optional(input) == nullptr) return nullptr;
  return term(s, input).to(Element::kFloat32) * Term(s.b, s.b.reshape(term(s, 1) * term(s, 4), s.b.integers({-1})));
}

void quantized_convolution(Source& s) {
  Value* weights = real_input(s, 3, 0);
  Value* bias = real_bias(s, 8);
  set_quantized(s,
                in_layout(s.b, s.flag("channels_last"), real_input(s, 0),
                          [&](Value* x) { return as_standard(s, "Conv", {x, weights, bias}); }),
                6, s.input(0)->type);
}

void matrix(Source& s) {
  Value* left = real_input(s, 0, -2);
  set_quantized(s, matrix_product(s.b, left, real_input(s, 3, -1)), 6, s.input(0)->type, -2);
}

void quantized_gemm(Source& s) {
  Value* bias = real_bias(s, 6);
  Value* result = as_standard(s, "Gemm",
                              {real_input(s, 0), real_input(s, 3, s.flag("transB") ? 0 : 1),
                               bias != nullptr ? static_cast<Value*>(Term(s.b, bias) * s.real("alpha", 1)) : nullptr});
  if (s.optional(7) != nullptr) return set_quantized(s, result, 7, s.input(0)->type);
  s.set(0, result, Element::kFloat32);
}

template <BinaryKind kKind>
void binary(Source& s) {
  const Term left(s.b, real_input(s, 0));
  set_quantized(s, left.with(kKind, real_input(s, 3)), 6, s.input(0)->type);
}

void unary(Source& s, std::string_view op_type) {
  set_quantized(
      s,
      in_layout(s.b, s.flag("channels_last"), real_input(s, 0), [&](Value* x) { return as_standard(s, op_type, {x}); }),
      3, s.input(0)->type);
}

// Unlike AveragePool, it counts as padding the part of a window that ceil_mode lets hang over the end.
void quantized_average_pool(Source& s) {
  if (!s.flag("ceil_mode") || !s.flag("count_include_pad")) return unary(s, "AveragePool");
  format::PoolT sums;
  sums.kind = format::PoolKind::Sum;
  sums.kernel = s.smalls("kernel_shape");
  sums.window = read_convolution(s).window;
  sums.ceil = true;
  double taps = 1;
  for (const int32_t size : sums.kernel) taps *= size;
  const Permutation inward =
      s.flag("channels_last") ? Permutation() : to_channels_last(static_cast<int>(sums.kernel.size()) + 2);
  const Term total(s.b, s.b.add(std::move(sums), {s.b.transpose(real_input(s, 0), inward)}));
  set_quantized(s, s.b.transpose(total / taps, inverse(inward)), 3, s.input(0)->type);
}

void softmax(Source& s) {
  Value* x = real_input(s, 0);
  const bool flattens = s.integer("opset", 13) < 13;
  const int axis = s.small("axis", -1);
  Value* result = s.b.add(format::SoftmaxT{{}, flattens ? 1 : axis}, {flattens ? s.b.flatten(x, axis) : x});
  if (flattens) result = s.b.reshape(result, s.b.shape_of(x));
  // ONNX Runtime gives a probability of 1 a whole number of steps.
  const Term one = term(s, 3).number(1);
  const Term steps = (one / term(s, 3)).apply(UnaryKind::Floor).with(BinaryKind::Max, one);
  s.set(quantized(s, result, {one / steps, s.optional(4)}, s.input(0)->type));
}

void quantized_concat(Source& s) {
  std::vector<Value*> parts = {real_input(s, 2)};
  for (size_t i = 5; i < s.input_count(); i += 3) parts.push_back(real_input(s, i));
  set_quantized(s, s.b.concat(parts, s.small("axis")), 0, s.input(2)->type);
}

void where(Source& s) {
  Value* chosen = real_input(s, 1);
  set_quantized(s, s.b.select(s.input(0), chosen, real_input(s, 4)), 7, s.input(1)->type);
}

format::IntegerLayerT giving_sums(Builder& b) {
  b.graph().is_quantized = true;
  format::IntegerLayerT layer;
  layer.to = std::make_unique<format::LevelsT>(format::LevelsT{{}, format::Type::Int32});
  return layer;
}

void integer_convolution(Source& s) {
  const Permutation inward = to_channels_last(weights_rank(s));
  format::IntegerLayerT layer = giving_sums(s.b);
  layer.conv = std::make_unique<format::ConvT>(read_convolution(s));
  Value* sums = s.b.add(std::move(layer), {s.b.transpose(s.input(0), inward), s.b.transpose(s.input(1), inward),
                                           nullptr, nullptr, s.optional(3), nullptr, s.optional(2)});
  s.set(s.b.transpose(sums, inverse(inward)));
}

// The sums are int32, or uint32 if both factors are unsigned.
void product_of_16_bits(Source& s) {
  const bool is_unsigned = s.input(0)->type == Element::kUint16 && s.input(1)->type == Element::kUint16;
  const Term left = term(s, 0).to(Element::kInt32);
  s.set(matrix_product(s.b, left, term(s, 1).to(Element::kInt32)).to(is_unsigned ? Element::kUint32 : Element::kInt32));
}

void product_to_float(Source& s) {
  Value* sums = integer_product(s.b, s.input(0), s.input(1), s.optional(4), s.optional(5));
  s.set(dequantized_sums(s.b, sums, s.input(2), s.input(3), s.optional(6)));
}

void dynamic_product(Source& s) {
  const DynamicQuantization x = quantized_dynamically(s, s.input(0));
  Value* sums = integer_product(s.b, x.values, s.input(1), x.zero_point, s.optional(3));
  s.set(dequantized_sums(s.b, sums, x.scale, s.input(2), s.optional(4)));
}

// Its weights are [directions, inputs, gates], with a scale for each direction or for each gate.
void dynamic_lstm(Source& s) {
  Builder& b = s.b;
  s.scope().note_precision(8);
  b.graph().is_quantized = true;
  std::vector<Value*> inputs(8);
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = s.optional(i);
  for (const size_t i : {1, 2}) {
    const auto by_gate = [&](size_t input) {
      Value* values = b.cast(s.input(input), Element::kFloat32);
      return Term(b, b.reshape(values, b.concat({b.size_of(values, 0), b.integers({1, -1})})));
    };
    inputs[i] = b.transpose((term(s, i).to(Element::kFloat32) - by_gate(7 + 2 * i)) * by_gate(6 + 2 * i), {0, 2, 1});
  }
  as_standard(s, "LSTM", inputs);
}

}  // namespace

Value* integer_product(Builder& b, Value* left, Value* right, Value* left_zero, Value* right_zero) {
  if (right->rank() == 2 && right->has_static_shape() && right->shape->count() > 0 && is_one_element(left_zero)) {
    format::IntegerLayerT layer = giving_sums(b);
    layer.linear = std::make_unique<format::LinearT>();
    return b.add(std::move(layer),
                 {left, b.transpose(right, {1, 0}), nullptr, nullptr, right_zero, nullptr, left_zero});
  }
  if (left->rank() >= 2 && right->rank() >= 2 && is_one_element(left_zero) && is_one_element(right_zero)) {
    format::IntegerMatMulT product;
    product.to = giving_sums(b).to;
    return b.add(std::move(product), {left, right, nullptr, left_zero, nullptr, right_zero});
  }
  if (!is_one_element(left_zero) && left_zero->rank() == 1) left_zero = b.unsqueeze(left_zero, {1});
  const auto centered = [&](Value* values, Value* zero) {
    const Term wide = Term(b, values).to(Element::kInt32);
    return zero != nullptr ? wide - Term(b, zero).to(Element::kInt32) : wide;
  };
  const Term rows = centered(left, left_zero);
  return matrix_product(b, rows, centered(right, right_zero));
}

Value* dequantized_sums(Builder& b, Value* sums, Value* left_scale, Value* right_scale, Value* bias) {
  const Term result = Term(b, sums).to(Element::kFloat32) * (Term(b, left_scale) * Term(b, right_scale));
  return bias != nullptr ? result + Term(b, bias) : result;
}

Importers integer_operator_importers() {
  return {
      {"ConvInteger", integer_convolution},
      {"MatMulInteger",
       [](Source& s) { s.set(integer_product(s.b, s.input(0), s.input(1), s.optional(2), s.optional(3))); }},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul", matrix},
      {"com.microsoft.DynamicQuantizeLSTM", dynamic_lstm, "Its activations are not rounded to 8 bits."},
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_product},
      {"com.microsoft.MatMulInteger16", product_of_16_bits},
      {"com.microsoft.MatMulIntegerToFloat", product_to_float},
      {"com.microsoft.QGemm", quantized_gemm},
      {"com.microsoft.QLinearAdd", binary<BinaryKind::Add>},
      {"com.microsoft.QLinearAveragePool", quantized_average_pool},
      {"com.microsoft.QLinearConcat", quantized_concat},
      {"com.microsoft.QLinearConv", quantized_convolution},
      {"com.microsoft.QLinearGlobalAveragePool", [](Source& s) { unary(s, "GlobalAveragePool"); }},
      {"com.microsoft.QLinearLeakyRelu", [](Source& s) { unary(s, "LeakyRelu"); }},
      {"com.microsoft.QLinearMul", binary<BinaryKind::Mul>},
      {"com.microsoft.QLinearReduceMean", [](Source& s) { unary(s, "ReduceMean"); }},
      {"com.microsoft.QLinearSigmoid", [](Source& s) { unary(s, "Sigmoid"); }},
      {"com.microsoft.QLinearSoftmax", softmax},
      {"com.microsoft.QLinearWhere", where},
  };
}

}  // namespace pith::converter
