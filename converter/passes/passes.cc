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
  remove_dead_code(graph);
  using enum format::Op;
  struct Pass {
    void (*run)(Graph&);
    format::Op needs = NONE;  // Without this op it would find nothing, and a walk over a large graph is not free.
  };
  constexpr Pass kPasses[] = {{simplify},
                              {share_sizes, format::Op::Shape},
                              {simplify, Expand},
                              {merge_duplicates},
                              {correct_phase, Fourier},
                              {recognize_activations},
                              {recognize_normalization},
                              {recognize_softmax, Reduce},
                              {sink_transposes, Transpose},
                              {normalize_channels_last, Transpose},
                              {fold_padding, Pad},
                              {fold_into_densify, Densify},
                              {place_on_zeros, Scatter},
                              {shorten_tuples},
                              {merge_duplicates},
                              {lower_matrix_products, MatMul},
                              {view_trivial_transposes, Transpose},
                              {simplify},
                              {gather_one_hots, Linear},
                              {recognize_attention, Softmax},
                              {fold_into_attention, Attention},
                              {hoist_epilogues},
                              {fold_affine},
                              {gather_rows, Linear},
                              {fuse_epilogues},
                              {fold_affine_forward, Conv},
                              {share_projections, Attention},
                              {share_sizes, Attention},
                              {fold_channel_moves},
                              {sink_dequantizers, Dequantize},
                              {make_integer_layers},
                              {make_integer_ops},
                              {lower_overlap_add, ConvTranspose},
                              {lower_narrow_upsampling, ConvTranspose},
                              {merge_heads},
                              {lower_tall_convolutions, Conv},
                              {share_weights},
                              {keep_quantized, Quantize},
                              {merge_duplicates, Quantize},
                              {fuse_lookups, Lookup},
                              {simplify, Quantize},
                              {transpose_at_quantizers, Transpose},
                              {repeat_channels, Conv},
                              {lower_tiny_groups, Conv},
                              {search_first, Neighbours},
                              {upsample_last, ConvTranspose}};
  for (size_t i = 0; i < std::size(kPasses); ++i) {
    report_progress(static_cast<double>(i) / std::size(kPasses));
    if (kPasses[i].needs == NONE || graph.ops[static_cast<size_t>(kPasses[i].needs)]) kPasses[i].run(graph);
  }
}

}  // namespace pith::converter
