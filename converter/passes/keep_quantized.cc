#include "converter/passes/byte_functions.h"
#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::Op;

// Where an op that can give either floats or quantized values says which. Null for the others.
std::unique_ptr<LevelsT>* result_slot(format::OpUnion& op) {
  if (op.AsIntegerLayer() != nullptr) return &op.AsIntegerLayer()->to;
  if (op.AsIntegerMatMul() != nullptr) return &op.AsIntegerMatMul()->to;
  return op.AsIntegerReduce() != nullptr ? &op.AsIntegerReduce()->to : nullptr;
}

// Computes what one Quantize gives from the quantized values that came before it, with no float tensor in between.
class Hoister {
 public:
  Hoister(Builder& builder, const ByteFunctions& functions, const Node& quantize, LevelsT to)
      : b_(builder), functions_(functions), quantize_(quantize), to_(to) {}

  // Null, with nothing added, if there is no better way than the Quantize itself.
  Value* quantized(Value* value, int depth = 0) {
    if (Value* looked_up = functions_.quantized(b_, value, quantize_)) return looked_up;
    if (value->producer == nullptr || value->readers != 1 || value->producer->outputs.size() != 1 ||
        depth == kMostRearrangements)
      return nullptr;
    const Node& node = *value->producer;
    if (rearranges(node) || pads_with_zeros(node) || selects_maxima(node)) return rearranged(node, depth + 1);
    switch (node.op.type) {
      case Op::Concat: return joined(node, depth + 1);
      case Op::Densify: return to_.zero == 0 ? densified(node, depth + 1) : nullptr;
      case Op::Pool: return pooled(node);
      case Op::Resize: return resized(node);
      case Op::Binary: return combined(value, nullptr);
      case Op::Unary: return combined(node.inputs[0], node.op.AsUnary());
      default: return retargeted(node);
    }
  }

 private:
  static bool is_from_integers(const Value* value) {
    return source_quantization(value) || made_by(value, Op::IntegerLayer) != nullptr;
  }

  Value* combined(const Value* value, const format::UnaryT* activation) {
    const Node* node = value->readers == 1 ? made_by(value, Op::Binary) : nullptr;
    if (node == nullptr || node->op.AsBinary()->kind > BinaryKind::PRelu) return nullptr;
    // A scale and an offset for each channel, as of a BatchNorm with no layer before it.
    for (size_t side = 0; made_by(value, BinaryKind::Add) != nullptr && side < 2; ++side) {
      const Node* product = node->inputs[side]->readers == 1 ? made_by(node->inputs[side], BinaryKind::Mul) : nullptr;
      Value* addend = node->inputs[1 - side];
      if (product != nullptr && source_quantization(product->inputs[0]) && addend->constant &&
          addend->shape == product->inputs[1]->shape)
        return requantized(*product, addend, activation);
    }
    return std::ranges::any_of(node->inputs, is_from_integers) ? requantized(*node, nullptr, activation) : nullptr;
  }

  Value* requantized(const Node& binary, Value* addend, const format::UnaryT* activation) {
    format::RequantizeT table;
    std::vector<Value*> inputs = {binary.inputs[0], binary.inputs[1], addend};
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<LevelsT> from = source_quantization(inputs[side]);
      if (!from) continue;
      (side == 0 ? table.a : table.b) = boxed(*from);
      inputs[side] = quantized_behind(inputs[side]);
    }
    table.to = boxed(to_);
    table.kind = binary.op.AsBinary()->kind;
    if (activation != nullptr) table.activation = std::make_unique<format::UnaryT>(*activation);
    b_.set_origin(binary);
    return b_.add(std::move(table), inputs);
  }

  Value* retargeted(const Node& node) {
    format::OpUnion op = node.op;
    if (result_slot(op) == nullptr) return nullptr;
    *result_slot(op) = boxed(to_);
    return add_in_place_of(b_, node, op, node.inputs);
  }

  Value* pooled(const Node& node) {
    const std::optional<LevelsT> from = source_quantization(node.inputs[0]);
    return from ? integer_pool(b_, node, quantized_behind(node.inputs[0]), *from, to_) : nullptr;
  }

  Value* resized(const Node& node) {
    const std::optional<LevelsT> from = source_quantization(node.inputs[0]);
    return from ? integer_resize(b_, node, quantized_behind(node.inputs[0]), *from, to_) : nullptr;
  }

  Value* rearranged(const Node& node, int depth) {
    Value* inner = quantized(node.inputs[0], depth);
    if (inner == nullptr) return nullptr;
    if (selects_maxima(node)) return integer_pool(b_, node, inner, to_, to_);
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
      if (parts[i] == nullptr) parts[i] = plainly_quantized(node.inputs[i]);
    }
    return add_in_place_of(b_, node, node.op, parts);
  }

  // Only the active sites need quantizing, if empty cells are zero bytes.
  Value* densified(const Node& node, int depth) {
    Value* rows = quantized(node.inputs[0], depth);
    if (rows == nullptr) rows = plainly_quantized(node.inputs[0]);
    return add_in_place_of(b_, node, node.op, with_input(node.inputs, 0, rows));
  }

  Value* plainly_quantized(Value* value) {
    return add_in_place_of(b_, quantize_, quantize_.op, with_input(quantize_.inputs, 0, value));
  }

  Builder& b_;
  const ByteFunctions& functions_;
  const Node& quantize_;
  LevelsT to_;
};

}  // namespace

void keep_quantized(Graph& graph) {
  ByteFunctions functions;
  rewrite(graph, [&](Builder& b, Node& node) {
    functions.visit(b, node);
    const bool quantizes = node.op.type == Op::Quantize && !transposes(node.op);
    const std::optional<LevelsT> to = quantizes ? quantization_of(&node) : std::nullopt;
    if (Value* quantized = to ? Hoister(b, functions, node, *to).quantized(node.inputs[0]) : nullptr)
      b.replace(node.output(), quantized);
  });
}

}  // namespace pith::converter
