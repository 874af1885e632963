#include "converter/ir/graph.h"

namespace pith::converter {

void remove_dead_code(Graph& graph) {
  for (const std::vector<Value*>* values : {&graph.inputs, &graph.constants}) {
    for (Value* value : *values) value->readers = 0;
  }
  for (const Node* node : graph.nodes) {
    for (Value* output : node->outputs) output->readers = 0;
  }
  for (Value* output : graph.outputs) ++output->readers;
  auto kept = graph.nodes.end();
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = *graph.nodes[i];
    node.dead = std::ranges::all_of(node.outputs, [](const Value* output) { return output->readers == 0; });
    if (node.dead) continue;
    *--kept = &node;
    for (Value* input : node.inputs) {
      if (input != nullptr) ++input->readers;
    }
  }
  graph.nodes.erase(graph.nodes.begin(), kept);
  std::erase_if(graph.constants, [](Value* value) {
    if (value->readers == 0) value->constant.reset();
    return value->readers == 0;
  });
  graph.is_tidy = true;
}

std::unique_ptr<format::UnaryT>* activation_slot(format::OpUnion& op) {
  if (op.AsConv() != nullptr) return &op.AsConv()->activation;
  if (op.AsConvTranspose() != nullptr) return &op.AsConvTranspose()->activation;
  if (op.AsLinear() != nullptr) return &op.AsLinear()->activation;
  if (op.AsSparseConv() != nullptr) return &op.AsSparseConv()->activation;
  if (format::IntegerLayerT* layer = op.AsIntegerLayer())
    return layer->conv          ? &layer->conv->activation
           : layer->linear      ? &layer->linear->activation
           : layer->sparse_conv ? &layer->sparse_conv->activation
                                : &layer->conv_transpose->activation;
  return nullptr;
}

const format::UnaryT* activation_of(const format::OpUnion& op) {
  if (op.AsRequantize() != nullptr) return op.AsRequantize()->activation.get();
  const auto* slot = activation_slot(const_cast<format::OpUnion&>(op));
  return slot != nullptr ? slot->get() : nullptr;
}

flatbuffers::DetachedBuffer serialize(const format::OpUnion& op) {
  flatbuffers::FlatBufferBuilder builder(128);
  builder.Finish(op.Pack(builder));
  return builder.Release();
}

}  // namespace pith::converter
