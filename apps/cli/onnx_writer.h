// Writes small ONNX models, with one float32 input "x" and one output.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace pith::cli {

using Sizes = std::vector<int64_t>;

class OnnxWriter {
 public:
  static constexpr const char* kInput = "x";

  struct Attribute {
    const char* name;
    Sizes values;
    bool is_list = true;
  };

  explicit OnnxWriter(const Sizes& input_shape);

  // Each returns the name of the new value.
  std::string floats(const Sizes& shape, const std::vector<float>& values);
  std::string int8(const Sizes& shape, const std::vector<int8_t>& values);
  // Of an even number of values from -8 to 7.
  std::string int4(const Sizes& shape, const std::vector<int8_t>& values);
  std::string node(const char* op, const std::vector<std::string>& inputs,
                   const std::vector<Attribute>& attributes = {});

  // The model's bytes.
  [[nodiscard]] std::string finish(const std::string& output) const;

 private:
  std::string constant(int type, const Sizes& shape, const void* data, size_t bytes);
  std::string new_name() { return "v" + std::to_string(++values_); }

  std::string graph_;
  int values_ = 0;
};

}  // namespace pith::cli
