// The field numbers are those of onnx.proto.
#include "converter/onnx/model.h"
#include "converter/ir/failure.h"
#include "converter/onnx/wire.h"

namespace pith::converter::onnx {
namespace {

constexpr int kDeepestNesting = 20;

std::string_view normal_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

// The last occurrence of a field of bytes, or nothing.
std::string_view find_bytes(std::string_view message, uint32_t number) {
  std::string_view found;
  for (Fields field(message); field.next();) {
    if (field.number() == number) found = field.bytes();
  }
  return found;
}

Tensor parse_tensor(std::string_view message, bool sparse) {
  return {find_bytes(sparse ? find_bytes(message, 1) : message, 8), message, sparse};
}

std::vector<Dimension> parse_shape(std::string_view message) {
  std::vector<Dimension> shape;
  for (Fields axis(message); axis.next();) {
    if (axis.number() != 1) continue;
    Dimension& dimension = shape.emplace_back();
    for (Fields field(axis.bytes()); field.next();) {
      if (field.number() == 1) dimension.size = field.integer();
      if (field.number() == 2) dimension.name = field.bytes();
    }
  }
  return shape;
}

ValueInfo parse_value_info(std::string_view message) {
  ValueInfo info = {find_bytes(message, 1)};
  for (Fields type(find_bytes(message, 2)); type.next();) {
    if (type.number() == 6) continue;  // A denotation.
    info.kind = type.number() == 1 ? ValueInfo::Kind::kTensor : ValueInfo::Kind::kOther;
    if (type.number() != 1) continue;
    for (Fields field(type.bytes()); field.next();) {
      if (field.number() == 1) info.element_type = static_cast<int32_t>(field.integer());
      if (field.number() == 2) info.shape = parse_shape(field.bytes());
    }
  }
  return info;
}

void parse_type(std::string_view message, Attribute& attribute) {
  const std::string_view sequence = find_bytes(message, 4);
  attribute.is_sequence = !sequence.empty();
  for (Fields field(find_bytes(attribute.is_sequence ? find_bytes(sequence, 1) : message, 1)); field.next();) {
    if (field.number() == 1) attribute.element_type = static_cast<int32_t>(field.integer());
  }
}

Graph parse_graph(std::string_view message, int depth);

Attribute parse_attribute(std::string_view message, int depth) {
  Attribute attribute;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: attribute.name = field.bytes(); break;
      case 2:
      case 7: field.append(attribute.floats); break;
      case 3:
      case 8: field.append(attribute.integers); break;
      case 4:
      case 9: attribute.strings.push_back(field.bytes()); break;
      case 5: attribute.tensor = parse_tensor(field.bytes(), false); break;
      case 6: attribute.graphs.push_back(parse_graph(field.bytes(), depth + 1)); break;
      case 14: parse_type(field.bytes(), attribute); break;
      case 20: attribute.type = static_cast<int32_t>(field.integer()); break;
      case 21: attribute.reference = field.bytes(); break;
      case 22: attribute.tensor = parse_tensor(field.bytes(), true); break;
      default: break;
    }
  }
  // A writer may leave out a single value that is zero or empty.
  if (attribute.type == 1 && attribute.floats.empty()) attribute.floats = {0};
  if (attribute.type == 2 && attribute.integers.empty()) attribute.integers = {0};
  if (attribute.type == 3 && attribute.strings.empty()) attribute.strings = {""};
  return attribute;
}

Node parse_node(std::string_view message, int depth) {
  Node node;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: node.inputs.push_back(field.bytes()); break;
      case 2: node.outputs.push_back(field.bytes()); break;
      case 3: node.name = field.bytes(); break;
      case 4: node.op_type = field.bytes(); break;
      case 5: node.attributes.push_back(parse_attribute(field.bytes(), depth)); break;
      case 7: node.domain = normal_domain(field.bytes()); break;
      case 8: node.overload = field.bytes(); break;
      default: break;
    }
  }
  return node;
}

Graph parse_graph(std::string_view message, int depth) {
  if (depth > kDeepestNesting) unsupported("the model nests graphs more than ", kDeepestNesting, " deep");
  Graph graph;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: graph.nodes.push_back(parse_node(field.bytes(), depth)); break;
      case 2: graph.name = field.bytes(); break;
      case 5: graph.initializers.push_back(parse_tensor(field.bytes(), false)); break;
      case 10: graph.description = field.bytes(); break;
      case 11: graph.inputs.push_back(parse_value_info(field.bytes())); break;
      case 12: graph.outputs.push_back(parse_value_info(field.bytes())); break;
      case 13: graph.hints.push_back(field.bytes()); break;
      case 15: graph.initializers.push_back(parse_tensor(field.bytes(), true)); break;
      default: break;
    }
  }
  return graph;
}

Opset parse_opset(std::string_view message) {
  Opset opset;
  for (Fields field(message); field.next();) {
    if (field.number() == 1) opset.domain = normal_domain(field.bytes());
    if (field.number() == 2) opset.version = field.integer();
  }
  return opset;
}

// Of a domain that is imported twice, the last version counts, as in ONNX Runtime.
void add_opset(std::vector<Opset>& opsets, const Opset& opset) {
  std::erase_if(opsets, [&](const Opset& earlier) { return earlier.domain == opset.domain; });
  opsets.push_back(opset);
}

Function parse_function(std::string_view message) {
  Function function;
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: function.name = field.bytes(); break;
      case 4: function.body.inputs.push_back({field.bytes()}); break;
      case 5: function.body.outputs.push_back({field.bytes()}); break;
      case 7: function.body.nodes.push_back(parse_node(field.bytes(), 0)); break;
      case 9: add_opset(function.opsets, parse_opset(field.bytes())); break;
      case 10: function.domain = normal_domain(field.bytes()); break;
      case 11: function.defaults.push_back(parse_attribute(field.bytes(), 0)); break;
      case 13: function.overload = field.bytes(); break;
      default: break;
    }
  }
  return function;
}

Model parse_fields(std::string_view bytes) {
  Model model;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 1: model.ir_version = field.integer(); break;
      case 2: model.producer = field.bytes(); break;
      case 4: model.domain = field.bytes(); break;
      case 5: model.version = field.integer(); break;
      case 6: model.description = field.bytes(); break;
      case 7: model.graph = parse_graph(field.bytes(), 0); break;
      case 8: add_opset(model.opsets, parse_opset(field.bytes())); break;
      case 14: model.metadata.push_back(parse_pair(field.bytes())); break;
      case 25: model.functions.push_back(parse_function(field.bytes())); break;
      default: break;
    }
  }
  return model;
}

}  // namespace

std::pair<std::string_view, std::string_view> parse_pair(std::string_view message) {
  return {find_bytes(message, 1), find_bytes(message, 2)};
}

std::optional<ValueInfo> find_hint(const Graph& graph, std::string_view name) {
  if (const auto output = std::ranges::find(graph.outputs, name, &ValueInfo::name); output != graph.outputs.end())
    return *output;
  for (const std::string_view message : graph.hints) {
    if (find_bytes(message, 1) == name) return parse_value_info(message);
  }
  return {};
}

Model parse_model(std::string_view bytes) {
  if (bytes.empty()) invalid("the model is empty");
  if (bytes.starts_with("PITH")) invalid("this model is already packed");
  if (bytes.starts_with("version https://git-lfs"))
    invalid("this is a Git LFS pointer, not the model: run `git lfs pull`");
  if (bytes.starts_with("PK\x03\x04"))
    invalid("this is a zip archive, such as a PyTorch checkpoint, not an ONNX model: export it to ONNX first");
  try {
    Model model = parse_fields(bytes);
    if (model.graph.outputs.empty() || model.opsets.empty())
      invalid("this is not an ONNX model, or it is cut short: it has no outputs or no opset");
    return model;
  } catch (const protozero::exception&) {
    invalid("this is not an ONNX model, or it is cut short or damaged");
  }
}

}  // namespace pith::converter::onnx
