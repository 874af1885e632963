#include "converter/passes/byte_functions.h"
#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::Op;

// The node's results from the quantized values. Empty if it cannot do without floats.
std::vector<Value*> on_quantized_values(Builder& b, const Node& node, const Node& dequantizer) {
  std::vector<Value*> inputs = with_input(node.inputs, 0, dequantizer.inputs[0]);
  if (rearranges(node) || node.op.type == Op::Split) return b.add(node.op, inputs, node.outputs.size());
  const std::optional<LevelsT> from = source_quantization(node.inputs[0]);
  if (!from) return {};
  if (pads_with_zeros(node)) return b.add(node.op, with_input(inputs, 2, dequantizer.inputs[2]), 1);
  if (selects_maxima(node)) return {integer_pool(b, node, inputs[0], *from, *from)};
  // Empty cells are zero bytes. Dequantizing a whole grid pays only if dense layers read it instead.
  if (node.op.type == Op::Densify && from->zero == 0 && b.graph().ops[static_cast<size_t>(Op::Conv)])
    return b.add(node.op, inputs, 1);
  if (node.op.type != Op::Concat) return {};
  for (size_t i = 1; i < inputs.size(); ++i) {
    const std::optional<LevelsT> part = source_quantization(inputs[i]);
    if (!part || part->type != from->type || part->scale != from->scale || part->zero != from->zero) return {};
    inputs[i] = quantized_behind(inputs[i]);
  }
  return b.add(node.op, inputs, 1);
}

const Node* float_lookup_of(const Value* value) {
  return value != nullptr && value->type == Element::kFloat32 ? made_by(value, Op::Lookup) : nullptr;
}

// Whether it takes longer than a load from a table.
bool is_slower_than_a_table(const Node& node) {
  using enum UnaryKind;
  constexpr std::array kQuick = {Identity, Clamp, LeakyRelu, HardSigmoid, HardSwish, Abs,      Neg,
                                 Sign,     Floor, Ceil,      Round,       Affine,    Threshold};
  return std::ranges::any_of(node.inputs, float_lookup_of) ||
         (node.op.type == Op::Unary && std::ranges::count(kQuick, node.op.AsUnary()->kind) == 0);
}

// A Lookup that gives floats is a dequantizer too, with steps of any size.
void sink_dequantizer(Builder& b, Node& node) {
  const Node* dequantizer = float_lookup_of(node.input(0));
  if (dequantizer == nullptr) dequantizer = dequantizer_of(node.input(0));
  if (dequantizer == nullptr) return;
  if (node.op.type == Op::Shape) return b.replace(node.output(), b.shape_of(dequantizer->inputs[0]));
  const std::vector<Value*> results = on_quantized_values(b, node, *dequantizer);
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i]->shape && !results[i]->constant) results[i]->shape = node.outputs[i]->shape;
    b.replace(node.outputs[i],
              add_in_place_of(b, *dequantizer, dequantizer->op, with_input(dequantizer->inputs, 0, results[i])));
  }
}

}  // namespace

void sink_dequantizers(Graph& graph) {
  ByteFunctions functions;
  rewrite(graph, [&](Builder& b, Node& node) {
    functions.visit(b, node);
    Value* lookup = is_slower_than_a_table(node) ? functions.looked_up(b, node.output()) : nullptr;
    if (lookup != nullptr) b.replace(node.output(), lookup);
  });
  rewrite(graph, sink_dequantizer);
}

}  // namespace pith::converter
