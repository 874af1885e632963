#pragma once

#include "converter/onnx/model.h"

namespace pith::converter::onnx {

// The names that a node reads, with those that its subgraphs capture from outside.
std::vector<std::string_view> names_read(const Node& node);

// The nodes that `outputs` need, each after those it reads, and otherwise in the file's order. Throws on a cycle.
std::vector<const Node*> needed_nodes(const Graph& graph, const std::vector<std::string_view>& outputs);

std::vector<std::string_view> output_names(const Graph& graph);

// Of every tensor that it or one of its bodies defines.
std::vector<std::string_view> tensor_names(const Graph& graph);

}  // namespace pith::converter::onnx
