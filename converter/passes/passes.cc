#include "converter/passes/passes.h"

#include <utility>

namespace pith::converter {

namespace {

// Also drops the captures that a body turned out not to need.
void optimize_bodies(Node& node) {
  size_t end = node.inputs.size();
  for (size_t i = node.bodies.size(); i-- > 0;) {
    Graph& body = *node.bodies[i];
    optimize(body);
    const size_t own = body.inputs.size() - std::exchange(body.captures, {}).size();
    for (size_t input = body.inputs.size(); input-- > own;) {
      if (--end; body.inputs[input]->readers > 0) continue;
      body.inputs.erase(body.inputs.begin() + static_cast<ptrdiff_t>(input));
      node.inputs.erase(node.inputs.begin() + static_cast<ptrdiff_t>(end));
    }
  }
}

}  // namespace

void optimize(Graph& graph) {
  optimize(graph, [](double) {});
}

void optimize(Graph& graph, const std::function<void(double share)>& report_progress) {
  for (Node* node : graph.nodes) optimize_bodies(*node);
  constexpr std::array kPasses = {simplify,
                                  merge_duplicates,
                                  correct_phase,
                                  recognize_activations,
                                  recognize_normalization,
                                  recognize_softmax,
                                  sink_transposes,
                                  fold_into_densify,
                                  merge_duplicates,
                                  lower_matrix_products,
                                  view_trivial_transposes,
                                  simplify,
                                  recognize_attention,
                                  fold_padding,
                                  fold_affine,
                                  fuse_epilogues,
                                  make_integer_layers,
                                  share_weights,
                                  keep_quantized,
                                  repeat_channels};
  for (size_t i = 0; i < kPasses.size(); ++i) {
    report_progress(static_cast<double>(i) / kPasses.size());
    kPasses[i](graph);
  }
}

}  // namespace pith::converter
