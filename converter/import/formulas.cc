#include "converter/import/formulas.h"

#include <bit>

namespace pith::converter {

Value* widen(Builder& b, Value* x) {
  if (x->type == Element::kUint32) return b.cast(x, Element::kInt64);
  return runtime::element_size(x->type) < 4 ? b.cast(x, Element::kInt32) : x;
}

Value* to_float(Builder& b, Value* x) { return is_float(x->type) ? x : b.cast(x, Element::kFloat64); }

Value* to_ordered(Builder& b, Value* x) {
  if (x->type != Element::kUint64) return widen(b, x);
  return b.binary(BinaryKind::Xor, b.cast(x, Element::kInt64), b.integer(std::numeric_limits<int64_t>::min()));
}

Value* from_ordered(Builder& b, Value* x, Element type) {
  if (type == Element::kUint64) x = b.binary(BinaryKind::Xor, x, b.integer(std::numeric_limits<int64_t>::min()));
  return b.cast(x, type);
}

Term Term::with(BinaryKind kind, Value* other) const {
  Builder& b = *builder_;
  if (other->type != value_->type) invalid("cannot combine ", value_->type, " with ", other->type);
  Value* left = widen(b, value_);
  Value* result = b.binary(kind, left, widen(b, other));
  return {b, result->type == Element::kBool ? result : b.cast(result, value_->type)};
}

Term Term::apply(UnaryKind kind, float alpha, float beta) const {
  return {*builder_, builder_->cast(builder_->unary(kind, to_float(*builder_, value_), alpha, beta), value_->type)};
}

Term Term::reduce(ReduceKind kind, Value* axes, bool keep_dims) const {
  Builder& b = *builder_;
  const Element type = value_->type;
  if (kind == ReduceKind::Max || kind == ReduceKind::Min) {
    Value* result = b.reduce(kind, to_ordered(b, value_), axes, keep_dims);
    if (runtime::element_size(result->type) > runtime::element_size(type)) {
      // Of no elements, the result is the wide type's limit, which must become the narrow type's.
      const bool is_signed = type == Element::kInt8 || type == Element::kInt16;
      const int64_t values = type == Element::kBool ? 2 : int64_t{1} << (8 * runtime::element_size(type));
      const int64_t lowest = is_signed ? -values / 2 : 0;
      const int64_t limit = kind == ReduceKind::Max ? lowest : lowest + values - 1;
      result = b.binary(kind == ReduceKind::Max ? BinaryKind::Max : BinaryKind::Min, result,
                        b.cast(b.integer(limit), result->type));
    }
    return {b, from_ordered(b, result, type)};
  }
  Value* wide = type != Element::kUint64
                    ? widen(b, value_)
                    : b.cast(value_, kind == ReduceKind::Mean ? Element::kFloat64 : Element::kInt64);
  return {b, b.cast(b.reduce(kind, wide, axes, keep_dims), type)};
}

Value* axes_from(Builder& b, Value* x, int64_t first) {
  Value* start = b.integer(first);
  Value* end = first < 0 ? b.integer(0) : b.shape_of(b.shape_of(x));
  return b.add(format::RangeT{}, {start, end, b.integer(1)});
}

Term counted_rank(Builder& b, Value* x) { return {b, b.squeeze(b.shape_of(b.shape_of(x)), {0})}; }

Term count_of_axes(Builder& b, Value* x, int64_t first, int64_t end) {
  Value* sizes = b.slice(b.shape_of(x), 0, first, end);
  return {b, sizes->shape == Shape{1} ? sizes : b.reduce(ReduceKind::Product, sizes, nullptr)};
}

Value* vector_as_matrix(Builder& b, Value* x, int axis) {
  if (x->shape) return x->rank() == 1 ? b.unsqueeze(x, {axis}) : x;
  const Term axes(b, b.count_to(counted_rank(b, x).equals(b.integer(1)).to(Element::kInt64)));
  return b.add(format::UnsqueezeT{}, {x, axes + axis});
}

Term along_axis_of(Builder& b, Value* vector, Value* x, int64_t axis) {
  if (x->shape && vector->shape) return {b, along_axis(b, vector, resolve_axis(axis, x->rank()), x->rank())};
  const int resolved = resolve_axis(axis, runtime::kMaxRank);
  const Term later_axes = axis < 0 ? Term(b, b.integer(-1 - axis)) : counted_rank(b, x) - (resolved + 1);
  const Term ones = later_axes.with(BinaryKind::Max, b.integer(0)) * counted_rank(b, vector);
  return {b, b.reshape(vector, b.concat({b.shape_of(vector), b.expand(b.integer(1), b.unsqueeze(ones, {0}))}))};
}

Term along_channels(Builder& b, Value* vector, Value* x) {
  Value* ones = b.expand(b.integer(1), b.shape_of(axes_from(b, x, 2)));
  return {b, b.reshape(vector, b.concat({b.integers({-1}), ones}))};
}

Value* along_axis(Builder& b, Value* vector, int axis, int rank) {
  Integers others;
  for (int i = 0; i < rank; ++i) {
    if (i != axis) others.push_back(i);
  }
  return b.unsqueeze(b.with_rank(vector, 1), others);
}

Term leading_places(Builder& b, const Term& limit, int64_t most, const std::function<Term(const Term& places)>& holds) {
  Term count(b, b.integer(0));
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))); step > 0; step /= 2) {
    const Term next = (count + static_cast<double>(step)).with(BinaryKind::Min, limit);
    count = holds(next - 1).choose(next, count);
  }
  return count;
}

Term matrix_product(Builder& b, Value* left, Value* right) {
  const auto operand = [&](Value* x, int axis) {
    return vector_as_matrix(b, x->type == Element::kUint64 ? b.cast(x, Element::kInt64) : widen(b, x), axis);
  };
  if (left->type != right->type) invalid("cannot multiply ", left->type, " by ", right->type);
  Value* rows = operand(left, 0);
  Value* product = b.matmul(rows, operand(right, 1));
  if (left->shape && right->shape) {
    Integers added;
    if (left->rank() == 1) added.push_back(-2);
    if (right->rank() == 1) added.push_back(-1);
    return {b, b.cast(b.squeeze(product, added), left->type)};
  }
  // These two lists are empty for a vector.
  Value* height = b.slice(b.shape_of(left), 0, -2, -1);
  Value* width = b.slice(b.slice(b.shape_of(right), 0, 1, kToTheEnd), 0, -1, kToTheEnd);
  return {b, b.cast(b.reshape(product, b.concat({b.slice(b.shape_of(product), 0, 0, -2), height, width})), left->type)};
}

}  // namespace pith::converter
