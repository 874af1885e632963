#include <flatbuffers/minireflect.h>
#include <sstream>

#include "converter/ir/graph.h"
#include "converter/ir/hash_map.h"

namespace pith::converter {
namespace {

class Printer {
 public:
  std::string print(const Graph& graph) {
    for (const Value* input : graph.inputs) result_ += "input " + define(input) + "\n";
    for (const Node* node : graph.nodes) print(*node);
    for (const Value* output : graph.outputs) result_ += "output " + mention(output) + "\n";
    return result_;
  }

 private:
  static std::string type_of(const Value* value) {
    return to_text(value->type) + (value->shape ? to_text(*value->shape) : "[...]");
  }

  std::string define(const Value* value) {
    numbers_.try_emplace(value, numbers_.size());
    return mention(value) + ": " + type_of(value);
  }

  std::string mention(const Value* value) {
    if (value == nullptr) return "_";
    if (!value->constant) return text("%", numbers_.at(value));
    const Array& array = *value->constant;
    if (array.type() != Element::kInt64 || array.count() > runtime::kMaxRank) return type_of(value);
    const std::string list = to_text(Shape(array.as<int64_t>()));
    return value->rank() == 0 ? list.substr(1, list.size() - 2) : list;
  }

  void print(const Node& node) {
    for (size_t i = 0; i < node.outputs.size(); ++i) result_ += (i > 0 ? ", " : "") + define(node.outputs[i]);
    result_ += text(" = ", format::EnumNameOp(node.op.type), "(");
    for (size_t i = 0; i < node.inputs.size(); ++i) result_ += (i > 0 ? ", " : "") + mention(node.inputs[i]);
    const flatbuffers::TypeTable& ops = *format::OpTypeTable();
    const flatbuffers::TypeTable* table = ops.type_refs[ops.type_codes[static_cast<int>(node.op.type)].sequence_ref]();
    const std::string attributes = flatbuffers::FlatBufferToString(serialize(node.op).data(), table);
    result_ += attributes.find(':') != std::string::npos ? ") " + attributes : ")";
    result_ += node.name.empty() ? "\n" : "  # " + in_quotes(node.name) + "\n";
    for (const auto& body : node.bodies) {
      std::istringstream lines(converter::print(*body));
      result_ += "  body\n";
      for (std::string line; std::getline(lines, line);) result_ += "    " + line + "\n";
    }
  }

  HashMap<const Value*, size_t> numbers_;
  std::string result_;
};

}  // namespace

std::string print(const Graph& graph) { return Printer().print(graph); }

}  // namespace pith::converter
