// One ONNX node, as its importer sees it.
#pragma once

#include <set>

#include "converter/ir/builder.h"
#include "converter/onnx/tensor.h"

namespace pith::converter {

struct Sequence;
struct Sites;

// What an ONNX name stands for. Sixteen-bit floats are carried as float32, so `type` may differ from the value's.
struct Operand {
  Value* value = nullptr;
  Element type = Element::kFloat32;
  bool guessed = false;  // It comes from a node that was refused, and stands in so that later nodes can be checked.
  std::shared_ptr<const Sites> sites;        // In the dialects where rows and their sites are one value.
  std::shared_ptr<const Sequence> sequence;  // If it is one. `value` is then only its length.
  Value* is_present = nullptr;               // If it is an optional.
  onnx::SmallType small_type = {};           // If its numbers are of such a type, which `type` then only carries.
};

// Gives an operand of that ONNX type for a value of it.
Operand carry(Builder& builder, Value* value);

class Scope;

// Reading an input or an attribute marks it. One that its importer never read is an error, so none is silently ignored.
class Source {
 public:
  Source(const onnx::Node& node, int64_t opset_version, Scope& scope);

  Builder& b;
  const int64_t opset;

  [[nodiscard]] Scope& scope() const { return scope_; }
  [[nodiscard]] const onnx::Node& node() const { return node_; }

  [[nodiscard]] size_t input_count() const { return substitutes_.empty() ? node_.inputs.size() : substitutes_.size(); }
  // Until it is called with none, these are the node's inputs.
  void substitute_inputs(const std::vector<Value*>& values);
  const Operand& operand(size_t i);
  [[nodiscard]] bool is_given(size_t i) const;
  Value* input(size_t i);
  Value* optional(size_t i);
  Value* indices(size_t i);           // As int64.
  Value* optional_indices(size_t i);  // Likewise.
  std::vector<Value*> inputs();

  // A list that was an attribute before `since`, and is an input from that opset on. Null if it is absent.
  Value* moved_list(std::string_view attribute, size_t input, int64_t since);

  // The input's elements, which must be known when packing.
  Integers constant_integers(size_t i);
  double constant_real(size_t i);

  [[nodiscard]] bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  int small(std::string_view name, std::optional<int64_t> fallback = {});  // An integer that fits 32 bits.
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, std::optional<float> fallback = {});
  std::string_view string(std::string_view name, std::optional<std::string_view> fallback = {});
  Integers integers(std::string_view name);  // These four are empty if it is absent.
  std::vector<int32_t> smalls(std::string_view name);
  std::vector<float> reals(std::string_view name);
  std::vector<std::string_view> strings(std::string_view name);
  std::optional<Array> tensor(std::string_view name);
  const onnx::Graph& graph(std::string_view name);

  // The position of a string attribute among `choices`, the first of which is the default.
  template <typename Enum = size_t>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> choices) {
    return static_cast<Enum>(find_choice(name, choices));
  }

  // For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  [[nodiscard]] size_t output_count() const { return node_.outputs.size(); }
  [[nodiscard]] bool wants(size_t output) const;

  // A float32 result takes the ONNX type of the first float input, unless `type` is given.
  void set(size_t output, Value* value, std::optional<Element> type = {});
  void set(Value* value) { set(0, value); }
  void set(size_t output, const Operand& result);

  [[nodiscard]] Value* result(size_t output) const { return results_.at(output).value().value; }

  // Throws if anything was left unread, or a wanted output unset. Otherwise defines the outputs in the scope.
  void finish();

 private:
  const onnx::Attribute* find(std::string_view name);
  size_t find_choice(std::string_view name, std::initializer_list<std::string_view> choices);
  template <typename T>
  T single(std::string_view name, std::vector<T> onnx::Attribute::* list, std::optional<T> fallback);
  template <typename T>
  std::vector<T> several(std::string_view name, std::vector<T> onnx::Attribute::* list);

  const onnx::Node& node_;
  Scope& scope_;
  std::set<std::string_view> attributes_read_;
  std::vector<bool> inputs_read_;
  std::vector<Operand> substitutes_;
  std::vector<std::optional<Operand>> results_;
};

// Counts a negative axis from the end.
int resolve_axis(int64_t axis, int rank);

// Throws if the rank cannot be known when packing.
int rank_of(const Value* value);

}  // namespace pith::converter
