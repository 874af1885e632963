#include "converter/passes/passes.h"

namespace pith::converter {

void optimize(Graph& graph) {
  for (const auto pass : {simplify, merge_duplicates, recognize_activations, recognize_normalization, recognize_softmax,
                          sink_transposes, fold_into_densify, merge_duplicates, lower_matrix_products,
                          view_trivial_transposes, simplify, fold_padding, fold_affine, fuse_epilogues}) {
    pass(graph);
  }
}

}  // namespace pith::converter
