// Builds a variant of a model node by node, and leaves the original as it is.
#pragma once

#include "converter/import/model.h"
#include "converter/ir/builder.h"

namespace pith::converter {

class ModelCopy {
 public:
  // Starts with the inputs and no nodes.
  explicit ModelCopy(const ImportedModel& original);

  [[nodiscard]] Builder& builder() { return builder_; }

  // What stands for a value of the original, which is null, a constant, an input, or the output of a copied node.
  Value* of(const Value* original);
  std::vector<Value*> of(const std::vector<Value*>& originals);
  void bind(const Value* original, Value* copy) { copies_[original] = copy; }

  void copy(const Node& node, std::vector<Value*> inputs);
  Value* add_input(std::string name, Element type, const Shape& shape);

  // Ends with the original's outputs.
  std::unique_ptr<ImportedModel> finish();
  // Ends with the copies of these values instead. Inputs that had default values have to be set.
  std::unique_ptr<ImportedModel> finish(std::span<const Value* const> outputs);

 private:
  const ImportedModel& original_;
  std::unique_ptr<ImportedModel> model_ = std::make_unique<ImportedModel>();
  Builder builder_{model_->graph};
  std::unordered_map<const Value*, Value*> copies_;
};

// Adds a node like that one, whose outputs have the same types and shapes.
std::vector<Value*> add_like(Builder& b, const Node& node, std::vector<Value*> inputs);

}  // namespace pith::converter
