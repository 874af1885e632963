// The parts of an ONNX file that Pith reads. Views point into the file's bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace pith::converter::onnx {

using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;

// Left encoded until it is needed.
struct Tensor {
  std::string_view name;
  std::string_view message;
  bool sparse = false;
};

struct Dimension {
  int64_t size = -1;
  std::string_view name;
};

struct ValueInfo {
  enum class Kind : uint8_t { kUnspecified, kTensor, kOther };

  std::string_view name;
  Kind kind = Kind::kUnspecified;
  int32_t element_type = 0;
  std::optional<std::vector<Dimension>> shape;
};

struct Graph;

struct Attribute {
  std::string_view name;
  std::string_view reference;  // Inside a function: the caller's attribute that this one stands for.
  int32_t type = 0;            // ONNX's AttributeType, which old files leave out.
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<std::string_view> strings;
  std::optional<Tensor> tensor;
  int32_t element_type = 0;  // These two describe an attribute that is a type.
  bool is_sequence = false;
  std::vector<Graph> graphs;
};

struct Node {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<std::string_view> hints;  // Its value_info, left encoded.
  std::string_view name;
  std::string_view description;
};

struct Opset {
  std::string_view domain;
  int64_t version = 0;
};

struct Function {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<Attribute> defaults;
  std::vector<Opset> opsets;
  Graph body;
};

struct Model {
  int64_t ir_version = 0;
  std::vector<Opset> opsets;
  Graph graph;
  std::vector<Function> functions;
  Pairs metadata;
  std::string_view producer;
  std::string_view domain;
  std::string_view description;
  int64_t version = 0;
};

// Throws if the bytes are not an ONNX model. The domain "ai.onnx" is returned as "".
Model parse_model(std::string_view bytes);

// What the graph declares of an output or of an inner tensor. Nothing has checked that.
std::optional<ValueInfo> find_hint(const Graph& graph, std::string_view name);

// Reads ONNX's StringStringEntryProto.
std::pair<std::string_view, std::string_view> parse_pair(std::string_view message);

}  // namespace pith::converter::onnx
