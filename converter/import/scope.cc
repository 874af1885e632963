#include "converter/import/scope.h"
#include "converter/api/suggest.h"
#include "converter/import/encodings.h"
#include "converter/import/importers.h"
#include "converter/import/small_types.h"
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
  operands_[name] = frame_.function == nullptr ? with_encoding(*this, name, operand) : operand;
  if (operand.value != nullptr && !operand.sequence && operand.type != operand.value->type && !operand.value->constant)
    note_precision(16);
}

const Operand& Scope::find(std::string_view name) {
  if (const auto known = operands_.find(name); known != operands_.end()) return known->second;
  const auto initializer = initializers_.find(name);
  if (initializer == initializers_.end() && outer_ != nullptr) return outer_->find(name);
  if (initializer == initializers_.end())
    invalid("nothing in the model is called ", in_quotes(name), suggestion(name, onnx::tensor_names(graph_)));
  const onnx::Tensor& tensor = *initializer->second;
  const Operand operand =
      from_stored(builder_, builder_.model_constant(onnx::decode(tensor, context_.files)), onnx::small_type(tensor));
  return operands_[name] = with_encoding(*this, name, operand);
}

const onnx::Attribute* Scope::attribute(const onnx::Node& node, std::string_view name) const {
  const auto own = std::ranges::find(node.attributes, name, &onnx::Attribute::name);
  if (own == node.attributes.end()) return nullptr;
  if (own->reference.empty() || frame_.function == nullptr) return &*own;
  if (const onnx::Attribute* given = frame_.caller->attribute(*frame_.call, own->reference)) return given;
  const auto fallback = std::ranges::find(frame_.function->defaults, own->reference, &onnx::Attribute::name);
  return fallback != frame_.function->defaults.end() ? &*fallback : nullptr;
}

std::vector<Operand> Scope::import(const std::vector<std::string_view>& outputs) {
  const std::vector<const onnx::Node*> nodes = onnx::needed_nodes(graph_, outputs);
  needed_.insert(outputs.begin(), outputs.end());
  for (const onnx::Node* node : nodes) {
    for (const std::string_view name : onnx::names_read(*node)) needed_.insert(name);
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (&graph_ == &context_.model.graph)
      context_.options.report_progress("Reading", static_cast<double>(i) / static_cast<double>(nodes.size()));
    import_node(*nodes[i]);
  }
  std::vector<Operand> results;
  results.reserve(outputs.size());
  for (const std::string_view name : outputs) {
    if (results.emplace_back(find(name)).value == nullptr)
      invalid("the output ", in_quotes(name), " is an input that was not given");
  }
  return results;
}

std::vector<Operand> Scope::import_body(const onnx::Graph& body, Builder& builder,
                                        const std::vector<Operand>& arguments) {
  Scope inner(context_, builder, body);
  inner.outer_ = this;
  inner.frame_ = frame_;
  if (body.inputs.size() < arguments.size())
    invalid("its body takes ", body.inputs.size(), " inputs, not ", arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) inner.define(body.inputs[i].name, arguments[i]);
  return inner.import(onnx::output_names(body));
}

void Scope::inline_function(const onnx::Function& function, Source& source) {
  constexpr int kDeepest = 64;
  Scope inner(context_, builder_, function.body);
  inner.frame_ = {&function, &source.node(), this, frame_.depth + 1};
  if (inner.frame_.depth > kDeepest) invalid("its functions call each other more than ", kDeepest, " deep");
  for (const onnx::Attribute& given : source.node().attributes) source.ignore({given.name});
  for (size_t i = 0; i < function.body.inputs.size(); ++i)
    inner.define(function.body.inputs[i].name, source.is_given(i) ? source.operand(i) : Operand());
  std::vector<size_t> wanted;
  std::vector<std::string_view> names;
  for (size_t i = 0; i < function.body.outputs.size(); ++i) {
    if (source.wants(i)) names.push_back(function.body.outputs[wanted.emplace_back(i)].name);
  }
  const std::vector<Operand> results = inner.import(names);
  for (size_t i = 0; i < wanted.size(); ++i) source.set(wanted[i], results[i]);
}

int64_t Scope::opset_of(const onnx::Node& node) const {
  for (const auto* opsets :
       {frame_.function != nullptr ? &frame_.function->opsets : &context_.model.opsets, &context_.model.opsets}) {
    if (const auto opset = std::ranges::find(*opsets, node.domain, &onnx::Opset::domain); opset != opsets->end())
      return opset->version;
  }
  return 1;
}

void Scope::import_node(const onnx::Node& node) {
  if (--context_.nodes_left < 0)
    invalid("the model has more than ", kMostNodes, " nodes, once its functions and loops are spelled out");
  builder_.set_origin(name_of(node), std::string(node.op_type));
  const std::string subject = text("node ", in_quotes(name_of(node)), " (", type_of(node));
  try {
    translate(node);
  } catch (const Failure& failure) {
    if (context_.nodes_left < 0) throw;
    const bool is_refusal = failure.status() == Status::kUnsupported;
    // A guess can make a sound node look wrong, and has no rank.
    const bool excused =
        dynamic_cast<const AlreadyRefused*>(&failure) != nullptr ||
        (reads_a_guess(node) && (!is_refusal || dynamic_cast<const UnknownRank*>(&failure) != nullptr));
    if (dynamic_cast<const SureToFail*>(&failure) != nullptr && !excused)
      throw SureToFail(text(subject, "): ", failure.what()));
    if (!is_refusal && context_.refusals.empty()) throw Failure(failure.status(), text(subject, "): ", failure.what()));
    if (!excused) context_.refusals.push_back(text(subject, ", opset ", opset_of(node), "): ", failure.what()));
    guess_outputs(node);
  }
}

void Scope::translate(const onnx::Node& node) {
  const Importer* importer = find_importer(node.domain, node.op_type);
  Source source(node, opset_of(node), *this);
  if (const pith_operator* custom = context_.options.custom_operators.find(node.domain, node.op_type)) {
    import_custom(source, *custom);
    source.finish();
    return;
  }
  const auto function = std::ranges::find_if(context_.model.functions, [&](const onnx::Function& f) {
    return f.name == node.op_type && f.domain == node.domain && f.overload == node.overload;
  });
  if (function != context_.model.functions.end() && (importer == nullptr || !node.domain.empty())) {
    inline_function(*function, source);
    source.finish();
    return;
  }
  if (importer == nullptr) unsupported("Pith does not have this operator");
  if (node.domain.empty() && (source.opset < kOldestOpset || source.opset > kNewestOpset)) {
    unsupported("Pith reads opsets ", kOldestOpset, " to ", kNewestOpset,
                "; onnx.version_converter can move a model between them");
  }
  if (node.domain.empty() && source.opset < 6) source.ignore({"consumed_inputs"});  // A hint for reusing memory.
  try {
    importer->import(source);
  } catch (const std::out_of_range&) {
    invalid("one of its lists is too short");
  }
  source.finish();
}

bool Scope::reads_a_guess(const onnx::Node& node) const {
  return std::ranges::any_of(onnx::names_read(node), [&](std::string_view name) {
    const Scope* scope = this;
    while (scope != nullptr && !scope->operands_.contains(name)) scope = scope->outer_;
    return scope != nullptr && scope->operands_.at(name).guessed;
  });
}

void Scope::guess_outputs(const onnx::Node& node) {
  for (const std::string_view name : node.outputs)
    define(name, {builder_.placeholder(Element::kFloat32, {}), Element::kFloat32, true});
}

}  // namespace pith::converter
