#include "converter/import/encodings.h"

#include "converter/import/quantization.h"
#include "converter/ir/fold_narrow.h"
#include "converter/onnx/order.h"

namespace pith::converter {
namespace {

// The older versions do not say. It is the axis of the outputs, which is the first but for these readers.
// `channels` is that axis' size, if it is known.
int64_t channel_axis(const Scope& scope, const onnx::Graph& graph, std::string_view name, const Shape& shape,
                     std::optional<int64_t> channels) {
  const auto fits = [&](Dim size) { return size == channels.value_or(size); };
  for (const onnx::Node& node : graph.nodes) {
    for (const onnx::Attribute& attribute : node.attributes) {
      for (const onnx::Graph& body : attribute.graphs) {
        if (const int64_t axis = channel_axis(scope, body, name, shape, channels); axis != 0) return axis;
      }
    }
    if (node.inputs.size() < 2 || node.inputs[1] != name || shape.rank < 2) continue;
    const onnx::Attribute* flag = scope.attribute(node, "transB");
    const bool is_transposed = flag != nullptr && !flag->integers.empty() && flag->integers[0] != 0;
    if (node.op_type == "MatMul" && fits(shape.back())) return shape.rank - 1;
    if ((node.op_type == "ConvTranspose" || (node.op_type == "Gemm" && !is_transposed)) && fits(shape[1])) return 1;
  }
  return 0;
}

// An encoding's scales and zeros, laid out like the tensor: with a size of 1 where one serves a whole axis.
struct ScaleGrid {
  Value* scales;
  Value* zeros;
  int block_axis = -1;  // Along it, there is one for each block.
};

template <typename T>
Value* laid_out(Builder& b, const std::vector<T>& list, const Shape& shape) {
  if (std::ssize(list) != shape.count()) invalid("it has ", list.size(), " scales where ", shape, " are needed");
  return b.constant(Array::of<T>(sizeof(T) == 4 ? Element::kFloat32 : Element::kFloat64, shape, list));
}

ScaleGrid grid_of_channels(Scope& scope, std::string_view name, const onnx::Encoding& encoding, Value* x) {
  const int64_t channels = std::ssize(encoding.scales);
  Shape shape;
  if (channels > 1) {
    shape.rank = rank_of(x);
    const int axis = resolve_axis(
        encoding.axis ? *encoding.axis : channel_axis(scope, scope.context().model.graph, name, *x->shape, channels),
        shape.rank);
    if (runtime::conflict((*x->shape)[axis], channels))
      invalid("it has ", channels, " channels, but the tensor has ", (*x->shape)[axis]);
    shape.dims.fill(1);
    shape[axis] = channels;
  }
  return {laid_out(scope.builder(), encoding.scales, shape), laid_out(scope.builder(), encoding.zeros, shape)};
}

// Version 1 has blocks along a layer's inputs, and lists those of a matrix output by output whichever way it lies.
ScaleGrid grid_of_blocks(Scope& scope, std::string_view name, const onnx::Encoding& encoding, Value* x) {
  Builder& b = scope.builder();
  const int rank = rank_of(x);
  const Shape& sizes = *x->shape;
  const bool is_flat = std::ssize(encoding.grid) != rank;
  if (is_flat && (rank < 2 || encoding.grid.size() > 1)) invalid("its blocks do not have the tensor's ", rank, " axes");
  const auto outputs = static_cast<int>(channel_axis(scope, scope.context().model.graph, name, sizes, {}));
  const int axis = resolve_axis(encoding.axis.value_or(is_flat && outputs > 0 ? outputs - 1 : 1), rank);
  Shape grid = sizes;
  for (int i = 0; i < rank; ++i) {
    const Dim blocks = (sizes[i] + encoding.block_size - 1) / encoding.block_size;
    const Dim full = i == axis ? blocks : sizes[i];
    grid[i] = !is_flat ? encoding.grid[i] : i == axis || i == outputs ? full : 1;
    if (grid[i] < 1 || (runtime::is_known(sizes[i]) && grid[i] != full && (i == axis || grid[i] != 1)))
      invalid("its blocks of ", encoding.block_size, " along axis ", axis, " do not fit the tensor's shape ", sizes);
  }
  const auto listed = [&](const auto& list) {
    if (!is_flat || rank != 2 || axis != 0) return laid_out(b, list, grid);
    return b.transpose(laid_out(b, list, {grid[1], grid[0]}), {1, 0});
  };
  ScaleGrid result = {listed(encoding.scales), listed(encoding.zeros), axis};
  if (encoding.channel_factors.empty()) return result;
  grid[axis] = 1;
  Value* factors = laid_out(b, encoding.channel_factors, encoding.channel_factors.size() == 1 ? Shape() : grid);
  result.scales = b.binary(BinaryKind::Mul, result.scales, factors);
  return result;
}

// From 0 to 2^bits - 1.
Term quantized_steps(const onnx::Encoding& encoding, const Term& steps, const Term& zeros) {
  // A zero between two quantized values shifts the grid, so its fraction counts before the rounding.
  const Term whole_zeros = zeros.apply(UnaryKind::Ceil);
  const bool is_shifted = std::ranges::any_of(encoding.zeros, [](double each) { return each != std::floor(each); });
  const Term rounded = encoding.rounds_halves_up
                           ? (steps + zeros + 0.5).apply(UnaryKind::Floor)
                           : (is_shifted ? steps + (zeros - whole_zeros) : steps).apply(UnaryKind::Round) + whole_zeros;
  return rounded.with(BinaryKind::Max, rounded.number(0))
      .with(BinaryKind::Min, rounded.number(std::ldexp(1.0, encoding.bits) - 1));
}

Value* simulate(Scope& scope, std::string_view name, const onnx::Encoding& encoding, Value* x) {
  Builder& b = scope.builder();
  if (encoding.is_float) return encoding.bits == 16 ? b.cast(b.cast(x, Element::kFloat16), Element::kFloat32) : x;
  const bool has_blocks = encoding.block_size > 0;
  const double zero = encoding.zeros[0];
  if (encoding.bits == 8 && encoding.scales.size() == 1 && !has_blocks && !x->constant && zero >= 0 && zero < 256 &&
      zero == std::floor(zero)) {
    Value* scale = b.scalar(encoding.scales[0]);
    Value* zero_point = b.scalar(zero, Element::kUint8);
    return dequantized(b, b.add(format::QuantizeT{}, {x, scale, zero_point}), {scale, zero_point});
  }
  const ScaleGrid grid = (has_blocks ? grid_of_blocks : grid_of_channels)(scope, name, encoding, x);
  // Past 22 bits, float32 cannot hold a quantized value and a half.
  const Element type = encoding.bits > 22 ? Element::kFloat64 : Element::kFloat32;
  const auto spread = [&](Value* list) {
    if (!has_blocks) return Term(b, list).to(type);
    const Term blocks = Term(b, b.count_to(b.size_of(x, grid.block_axis))) / static_cast<double>(encoding.block_size);
    return Term(b, b.gather(b.cast(list, type), blocks, grid.block_axis));
  };
  const Term scales = spread(grid.scales);
  const Term zeros = spread(grid.zeros);
  Term whole = quantized_steps(encoding, Term(b, x).to(type) / scales, zeros);
  if (x->constant && encoding.bits <= 8) {
    whole = whole.to(Element::kUint8);
    Shape block = *x->shape;
    for (int axis = 0; axis < grid.scales->rank(); ++axis) {
      if ((*grid.scales->shape)[axis] > 1) block[axis] = axis == grid.block_axis ? encoding.block_size : 1;
    }
    if (Value* narrow = dequantized_blocks(b, whole, grid.scales, grid.zeros, block)) return narrow;
  }
  return ((whole.to(type) - zeros) * scales).to(Element::kFloat32);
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
