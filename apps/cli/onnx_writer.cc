// The field numbers are those of onnx.proto.
#include "apps/cli/onnx_writer.h"

#include <pith/pith.h>

#include <protozero/pbf_writer.hpp>

namespace pith::cli {
namespace {

using Message = protozero::pbf_writer;

// Without a shape, it is left to Pith.
void add_port(Message& graph, int field, const std::string& name, const Sizes& shape) {
  Message port(graph, field);
  port.add_string(1, name);
  Message type(port, 2);
  Message tensor(type, 1);
  tensor.add_int32(1, PITH_FLOAT32);
  Message dimensions(tensor, 2);
  for (const int64_t size : shape) Message(dimensions, 1).add_int64(1, size);
}

}  // namespace

OnnxWriter::OnnxWriter(const Sizes& input_shape) {
  Message graph(graph_);
  add_port(graph, 11, kInput, input_shape);
}

std::string OnnxWriter::constant(int type, const Sizes& shape, const void* data, size_t bytes) {
  std::string name = new_name();
  Message graph(graph_);
  Message tensor(graph, 5);
  for (const int64_t size : shape) tensor.add_int64(1, size);
  tensor.add_int32(2, type);
  tensor.add_string(8, name);
  tensor.add_bytes(9, static_cast<const char*>(data), bytes);
  return name;
}

std::string OnnxWriter::floats(const Sizes& shape, const std::vector<float>& values) {
  return constant(PITH_FLOAT32, shape, values.data(), values.size() * sizeof(float));
}

std::string OnnxWriter::int8(const Sizes& shape, const std::vector<int8_t>& values) {
  return constant(PITH_INT8, shape, values.data(), values.size());
}

std::string OnnxWriter::int4(const Sizes& shape, const std::vector<int8_t>& values) {
  constexpr int kInt4 = 22;
  std::vector<uint8_t> pairs(values.size() / 2);
  for (size_t i = 0; i < pairs.size(); ++i)
    pairs[i] = static_cast<uint8_t>((values[2 * i] & 15) | (values[2 * i + 1] & 15) << 4);
  return constant(kInt4, shape, pairs.data(), pairs.size());
}

std::string OnnxWriter::node(const char* op, const std::vector<std::string>& inputs,
                             const std::vector<Attribute>& attributes) {
  constexpr int kInteger = 2;
  constexpr int kIntegers = 7;
  std::string name = new_name();
  Message graph(graph_);
  Message message(graph, 1);
  for (const std::string& input : inputs) message.add_string(1, input);
  message.add_string(2, name);
  message.add_string(4, op);
  for (const Attribute& attribute : attributes) {
    Message entry(message, 5);
    entry.add_string(1, attribute.name);
    for (const int64_t value : attribute.values) entry.add_int64(attribute.is_list ? 8 : 3, value);
    entry.add_int32(20, attribute.is_list ? kIntegers : kInteger);
  }
  return name;
}

std::string OnnxWriter::finish(const std::string& output) const {
  constexpr int kIrVersion = 10;
  constexpr int kOpset = 21;  // The first with 4-bit blocks.
  std::string whole_graph = graph_;
  Message graph(whole_graph);
  add_port(graph, 12, output, {});
  std::string bytes;
  Message model(bytes);
  model.add_int64(1, kIrVersion);
  model.add_message(7, whole_graph);
  Message(model, 8).add_int64(2, kOpset);
  return bytes;
}

}  // namespace pith::cli
