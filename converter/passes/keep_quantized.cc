#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::LevelsT;
using format::Op;

std::unique_ptr<LevelsT> boxed(const LevelsT& table) { return std::make_unique<LevelsT>(table); }

// Of a Quantize or a Dequantize, if they are known when packing.
std::optional<LevelsT> quantization_of(const Node* node) {
  if (node == nullptr || !node->inputs[1]->constant || !node->inputs[2]->constant) return {};
  const Array& zero = *node->inputs[2]->constant;
  const float scale = node->inputs[1]->constant->as<float>()[0];
  if (!(scale > 1e-30F && scale < 1e30F)) return {};
  return LevelsT{{},
                 static_cast<format::Type>(zero.type()),
                 scale,
                 zero.type() == Element::kInt8 ? int32_t{zero.as<int8_t>()[0]} : int32_t{zero.as<uint8_t>()[0]}};
}

std::optional<LevelsT> source_quantization(const Value* value) { return quantization_of(dequantizer_of(value)); }

Value* integer_pool(Builder& b, const Node& pool, Value* x, const LevelsT& from, const LevelsT& to) {
  format::IntegerPoolT table;
  table.pool = std::make_unique<format::PoolT>(*pool.op.AsPool());
  table.x = boxed(from);
  table.to = boxed(to);
  b.set_origin(pool);
  return b.add(std::move(table), {x});
}

// Computes what one Quantize gives from the quantized values that came before it, with no float tensor in between.
class Hoister {
 public:
  Hoister(Builder& builder, const Node& quantize, LevelsT to) : b_(builder), quantize_(quantize), to_(to) {}

  // Null, with nothing added, if there is no better way than the Quantize itself.
  Value* quantized(Value* value, int depth = 0) {
    if (source_quantization(value)) return requantized(value, nullptr, nullptr);
    if (value->producer == nullptr || value->readers != 1 || value->producer->outputs.size() != 1 ||
        depth == kMostRearrangements)
      return nullptr;
    const Node& node = *value->producer;
    if (rearranges(node) || pads_with_zeros(node)) return rearranged(node, depth + 1);
    switch (node.op.type) {
      case Op::IntegerLayer: return layer(node);
      case Op::Concat: return joined(node, depth + 1);
      case Op::Pool: return pooled(node);
      case Op::Binary: return sum(value, nullptr);
      case Op::Unary:
        return source_quantization(node.inputs[0]) ? requantized(node.inputs[0], nullptr, node.op.AsUnary())
                                                   : sum(node.inputs[0], node.op.AsUnary());
      default: return nullptr;
    }
  }

 private:
  static bool pads_with_zeros(const Node& node) {
    const Value* value = node.input(2);
    return node.op.type == Op::Pad && (value == nullptr || (value->constant && value->constant->count() == 1 &&
                                                            value->constant->as<float>()[0] == 0));
  }

  Value* requantized(Value* first, Value* second, const format::UnaryT* activation) {
    const LevelsT from = *source_quantization(first);
    Value* a = quantized_behind(b_, first);
    if (second == nullptr && activation == nullptr && from.type == to_.type && from.scale == to_.scale &&
        from.zero == to_.zero)
      return a;
    Value* other = second != nullptr ? quantized_behind(b_, second) : nullptr;
    b_.set_origin(quantize_);
    format::RequantizeT table;
    table.a = boxed(from);
    table.to = boxed(to_);
    if (second != nullptr) table.b = boxed(*source_quantization(second));
    if (activation != nullptr) table.activation = std::make_unique<format::UnaryT>(*activation);
    return b_.add(std::move(table), {a, other});
  }

  Value* sum(const Value* value, const format::UnaryT* activation) {
    const Node* add = made_by(value, BinaryKind::Add);
    if (add == nullptr || !source_quantization(add->inputs[0]) || !source_quantization(add->inputs[1]) ||
        !add->inputs[0]->shape || add->inputs[0]->shape != add->inputs[1]->shape)
      return nullptr;
    return requantized(add->inputs[0], add->inputs[1], activation);
  }

  Value* layer(const Node& node) {
    format::OpUnion op = node.op;
    op.AsIntegerLayer()->to = boxed(to_);
    return add_in_place_of(b_, node, op, node.inputs);
  }

  Value* pooled(const Node& node) {
    const std::optional<LevelsT> from = source_quantization(node.inputs[0]);
    return from ? integer_pool(b_, node, quantized_behind(b_, node.inputs[0]), *from, to_) : nullptr;
  }

  Value* rearranged(const Node& node, int depth) {
    Value* inner = quantized(node.inputs[0], depth);
    if (inner == nullptr) return nullptr;
    std::vector<Value*> inputs = with_input(node.inputs, 0, inner);
    if (!rearranges(node)) inputs = with_input(inputs, 2, quantize_.inputs[2]);
    return add_in_place_of(b_, node, node.op, inputs);
  }

  Value* joined(const Node& node, int depth) {
    std::vector<Value*> parts;
    parts.reserve(node.inputs.size());
    for (Value* part : node.inputs) parts.push_back(quantized(part, depth));
    if (std::ranges::count(parts, nullptr) == std::ssize(parts)) return nullptr;
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i] == nullptr)
        parts[i] = add_in_place_of(b_, quantize_, quantize_.op, with_input(quantize_.inputs, 0, node.inputs[i]));
    }
    return add_in_place_of(b_, node, node.op, parts);
  }

  Builder& b_;
  const Node& quantize_;
  LevelsT to_;
};

// ONNX's MaxPool takes quantized values as they are, and is imported between two casts.
Value* integer_max_pool(Builder& b, const Node& cast) {
  const Element type = cast.output()->type;
  const Node* pool = made_by(cast.inputs[0], Op::Pool);
  if ((type != Element::kInt8 && type != Element::kUint8) || pool == nullptr || pool->outputs.size() != 1 ||
      pool->op.AsPool()->kind != format::PoolKind::Max)
    return nullptr;
  const Node* widening = made_by(pool->inputs[0], Op::Cast);
  const LevelsT plain = {{}, static_cast<format::Type>(type)};
  if (widening == nullptr || widening->inputs[0]->type != type) return nullptr;
  return integer_pool(b, *pool, widening->inputs[0], plain, plain);
}

void hoist(Builder& b, Node& node) {
  Value* quantized = node.op.type == Op::Cast ? integer_max_pool(b, node) : nullptr;
  if (const std::optional<LevelsT> to = node.op.type == Op::Quantize ? quantization_of(&node) : std::nullopt)
    quantized = Hoister(b, node, *to).quantized(node.inputs[0]);
  if (quantized != nullptr) b.replace(node.output(), quantized);
}

// Floats are transposed in vectors, and bytes one by one.
void transpose_first(Builder& b, Node& node) {
  const Node* quantize =
      node.op.type == Op::Transpose && node.inputs[0]->readers == 1 ? made_by(node.inputs[0], Op::Quantize) : nullptr;
  if (quantize == nullptr) return;
  Value* floats = b.add(node.op, {quantize->inputs[0]}, 1)[0];
  b.replace(node.output(), add_in_place_of(b, *quantize, quantize->op, with_input(quantize->inputs, 0, floats)));
}

}  // namespace

void keep_quantized(Graph& graph) {
  rewrite(graph, hoist);
  rewrite(graph, transpose_first);
}

}  // namespace pith::converter
