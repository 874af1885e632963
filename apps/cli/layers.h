// A model's layers as people know them, with those inside If and Loop.
#pragma once

#include <functional>
#include <pith/pith.hpp>
#include <string>
#include <vector>

namespace pith::cli {

struct LayerTree {
  const pith_layer* layer;
  std::vector<std::vector<LayerTree>> bodies;
};

std::vector<LayerTree> layers_of(const Model& model);

// Each layer, before those inside it. Its place is such as "3", or "3.then.0" inside an If.
void for_each_layer(const std::vector<LayerTree>& layers,
                    const std::function<void(const pith_layer&, const std::string& place)>& visit,
                    const std::string& prefix = "");

// Such as "Sin", where Pith's own op is the more general "Unary".
std::string onnx_op_of(const pith_layer& layer);

}  // namespace pith::cli
