#include "apps/cli/layers.h"

#include <algorithm>

#include "apps/io/text.h"

namespace pith::cli {
namespace {

LayerTree tree_of(const Model& model, const pith_layer* layer) {
  const std::string_view op = layer->op;
  LayerTree tree = {layer, std::vector<std::vector<LayerTree>>(op == "If" ? 2 : op == "Loop" ? 1 : 0)};
  for (size_t body = 0; body < tree.bodies.size(); ++body) {
    for (size_t i = 0; const pith_layer* inner = pith_model_inner_layer(model.get(), layer, body, i); ++i)
      tree.bodies[body].push_back(tree_of(model, inner));
  }
  return tree;
}

}  // namespace

std::vector<LayerTree> layers_of(const Model& model) {
  std::vector<LayerTree> layers;
  for (size_t i = 0; const pith_layer* layer = pith_model_layer(model.get(), i); ++i)
    layers.push_back(tree_of(model, layer));
  return layers;
}

void for_each_layer(const std::vector<LayerTree>& layers,
                    const std::function<void(const pith_layer&, const std::string& place)>& visit,
                    const std::string& prefix) {
  for (size_t i = 0; i < layers.size(); ++i) {
    const std::string place = prefix + std::to_string(i);
    visit(*layers[i].layer, place);
    const auto& bodies = layers[i].bodies;
    for (size_t body = 0; body < bodies.size(); ++body)
      for_each_layer(bodies[body], visit, place + (bodies.size() == 1 ? "." : body == 0 ? ".then." : ".else."));
  }
}

// Other ops keep their own names: they are ONNX's already, or stand for many nodes, or for none.
std::string onnx_op_of(const pith_layer& layer) {
  constexpr std::string_view kRecognized[] = {"Gelu", "GeluTanh", "Silu", "HardSwish"};
  constexpr std::string_view kGeneral[] = {
      "Unary",        "Binary",      "Select",        "Reduce",        "ArgExtreme",   "Pool",   "Linear",
      "Recurrent",    "Accumulate",  "Scatter",       "Suppress",      "Fourier",      "Random", "Trees",
      "IntegerLayer", "IntegerPool", "IntegerReduce", "IntegerResize", "IntegerMatMul"};
  if (std::ranges::count(kRecognized, layer.function) > 0) return layer.function;
  return std::ranges::count(kGeneral, layer.op) > 0 && *layer.origin != '\0' ? layer.origin : layer.op;
}

}  // namespace pith::cli
