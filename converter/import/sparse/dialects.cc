#include "converter/import/sparse/dialects.h"

#include <unordered_map>

#include "converter/import/sparse/sites.h"

namespace pith::converter {
namespace {

bool is_sparse(const onnx::Node& node) {
  return node.op_type == "SparseConvolution" || node.op_type == "ScatterDense" || node.domain == "autoware" ||
         (node.domain == "pith" && node.op_type.starts_with("Sparse"));
}

bool works_row_by_row(Source& s) {
  constexpr std::string_view kOthers[] = {"Add",      "BatchNormalization",
                                          "Cast",     "DequantizeLinear",
                                          "Div",      "Dropout",
                                          "Identity", "Max",
                                          "Min",      "Mul",
                                          "PRelu",    "QuantizeLinear",
                                          "Sub",      "Sum"};
  const std::string_view op = s.node().op_type;
  if (op == "Concat") return s.integer("axis") == 1;
  return std::ranges::count(kOthers, op) > 0 || std::ranges::count(activation_importers(), op, &Importer::name) > 0;
}

}  // namespace

std::unordered_set<std::string_view> voxel_inputs(const onnx::Graph& graph) {
  std::vector<std::string_view> pending;
  std::unordered_map<std::string_view, const onnx::Node*> producers;
  for (const onnx::Node& node : graph.nodes) {
    if (is_sparse(node))
      pending.insert(pending.end(), node.inputs.begin(),
                     node.inputs.begin() + std::min<ptrdiff_t>(2, std::ssize(node.inputs)));
    for (const std::string_view output : node.outputs) producers[output] = &node;
  }
  std::unordered_set<std::string_view> reached;
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (!reached.insert(name).second || !producers.contains(name) || is_sparse(*producers[name])) continue;
    pending.insert(pending.end(), producers[name]->inputs.begin(), producers[name]->inputs.end());
  }
  std::unordered_set<std::string_view> inputs;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (reached.contains(input.name) && input.shape && !input.shape->empty() && input.shape->size() <= 3)
      inputs.insert(input.name);
  }
  return inputs;
}

bool lacks_coordinates(const onnx::Graph& graph) {
  return std::ranges::any_of(
      graph.nodes, [](const onnx::Node& node) { return node.domain.empty() && node.op_type == "SparseConvolution"; });
}

std::shared_ptr<const Sites> sites_after(Source& s, const Value* result) {
  std::shared_ptr<const Sites> sites;
  for (size_t i = 0; i < s.input_count() && !is_sparse(s.node()); ++i) {
    if (!s.is_given(i) || !s.operand(i).sites) continue;
    if (sites && sites->coordinates != s.operand(i).sites->coordinates)
      unsupported("it combines sparse values whose sites differ");
    sites = s.operand(i).sites;
  }
  if (sites && (!works_row_by_row(s) || result->rank() != 2))
    unsupported("it reads a sparse value, but does not work row by row: put a ScatterDense before it");
  return sites;
}

}  // namespace pith::converter
