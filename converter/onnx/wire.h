// Protobuf fields, with the wire type checked: protozero only asserts it.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace pith::converter::onnx {

class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  // Moves to the next field, past the present one if it was not read.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }

  [[nodiscard]] uint32_t number() const { return reader_.tag(); }

  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  int64_t integer() { return expect(Wire::varint).get_int64(); }

  // Each appends one element of a repeated field, or a packed run of them.
  void append(std::vector<int64_t>& list) {
    if (reader_.wire_type() == Wire::varint) {
      list.push_back(integer());
      return;
    }
    for (const int64_t element : expect(Wire::length_delimited).get_packed_int64()) list.push_back(element);
  }

  void append(std::vector<float>& list) {
    if (reader_.wire_type() == Wire::fixed32) {
      list.push_back(expect(Wire::fixed32).get_float());
      return;
    }
    for (const float element : expect(Wire::length_delimited).get_packed_float()) list.push_back(element);
  }

  void append(std::vector<double>& list) {
    if (reader_.wire_type() == Wire::fixed64) {
      list.push_back(expect(Wire::fixed64).get_double());
      return;
    }
    for (const double element : expect(Wire::length_delimited).get_packed_double()) list.push_back(element);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& expect(Wire type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

}  // namespace pith::converter::onnx
