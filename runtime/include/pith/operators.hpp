// Custom operators as C++ classes. operators.h has the contracts. It needs C++14.
#pragma once

// NOLINTBEGIN(modernize-use-nodiscard): this header is C++14.
#include <pith/operators.h>

#include <cstdio>
#include <pith/pith.hpp>

namespace pith {

// A node with its operands, for the length of one call.
class Operands {
 public:
  Operands(const pith_node& node, const pith_tensor* inputs, pith_result* outputs) noexcept
      : node_(node), inputs_(inputs), outputs_(outputs) {}

  const pith_node& node() const noexcept { return node_; }

  // Empty if it is absent.
  Tensor input(size_t index) const noexcept {
    return Tensor(index < node_.input_count && inputs_[index].type != 0 ? &inputs_[index] : nullptr);
  }

  // These give `fallback` unless the node has a single value of that name and kind.
  int64_t integer(const char* name, int64_t fallback) const noexcept {
    const pith_attribute* found = pith_node_attribute(&node_, name);
    return found != nullptr && found->kind == PITH_ATTRIBUTE_INTEGER ? found->integers[0] : fallback;
  }
  float real(const char* name, float fallback) const noexcept {
    const pith_attribute* found = pith_node_attribute(&node_, name);
    return found != nullptr && found->kind == PITH_ATTRIBUTE_FLOAT ? found->floats[0] : fallback;
  }
  const char* string(const char* name, const char* fallback) const noexcept {
    const pith_attribute* found = pith_node_attribute(&node_, name);
    return found != nullptr && found->kind == PITH_ATTRIBUTE_STRING ? found->strings[0] : fallback;
  }

  // For shape().
  Status declare(size_t output, pith_type type, const int64_t* shape, int rank) {
    if (output >= node_.output_count || rank > PITH_MAX_RANK) return failure("there is no such output or rank");
    outputs_[output].type = type;
    outputs_[output].rank = rank;
    for (int axis = 0; axis < rank; ++axis) outputs_[output].shape[axis] = shape[axis];
    return {};
  }
  Status declare(size_t output, pith_type type, std::initializer_list<int64_t> shape) {
    return declare(output, type, shape.begin(), static_cast<int>(shape.size()));
  }
  Status declare(size_t output, Tensor like) {
    return like ? declare(output, like.get()->type, like.get()->shape, like.rank()) : failure("an input is missing");
  }

  // For run().
  Status resize(size_t output, std::initializer_list<int64_t> shape) {
    pith_result* result = output < node_.output_count ? &outputs_[output] : nullptr;
    return Status::of([&](pith_error* e) { return pith_result_resize(result, shape.begin(), shape.size(), e); });
  }
  // Null if the elements are of another type, or the shape is not known yet.
  template <typename T>
  T* output(size_t index) const noexcept {
    const bool matches = index < node_.output_count && outputs_[index].type == type_of(static_cast<const T*>(nullptr));
    return matches ? static_cast<T*>(outputs_[index].data) : nullptr;
  }

  static Status failure(const char* message, pith_status code = PITH_BAD_INPUT) {
    return Status::of([&](pith_error* e) {
      std::snprintf(e->message, sizeof(e->message), "%s", message);
      return code;
    });
  }

 private:
  const pith_node& node_;
  const pith_tensor* inputs_;
  pith_result* outputs_;
};

// Derive from it. An exception that leaves one of the two functions fails the run, with its message.
class Operator {
 public:
  Operator(const char* domain, const char* name) noexcept
      : description_{sizeof(pith_operator), domain, name,    call<&Operator::shape>,
                     call<&Operator::run>,  this,   nullptr, nullptr} {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  virtual Status shape(Operands& operands) const = 0;
  virtual Status run(Operands& operands) const = 0;

  // For a model's options and for a packer, both of which this object must outlive.
  const pith_operator* get() const noexcept { return &description_; }

 private:
  template <Status (Operator::*kFunction)(Operands&) const>
  static pith_status call(const pith_node* node, const pith_tensor* inputs, pith_result* outputs, pith_error* error) {
    Operands operands(*node, inputs, outputs);
    Status status;
#ifdef PITH_HAS_EXCEPTIONS
    try {
      status = (static_cast<const Operator*>(node->context)->*kFunction)(operands);
    } catch (const std::exception& exception) {
      status = Operands::failure(exception.what());
    } catch (...) {
      status = Operands::failure("it threw an exception");
    }
#else
    status = (static_cast<const Operator*>(node->context)->*kFunction)(operands);
#endif
    if (!status) std::snprintf(error->message, sizeof(error->message), "%s", status.message());
    return status.code();
  }

  pith_operator description_;
};

}  // namespace pith
// NOLINTEND(modernize-use-nodiscard)
