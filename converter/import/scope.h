// Imports the nodes of one ONNX graph, and keeps track of what its names stand for.
#pragma once

#include "converter/import/model.h"
#include "converter/import/sparse/sites.h"
#include "converter/ir/hash_map.h"

namespace pith::converter {

class UnknownRank : public Failure {
 public:
  UnknownRank()
      : Failure(Status::kUnsupported,
                "the rank of its input is not known when packing (--shape can fix that of the model's inputs)") {}
};

// A node cannot be imported because of a refusal that is already on the list.
class AlreadyRefused : public UnknownRank {};

inline constexpr int64_t kMostNodes = 1000000;

// What all the graphs of a model share.
struct ImportContext {
  const onnx::Model& model;
  onnx::Files& files;
  const Options& options;
  Findings& findings;
  bool guesses_ranks = false;         // Of custom nodes' outputs, where no shape function gives them.
  std::vector<std::string> refusals;  // A line for each unsupported node so far.
  SparseContext sparse;
  int64_t nodes_left = kMostNodes;  // Functions and nested loops could otherwise multiply without end.
};

class Scope {
 public:
  Scope(ImportContext& context, Builder& builder, const onnx::Graph& graph);

  [[nodiscard]] ImportContext& context() const { return context_; }
  [[nodiscard]] Builder& builder() const { return builder_; }

  void define(std::string_view name, const Operand& operand);
  // The model passes on numbers of that many bits.
  void note_precision(int bits) { context_.findings.narrowest_bits = std::min(context_.findings.narrowest_bits, bits); }
  [[nodiscard]] bool is_needed(std::string_view name) const { return needed_.contains(name); }

  // Throws if nothing has that name.
  const Operand& find(std::string_view name);

  [[nodiscard]] std::optional<onnx::ValueInfo> hint(std::string_view name) const {
    return onnx::find_hint(graph_, name);
  }

  // Null if the node has none of that name.
  [[nodiscard]] const onnx::Attribute* attribute(const onnx::Node& node, std::string_view name) const;

  // Imports the nodes that these tensors need, and returns them. Unsupported nodes are added to the context's
  // refusals; an invalid one throws.
  std::vector<Operand> import(const std::vector<std::string_view>& outputs);

  // Imports a subgraph, which sees this scope's names, into that builder's graph.
  std::vector<Operand> import_body(const onnx::Graph& body, Builder& builder, const std::vector<Operand>& arguments);

 private:
  // The call of the function that this scope lies in.
  struct Frame {
    const onnx::Function* function = nullptr;
    const onnx::Node* call = nullptr;
    const Scope* caller = nullptr;
    int depth = 0;
  };

  void inline_function(const onnx::Function& function, Source& source);
  void import_node(const onnx::Node& node);
  void translate(const onnx::Node& node);
  void guess_outputs(const onnx::Node& node);
  [[nodiscard]] bool reads_a_guess(const onnx::Node& node) const;
  [[nodiscard]] int64_t opset_of(const onnx::Node& node) const;

  ImportContext& context_;
  Builder& builder_;
  const onnx::Graph& graph_;
  Scope* outer_ = nullptr;
  Frame frame_;
  HashMap<std::string_view, Operand> operands_;
  HashMap<std::string_view, const onnx::Tensor*> initializers_;
  HashSet<std::string_view> needed_;
};

}  // namespace pith::converter
