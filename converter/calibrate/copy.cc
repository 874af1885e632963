#include "converter/calibrate/copy.h"

namespace pith::converter {

ModelCopy::ModelCopy(const ImportedModel& original) : original_(original) {
  model_->inputs = original.inputs;
  model_->fixed_inputs = original.fixed_inputs;
  model_->metadata = original.metadata;
  model_->findings = original.findings;
  model_->graph.symbols = original.graph.symbols;
  *model_->graph.folding_allowance = *original.graph.folding_allowance;
  for (const Value* input : original.graph.inputs) bind(input, builder_.input(input->type, input->shape));
}

Value* ModelCopy::of(const Value* original) {
  if (original == nullptr) return nullptr;
  if (original->constant && !copies_.contains(original)) bind(original, builder_.constant(*original->constant));
  return copies_.at(original);
}

std::vector<Value*> ModelCopy::of(const std::vector<Value*>& originals) {
  std::vector<Value*> copies(originals.size());
  std::ranges::transform(originals, copies.begin(), [this](const Value* value) { return of(value); });
  return copies;
}

void ModelCopy::copy(const Node& node, std::vector<Value*> inputs) {
  const std::vector<Value*> outputs = add_like(builder_, node, std::move(inputs));
  for (size_t i = 0; i < outputs.size(); ++i) bind(node.outputs[i], outputs[i]);
}

Value* ModelCopy::add_input(std::string name, Element type, const Shape& shape) {
  model_->inputs.push_back({std::move(name), {}});
  return builder_.input(type, shape);
}

std::unique_ptr<ImportedModel> ModelCopy::finish() {
  model_->outputs = original_.outputs;
  model_->graph.outputs = of(original_.graph.outputs);
  remove_dead_code(model_->graph);
  return std::move(model_);
}

std::unique_ptr<ImportedModel> ModelCopy::finish(std::span<const Value* const> outputs) {
  for (Port& input : model_->inputs) input.default_value.reset();
  for (const Value* output : outputs) {
    model_->outputs.push_back({text(model_->outputs.size()), {}});
    model_->graph.outputs.push_back(of(output));
  }
  remove_dead_code(model_->graph);
  return std::move(model_);
}

std::vector<Value*> add_like(Builder& b, const Node& node, std::vector<Value*> inputs) {
  std::vector<Value*> outputs;
  for (const Value* output : node.outputs) {
    outputs.push_back(b.placeholder(output->type, output->shape));
    outputs.back()->elements = output->elements;
  }
  b.set_origin(node);
  b.add_with_bodies(node.op, std::move(inputs), node.bodies, outputs);
  return outputs;
}

}  // namespace pith::converter
