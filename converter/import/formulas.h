// Arithmetic for importers, on every ONNX type.
#pragma once

#include "converter/import/source.h"

namespace pith::converter {

using format::BinaryKind;
using format::ReduceKind;
using format::UnaryKind;

inline bool is_float(Element type) { return type == Element::kFloat32 || type == Element::kFloat64; }

// Converts to a type that the runtime has arithmetic for, and that holds every value. uint64 stays as it is.
Value* widen(Builder& b, Value* x);

// Integers become float64.
Value* to_float(Builder& b, Value* x);

// Maps to and from a number type in which values keep their order.
Value* to_ordered(Builder& b, Value* x);
Value* from_ordered(Builder& b, Value* x, Element type);

// A value with operators, so that a lowering reads as its formula. Narrow integers wrap around.
class Term {
 public:
  Term(Builder& builder, Value* value) : builder_(&builder), value_(value) {}

  operator Value*() const { return value_; }  // NOLINT(google-explicit-constructor)
  Value* operator->() const { return value_; }

  // The other operand has the same type.
  [[nodiscard]] Term with(BinaryKind kind, Value* other) const;
  [[nodiscard]] Term number(double value) const { return {*builder_, builder_->scalar(value, value_->type)}; }
  [[nodiscard]] Term apply(UnaryKind kind, float alpha = 0, float beta = 0) const;
  [[nodiscard]] Term reduce(ReduceKind kind, Value* axes, bool keep_dims = true) const;
  [[nodiscard]] Term to(Element type) const { return {*builder_, builder_->cast(value_, type)}; }
  // Of a condition.
  [[nodiscard]] Term choose(Value* if_true, Value* if_false) const {
    return {*builder_, builder_->select(value_, if_true, if_false)};
  }

  [[nodiscard]] Term equals(Value* other) const { return with(BinaryKind::Equal, other); }
  [[nodiscard]] Term below(Value* other) const { return with(BinaryKind::Less, other); }
  [[nodiscard]] Term at_most(Value* other) const { return with(BinaryKind::LessOrEqual, other); }
  [[nodiscard]] Term negated() const { return with(BinaryKind::Xor, number(1)); }  // Of a condition.

  friend Term operator+(Term a, Term b) { return a.with(BinaryKind::Add, b); }
  friend Term operator-(Term a, Term b) { return a.with(BinaryKind::Sub, b); }
  friend Term operator*(Term a, Term b) { return a.with(BinaryKind::Mul, b); }
  friend Term operator/(Term a, Term b) { return a.with(BinaryKind::Div, b); }
  friend Term operator+(Term a, double b) { return b == 0 ? a : a + a.number(b); }
  friend Term operator-(Term a, double b) { return b == 0 ? a : a - a.number(b); }
  // Without these, `term + 1` could as well move the pointer, where ptrdiff_t is int.
  friend Term operator+(Term a, int b) { return a + static_cast<double>(b); }
  friend Term operator-(Term a, int b) { return a - static_cast<double>(b); }
  friend Term operator*(Term a, double b) { return b == 1 ? a : a * a.number(b); }
  friend Term operator/(Term a, double b) { return b == 1 ? a : a / a.number(b); }

 private:
  Builder* builder_;
  Value* value_;
};

inline Term term(Source& s, size_t input) { return {s.b, s.input(input)}; }

// The axes of x from `first` on, even if its rank is unknown.
Value* axes_from(Builder& b, Value* x, int64_t first);

// As a scalar, even if it is known only at run time.
Term counted_rank(Builder& b, Value* x);

// The number of elements in x's axes [first, end), as a list of one. Negative axes count from the end.
Term count_of_axes(Builder& b, Value* x, int64_t first, int64_t end = kToTheEnd);

// A vector becomes a row (axis 0) or a column (axis 1). Other ranks stay.
Value* vector_as_matrix(Builder& b, Value* x, int axis);

// Shapes a vector so that it broadcasts along that axis of x, whose rank may be unknown. A "vector" of unknown rank may
// turn out a scalar, and then stays one.
Term along_axis_of(Builder& b, Value* vector, Value* x, int64_t axis);

// Likewise along axis 1. If x is a vector, the two simply line up.
Term along_channels(Builder& b, Value* vector, Value* x);

inline Value* float_list(Builder& b, std::span<const float> list) {
  return b.model_constant(Array::of<float>(Element::kFloat32, {std::ssize(list)}, list));
}

// Shapes a vector so that it lies along that axis of a tensor of that rank.
Value* along_axis(Builder& b, Value* vector, int axis, int rank);

// Binary searches, all at once. `holds` is true of a run of places from 0 on; gives its length, or `limit` if that is
// less. The limit is a scalar, and no more than `most`.
Term leading_places(Builder& b, const Term& limit, int64_t most, const std::function<Term(const Term& places)>& holds);

// To unit variance over the axes from `axis` on.
Term standardize(Builder& b, Value* x, int axis, float epsilon, bool centered);

// As numpy.matmul, for every number type.
Term matrix_product(Builder& b, Value* left, Value* right);

}  // namespace pith::converter
