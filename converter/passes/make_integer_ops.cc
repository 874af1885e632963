// The ops other than layers that can read 8-bit values. Products and global pools give floats until keep_quantized()
// finds a Quantize after them.
#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::Op;

enum ProductInput : size_t { kLeft, kRight, kLeftScale };

// Reads a transposed second factor in place.
Value* add_integer_product(Builder& b, bool transpose_b, std::vector<Value*> inputs) {
  format::IntegerMatMulT product;
  product.transpose_b = transpose_b;
  const Node* transpose = inputs[kRight]->readers <= 1 ? made_by(inputs[kRight], Op::Transpose) : nullptr;
  Permutation permutation = transpose != nullptr ? transpose->op.AsTranspose()->permutation : Permutation();
  if (const auto rank = static_cast<int>(permutation.size()); rank >= 2 && permutation[rank - 2] == rank - 1) {
    std::swap(permutation[rank - 2], permutation[rank - 1]);
    inputs[kRight] = b.transpose(transpose->inputs[0], permutation);
    product.transpose_b = !product.transpose_b;
  }
  return b.add(std::move(product), std::move(inputs));
}

Value* product_of_activations(Builder& b, Node& node) {
  const Node* left = dequantizer_of(node.inputs[0]);
  const Node* right = dequantizer_of(node.inputs[1]);
  if (left == nullptr || right == nullptr) {
    if (b.graph().is_quantized) node.float_reason = "its factors are not both 8-bit with one scale";
    return nullptr;
  }
  return add_integer_product(
      b, node.op.AsMatMul()->transpose_b,
      {left->inputs[0], right->inputs[0], left->inputs[1], left->inputs[2], right->inputs[1], right->inputs[2]});
}

const Node* open_product(const Value* value, Element type) {
  return value->readers == 1 && value->type == type ? made_by(value, Op::IntegerMatMul) : nullptr;
}

// Dynamic quantization spells out a cast and a scale after the plain sums.
Value* product_as_floats(Builder& b, const Node& cast) {
  const Node* product = open_product(cast.inputs[0], Element::kInt32);
  if (product == nullptr || cast.output()->type != Element::kFloat32) return nullptr;
  b.set_origin(*product);
  return add_integer_product(b, product->op.AsIntegerMatMul()->transpose_b, product->inputs);
}

Value* scaled_product(Builder& b, const Node& node) {
  for (size_t side = 0; node.op.AsBinary()->kind == BinaryKind::Mul && side < 2; ++side) {
    const Node* product = open_product(node.inputs[side], Element::kFloat32);
    Value* scale = node.inputs[1 - side];
    if (product != nullptr && product->input(kLeftScale) == nullptr && is_one_number(scale, product->output()))
      return add_in_place_of(b, *product, product->op, with_input(product->inputs, kLeftScale, scale));
  }
  return nullptr;
}

Value* integer_reduction(Builder& b, const Value* x, const format::ReduceT& reduce, int begin, int end) {
  const std::optional<LevelsT> from = source_quantization(x);
  if (!from || reduce.kind > format::ReduceKind::Max) return nullptr;
  format::IntegerReduceT table;
  table.reduce = std::make_unique<format::ReduceT>(reduce);
  table.begin = begin;
  table.end = end;
  table.x = boxed(*from);
  return b.add(std::move(table), {quantized_behind(x)});
}

Value* reduction_of_neighbouring_axes(Builder& b, const Node& node) {
  const int rank = node.inputs[0]->rank();
  const Value* list = node.input(1);
  if (rank < 0 || list == nullptr || !list->constant || list->constant->count() == 0) return nullptr;
  std::vector<int> axes;
  for (const int64_t axis : list->constant->as<int64_t>())
    axes.push_back(static_cast<int>(axis < 0 ? axis + rank : axis));
  const auto [first, last] = std::ranges::minmax(axes);
  if (last - first + 1 != std::ssize(axes)) return nullptr;
  return integer_reduction(b, node.inputs[0], *node.op.AsReduce(), first, last + 1);
}

// Older exporters write a global pool as a window the size of the image.
Value* average_of_whole_image(Builder& b, const Node& node) {
  const format::PoolT& pool = *node.op.AsPool();
  const Value* x = node.inputs[0];
  const auto is_all = [](const std::vector<int32_t>& list, int32_t number) {
    return std::ranges::count(list, number) == std::ssize(list);
  };
  const bool averages = pool.kind == format::PoolKind::Average || pool.kind == format::PoolKind::AverageWithPadding;
  if (!averages || x->rank() != std::ssize(pool.kernel) + 2 || pool.window->padding != format::Padding::Explicit ||
      !is_all(pool.window->pads, 0) || !is_all(pool.window->dilations, 1) ||
      !std::equal(pool.kernel.begin(), pool.kernel.end(), x->shape->begin() + 1))
    return nullptr;
  return integer_reduction(b, x, {{}, format::ReduceKind::Mean, true}, 1, x->rank() - 1);
}

// ONNX's MaxPool and Resize take 8-bit values as they are, and are imported between two casts. A Resize also rounds and
// saturates, as a quantizer does.
Value* between_casts(Builder& b, const Node& cast) {
  const Element type = cast.output()->type;
  const Node* clamp = made_by(cast.inputs[0], UnaryKind::Clamp);
  const auto lowest = static_cast<float>(-offset_of(type));
  const bool saturates =
      clamp != nullptr && clamp->op.AsUnary()->alpha == lowest && clamp->op.AsUnary()->beta == lowest + 255;
  const Node* inner =
      saturates ? made_by(input_of(clamp->inputs[0], UnaryKind::Round), Op::Resize) : made_by(cast.inputs[0], Op::Pool);
  const Node* widening = inner != nullptr && inner->outputs.size() == 1 ? made_by(inner->inputs[0], Op::Cast) : nullptr;
  if (widening == nullptr || widening->inputs[0]->type != type) return nullptr;
  const LevelsT plain = {{}, static_cast<format::Type>(type)};
  if (saturates) return integer_resize(b, *inner, widening->inputs[0], plain, plain);
  return inner->op.AsPool()->kind == format::PoolKind::Max ? integer_pool(b, *inner, widening->inputs[0], plain, plain)
                                                           : nullptr;
}

Value* integer_op(Builder& b, Node& node) {
  switch (node.op.type) {
    case Op::MatMul: return product_of_activations(b, node);
    case Op::Cast: return is_quantized(node.output()->type) ? between_casts(b, node) : product_as_floats(b, node);
    case Op::Binary: return scaled_product(b, node);
    case Op::Reduce: return reduction_of_neighbouring_axes(b, node);
    case Op::Pool: return average_of_whole_image(b, node);
    default: return nullptr;
  }
}

}  // namespace

void make_integer_ops(Graph& graph) {
  if (!graph.is_quantized && !graph.ops[static_cast<size_t>(Op::Cast)]) return;
  rewrite(graph, [](Builder& b, Node& node) {
    if (Value* integer = integer_op(b, node)) b.replace(node.output(), integer);
  });
}

}  // namespace pith::converter
