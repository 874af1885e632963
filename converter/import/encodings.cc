#include "converter/import/encodings.h"

#include "converter/import/quantization.h"
#include "converter/onnx/order.h"

namespace pith::converter {
namespace {

// The older versions do not say. It is the axis of the outputs, which is the first but for these readers.
int64_t channel_axis(const Scope& scope, const onnx::Graph& graph, std::string_view name, const Shape& shape,
                     int64_t channels) {
  for (const onnx::Node& node : graph.nodes) {
    for (const onnx::Attribute& attribute : node.attributes) {
      for (const onnx::Graph& body : attribute.graphs) {
        if (const int64_t axis = channel_axis(scope, body, name, shape, channels); axis != 0) return axis;
      }
    }
    if (node.inputs.size() < 2 || node.inputs[1] != name || shape.rank < 2) continue;
    const onnx::Attribute* flag = scope.attribute(node, "transB");
    const bool is_transposed = flag != nullptr && !flag->integers.empty() && flag->integers[0] != 0;
    if (node.op_type == "MatMul" && shape.back() == channels) return shape.rank - 1;
    if ((node.op_type == "ConvTranspose" || (node.op_type == "Gemm" && !is_transposed)) && shape[1] == channels)
      return 1;
  }
  return 0;
}

Value* simulate(Scope& scope, std::string_view name, const onnx::Encoding& encoding, Value* x) {
  Builder& b = scope.builder();
  if (encoding.is_float) return encoding.bits == 16 ? b.cast(b.cast(x, Element::kFloat16), Element::kFloat32) : x;
  const int64_t channels = std::ssize(encoding.scales);
  const double zero = encoding.zeros[0];
  if (encoding.bits == 8 && channels == 1 && !x->constant && zero >= 0 && zero < 256 && zero == std::floor(zero)) {
    Value* scale = b.scalar(encoding.scales[0]);
    Value* zero_point = b.scalar(zero, Element::kUint8);
    return dequantized(b, b.add(format::QuantizeT{}, {x, scale, zero_point}), {scale, zero_point});
  }
  int axis = 0;
  if (channels > 1) {
    const int rank = rank_of(x);
    axis = resolve_axis(
        encoding.axis ? *encoding.axis : channel_axis(scope, scope.context().model.graph, name, *x->shape, channels),
        rank);
    if (runtime::conflict((*x->shape)[axis], channels))
      invalid("it has ", channels, " channels, but the tensor has ", (*x->shape)[axis]);
  }
  // Past 22 bits, float32 cannot hold a quantized value and a half.
  const Element type = encoding.bits > 22 ? Element::kFloat64 : Element::kFloat32;
  const auto spread = [&](const Array& list) {
    Value* values = b.cast(b.constant(channels > 1 ? list : list.viewed_as({})), type);
    return Term(b, channels > 1 ? along_axis(b, values, axis, x->rank()) : values);
  };
  const Term scales = spread(Array::of<float>(Element::kFloat32, {channels}, encoding.scales));
  const Term zeros = spread(Array::of<double>(Element::kFloat64, {channels}, encoding.zeros));
  const Term steps = Term(b, x).to(type) / scales;
  // A zero between two quantized values shifts the grid, so its fraction counts before the rounding.
  const Term whole_zeros = zeros.apply(UnaryKind::Ceil);
  const bool is_shifted = std::ranges::any_of(encoding.zeros, [](double each) { return each != std::floor(each); });
  const Term rounded = encoding.rounds_halves_up
                           ? (steps + zeros + 0.5).apply(UnaryKind::Floor)
                           : (is_shifted ? steps + (zeros - whole_zeros) : steps).apply(UnaryKind::Round) + whole_zeros;
  const Term clipped = rounded.with(BinaryKind::Max, rounded.number(0))
                           .with(BinaryKind::Min, rounded.number(std::ldexp(1.0, encoding.bits) - 1));
  // By way of bytes, weights become a narrow constant.
  const Term whole = x->constant && encoding.bits <= 8 ? clipped.to(Element::kUint8).to(type) : clipped;
  return ((whole - zeros) * scales).to(Element::kFloat32);
}

}  // namespace

Operand with_encoding(Scope& scope, std::string_view name, Operand operand) {
  const onnx::Encodings& encodings = scope.context().options.encodings;
  const auto entry = encodings.find(name);
  if (entry == encodings.end() || operand.value == nullptr || operand.guessed) return operand;
  if (operand.sequence || operand.value->type != Element::kFloat32) {
    scope.context().findings.warnings.push_back(
        text("the encoding of ", in_quotes(name), " is ignored, as that is not a float tensor"));
    return operand;
  }
  try {
    operand.value = simulate(scope, name, entry->second, operand.value);
  } catch (const Failure& failure) {
    throw Failure(failure.status(), text("the encoding of ", in_quotes(name), ": ", failure.what()));
  }
  scope.builder().graph().is_quantized = true;
  if (!operand.value->constant) scope.note_precision(entry->second.bits);
  return operand;
}

void report_stray_encodings(const ImportContext& context) {
  constexpr size_t kMostListed = 10;
  if (context.options.encodings.empty()) return;
  const std::vector<std::string_view> all = onnx::tensor_names(context.model.graph);
  const std::unordered_set<std::string_view> names(all.begin(), all.end());
  std::string list;
  size_t count = 0;
  for (const auto& [name, encoding] : context.options.encodings) {
    if (!names.contains(name) && ++count <= kMostListed) list += (count > 1 ? ", " : "") + in_quotes(name);
  }
  if (count > 0)
    context.findings.warnings.push_back(text(count, " of the ", context.options.encodings.size(),
                                             " encodings match no tensor: ", list, count > kMostListed ? ", ..." : ""));
}

}  // namespace pith::converter
