#include "converter/import/defaults.h"

#include <unordered_set>

#include "converter/api/suggest.h"

namespace pith::converter {
namespace {

// Some exporters list every weight as an input, with no thought of anyone feeding it. An author who means an input to
// be overridden lists a few small ones.
bool lists_its_weights(const onnx::Graph& graph, const std::vector<const onnx::ValueInfo*>& listed) {
  constexpr size_t kLargestSetting = 1 << 16;  // Bytes.
  constexpr size_t kMostSettings = 16;
  if (listed.size() > kMostSettings) return true;
  std::unordered_set<std::string_view> names;
  for (const onnx::ValueInfo* input : listed) names.insert(input->name);
  const auto is_large = [&](const onnx::Tensor& tensor) {
    return names.contains(tensor.name) && tensor.message.size() > kLargestSetting;
  };
  const auto has_listed_weights = [&](const onnx::Node& node) {
    constexpr std::string_view kLayers[] = {"Conv", "Gemm", "MatMul",        "LSTM",
                                            "GRU",  "RNN",  "Normalization", "Dequantize"};
    return std::ranges::any_of(
               kLayers, [&](std::string_view word) { return node.op_type.find(word) != std::string_view::npos; }) &&
           std::ranges::any_of(node.inputs, [&](std::string_view name) { return names.contains(name); });
  };
  return std::ranges::any_of(graph.initializers, is_large) ||
         std::ranges::count_if(graph.nodes, has_listed_weights) > 1;
}

}  // namespace

std::vector<const onnx::ValueInfo*> inputs_with_defaults(const onnx::Model& model) {
  constexpr int64_t kFirstVersion = 4;  // Before it, every initializer had to be listed.
  std::unordered_set<std::string_view> names;
  for (const onnx::Tensor& tensor : model.graph.initializers) names.insert(tensor.name);
  std::vector<const onnx::ValueInfo*> listed;
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    if (model.ir_version >= kFirstVersion && names.erase(input.name) > 0) listed.push_back(&input);
  }
  return listed;
}

std::vector<const onnx::ValueInfo*> optional_inputs(const onnx::Model& model, const Options& options,
                                                    bool only_if_asked) {
  std::vector<const onnx::ValueInfo*> listed = inputs_with_defaults(model);
  std::vector<std::string_view> known(listed.size());
  std::ranges::transform(listed, known.begin(), &onnx::ValueInfo::name);
  for (const std::string& name : options.fed_inputs) {
    if (std::ranges::count(known, name) == 0)
      throw Failure(Status::kBadInput, text("--feed names ", in_quotes(name),
                                            ", which is no input with a default value", suggestion(name, known)));
  }
  if (only_if_asked || lists_its_weights(model.graph, listed))
    std::erase_if(
        listed, [&](const onnx::ValueInfo* input) { return std::ranges::count(options.fed_inputs, input->name) == 0; });
  return listed;
}

}  // namespace pith::converter
