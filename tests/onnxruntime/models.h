// Writes small ONNX models, and runs them through ONNX Runtime's C++ wrapper. The field numbers are those of
// onnx.proto.
#pragma once

#include <doctest/doctest.h>
#include <onnxruntime_cxx_api.h>

#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace pith::tests {

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;
using Names = std::vector<const char*>;

inline std::string field(uint32_t number, const std::string& bytes) {
  std::string message;
  protozero::pbf_writer(message).add_string(number, bytes);
  return message;
}

inline std::string field(uint32_t number, int64_t value) {
  std::string message;
  protozero::pbf_writer(message).add_int64(number, value);
  return message;
}

// A size of -1 is called N.
inline std::string port(const char* name, const Sizes& shape, int64_t type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
  std::string sizes;
  for (const int64_t size : shape) sizes += field(1, size < 0 ? field(2, "N") : field(1, size));
  return field(1, name) + field(2, field(1, field(1, type) + field(2, sizes)));
}

inline std::string input(const std::string& described) { return field(11, described); }
inline std::string output(const std::string& described) { return field(12, described); }

inline std::string tensor(const char* name, const Sizes& shape, const Floats& values) {
  std::string message = field(2, 1) + field(8, name);
  for (const int64_t size : shape) message += field(1, size);
  return message + field(9, std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)));
}

inline std::string initializer(const char* name, const Sizes& shape, const Floats& values) {
  return field(5, tensor(name, shape, values));
}

// `value` is the field that holds it, and `kind` ONNX's AttributeType.
inline std::string attribute(const char* name, int64_t kind, const std::string& value) {
  return field(5, field(1, name) + field(20, kind) + value);
}

inline std::string node(const char* op, const Names& inputs, const Names& outputs, const std::string& more = "") {
  std::string message = field(3, std::string("the ") + outputs[0]) + field(4, op) + more;
  for (const char* name : inputs) message += field(1, name);
  for (const char* name : outputs) message += field(2, name);
  return field(1, message);
}

inline std::string model(const std::string& graph, const std::string& more = "") {
  return field(1, 8) + field(8, field(2, 17)) + field(8, field(1, "com.example") + field(2, 1)) +
         field(8, field(1, "ai.onnx.ml") + field(2, 1)) + field(7, field(2, "graph") + graph) + more;
}

// sum = x + y and product = x * y, all [N,2].
inline std::string arithmetic(const std::string& more = "") {
  return model(input(port("x", {-1, 2})) + input(port("y", {-1, 2})) + node("Add", {"x", "y"}, {"sum"}) +
                   node("Mul", {"x", "y"}, {"product"}) + output(port("sum", {-1, 2})) +
                   output(port("product", {-1, 2})),
               more);
}

inline bool is_on_pith() { return Ort::GetBuildInfoString().starts_with("Pith"); }

struct Fixture {
  [[nodiscard]] Ort::Session open(const std::string& bytes) const { return {env, bytes.data(), bytes.size(), options}; }

  [[nodiscard]] Ort::Value view(Floats& values, const Sizes& shape) const {
    return Ort::Value::CreateTensor(cpu, values.data(), values.size(), shape.data(), shape.size());
  }

  [[nodiscard]] static Ort::Value floats(const Floats& values, const Sizes& shape) {
    Ort::Value value = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
    std::ranges::copy(values, value.GetTensorMutableData<float>());
    return value;
  }

  template <typename... Values>
  static std::vector<Ort::Value> run(Ort::Session& session, const Names& inputs, const Names& outputs,
                                     Values... values) {
    const Ort::Value list[] = {std::move(values)...};
    return session.Run({}, inputs.data(), list, inputs.size(), outputs.data(), outputs.size());
  }

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  Ort::SessionOptions options;
  Ort::MemoryInfo cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
};

template <typename T = float, typename Value>
std::vector<T> contents(const Value& value) {
  const T* data = value.template GetTensorData<T>();
  return {data, data + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

struct Outcome {
  OrtErrorCode code = ORT_OK;
  std::string message;

  [[nodiscard]] bool mentions(const char* text) const { return message.find(text) != std::string::npos; }
};

template <typename Work>
Outcome outcome_of(const Work& work) {
  try {
    static_cast<void>(work());
    return {};
  } catch (const Ort::Exception& exception) {
    return {exception.GetOrtErrorCode(), exception.what()};
  }
}

inline Outcome outcome_of(OrtStatus* returned) {
  return outcome_of([&] { Ort::ThrowOnError(returned); });
}

}  // namespace pith::tests
