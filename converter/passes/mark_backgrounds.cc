#include <unordered_set>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {

void mark_backgrounds(Graph& graph) {
  using enum format::Op;
  std::unordered_set<const Value*> maps;
  for (Node* node : graph.nodes) {
    const auto is_map = [&](const Value* value) { return maps.contains(value); };
    const auto is_plain = [&](const Value* value) { return value == nullptr || value->constant || is_map(value); };
    const format::Op op = node->op.type;
    const bool is_layer_on_map = (op == Conv || op == ConvTranspose) && is_map(node->inputs[0]);
    const bool is_local =
        op == Unary || op == Binary || op == Elementwise || op == Cast || op == Concat || op == Pool || op == Pad;
    const bool keeps_map = rearranges(*node) ? is_map(node->inputs[0])
                                             : is_local && std::ranges::any_of(node->inputs, is_map) &&
                                                   std::ranges::all_of(node->inputs, is_plain);
    if (op == Densify || op == Place || is_layer_on_map || keeps_map) maps.insert(node->output());
    node->has_background = is_layer_on_map;
  }
}

}  // namespace pith::converter
