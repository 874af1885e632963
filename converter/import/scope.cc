#include "converter/import/scope.h"
#include "converter/import/importers.h"
#include "converter/onnx/order.h"

namespace pith::converter {
namespace {

std::string name_of(const onnx::Node& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

std::string type_of(const onnx::Node& node) {
  const std::string quoted =
      in_quotes(node.domain.empty() ? std::string(node.op_type) : text(node.domain, ".", node.op_type));
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

Scope::Scope(ImportContext& context, Builder& builder, const onnx::Graph& graph)
    : context_(context), builder_(builder), graph_(graph) {
  for (const onnx::Tensor& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
}

void Scope::define(std::string_view name, const Operand& operand) {
  operands_[name] = operand;
  int& bits = context_.findings.narrowest_bits;
  if (operand.type != operand.value->type && !operand.value->constant) bits = std::min(bits, 16);
}

const Operand& Scope::find(std::string_view name) {
  if (const auto known = operands_.find(name); known != operands_.end()) return known->second;
  const auto initializer = initializers_.find(name);
  if (initializer == initializers_.end()) invalid("nothing in the model is called ", in_quotes(name));
  const Operand operand = carry(builder_, builder_.constant(onnx::decode(*initializer->second, context_.files)));
  return operands_[name] = operand;
}

const onnx::Attribute* Scope::attribute(const onnx::Node& node, std::string_view name) const {
  const auto own = std::ranges::find(node.attributes, name, &onnx::Attribute::name);
  return own != node.attributes.end() ? &*own : nullptr;
}

std::vector<Operand> Scope::import(const std::vector<std::string_view>& outputs) {
  const std::vector<const onnx::Node*> nodes = onnx::needed_nodes(graph_, outputs);
  needed_.insert(outputs.begin(), outputs.end());
  for (const onnx::Node* node : nodes) {
    for (const std::string_view name : onnx::names_read(*node)) needed_.insert(name);
  }
  for (const onnx::Node* node : nodes) import_node(*node);
  std::vector<Operand> results;
  results.reserve(outputs.size());
  for (const std::string_view name : outputs) results.push_back(find(name));
  return results;
}

int64_t Scope::opset_of(const onnx::Node& node) const {
  const auto opset = std::ranges::find(context_.model.opsets, node.domain, &onnx::Opset::domain);
  return opset != context_.model.opsets.end() ? opset->version : 1;
}

void Scope::import_node(const onnx::Node& node) {
  builder_.set_origin(name_of(node), std::string(node.op_type));
  const std::string subject = text("node ", in_quotes(name_of(node)), " (", type_of(node));
  try {
    translate(node);
  } catch (const Failure& failure) {
    const bool is_refusal = failure.status() == Status::kUnsupported;
    // A guess can make a sound node look wrong, and has no rank.
    const bool excused = reads_a_guess(node) && (!is_refusal || dynamic_cast<const UnknownRank*>(&failure) != nullptr);
    if (!is_refusal && context_.refusals.empty()) throw Failure(failure.status(), text(subject, "): ", failure.what()));
    if (!excused) context_.refusals.push_back(text(subject, ", opset ", opset_of(node), "): ", failure.what()));
    guess_outputs(node);
  }
}

void Scope::translate(const onnx::Node& node) {
  const Importer* importer = find_importer(node.domain, node.op_type);
  if (importer == nullptr) unsupported("Pith does not have this operator");
  Source source(node, opset_of(node), *this);
  if (node.domain.empty() && (source.opset < kOldestOpset || source.opset > kNewestOpset)) {
    unsupported("Pith reads opsets ", kOldestOpset, " to ", kNewestOpset,
                "; onnx.version_converter can move a model between them");
  }
  importer->import(source);
  source.finish();
}

bool Scope::reads_a_guess(const onnx::Node& node) const {
  return std::ranges::any_of(onnx::names_read(node), [&](std::string_view name) {
    return operands_.contains(name) && operands_.at(name).guessed;
  });
}

void Scope::guess_outputs(const onnx::Node& node) {
  for (const std::string_view name : node.outputs)
    define(name, {builder_.placeholder(Element::kFloat32, {}), Element::kFloat32, true});
}

}  // namespace pith::converter
