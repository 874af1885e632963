#include "converter/onnx/order.h"

#include "converter/ir/failure.h"
#include "converter/ir/hash_map.h"

namespace pith::converter::onnx {
namespace {

void add_captures(const Graph& graph, std::vector<std::string_view>& names) {
  HashSet<std::string_view> seen;
  for (const ValueInfo& input : graph.inputs) seen.insert(input.name);
  for (const Tensor& initializer : graph.initializers) seen.insert(initializer.name);
  for (const Node& node : graph.nodes) seen.insert(node.outputs.begin(), node.outputs.end());
  const auto add = [&](const std::vector<std::string_view>& read) {
    for (const std::string_view name : read) {
      if (seen.insert(name).second) names.push_back(name);
    }
  };
  for (const Node& node : graph.nodes) add(names_read(node));
  add(output_names(graph));
}

class Sorter {
 public:
  explicit Sorter(const Graph& graph) : graph_(graph), marks_(graph.nodes.size()) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const std::string_view name : graph.nodes[i].outputs) {
        if (!name.empty() && !producers_.emplace(name, i).second)
          invalid("two nodes write the tensor ", in_quotes(name));
      }
    }
  }

  std::vector<const Node*> sort(const std::vector<std::string_view>& outputs) {
    for (const std::string_view name : outputs) {
      if (producers_.contains(name)) visit(producers_.at(name));
    }
    // That found the needed nodes; now they are listed again, starting from each in the file's order.
    const std::vector<Mark> needed = std::exchange(marks_, std::vector<Mark>(marks_.size()));
    order_.clear();
    for (size_t i = 0; i < needed.size(); ++i) {
      if (needed[i] == Mark::kListed) visit(i);
    }
    return order_;
  }

 private:
  enum class Mark : uint8_t { kNew, kOpen, kListed };

  // Depth first, with a stack of its own: real graphs are deeper than a thread's.
  void visit(size_t start) {
    std::vector<size_t> stack = {start};
    while (!stack.empty()) {
      const size_t index = stack.back();
      if (marks_[index] != Mark::kNew) {
        if (std::exchange(marks_[index], Mark::kListed) == Mark::kOpen) order_.push_back(&graph_.nodes[index]);
        stack.pop_back();
        continue;
      }
      marks_[index] = Mark::kOpen;
      for (const std::string_view name : names_read(graph_.nodes[index])) {
        const auto producer = producers_.find(name);
        if (producer == producers_.end()) continue;
        if (marks_[producer->second] == Mark::kOpen)
          invalid("the graph has a cycle through the tensor ", in_quotes(name));
        if (marks_[producer->second] == Mark::kNew) stack.push_back(producer->second);
      }
    }
  }

  const Graph& graph_;
  HashMap<std::string_view, size_t> producers_;
  std::vector<Mark> marks_;
  std::vector<const Node*> order_;
};

}  // namespace

std::vector<std::string_view> names_read(const Node& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const Attribute& attribute : node.attributes) {
    for (const Graph& body : attribute.graphs) add_captures(body, names);
  }
  std::erase(names, "");
  return names;
}

std::vector<const Node*> needed_nodes(const Graph& graph, const std::vector<std::string_view>& outputs) {
  return Sorter(graph).sort(outputs);
}

std::vector<std::string_view> output_names(const Graph& graph) {
  std::vector<std::string_view> names;
  names.reserve(graph.outputs.size());
  for (const ValueInfo& output : graph.outputs) names.push_back(output.name);
  return names;
}

std::vector<std::string_view> tensor_names(const Graph& graph) {
  std::vector<std::string_view> names;
  names.reserve(graph.inputs.size() + graph.initializers.size() + graph.nodes.size());
  for (const ValueInfo& input : graph.inputs) names.push_back(input.name);
  for (const Tensor& tensor : graph.initializers) names.push_back(tensor.name);
  for (const Node& node : graph.nodes) {
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& body : attribute.graphs) std::ranges::copy(tensor_names(body), std::back_inserter(names));
    }
  }
  return names;
}

}  // namespace pith::converter::onnx
