// Builder's constants and common nodes.
#include "converter/ir/builder.h"

namespace pith::converter {

Value* Builder::model_constant(const Array& array) {
  constexpr double kFoldsOfEach = 64;
  *graph_.folding_allowance += kFoldsOfEach * static_cast<double>(array.size_bytes());
  return constant(array);
}

Value* Builder::constant(const Array& array) {
  Value* value = placeholder(array.type(), array.shape());
  value->constant = array;
  graph_.constants.push_back(value);
  return value;
}

Value* Builder::integers(const Integers& list) {
  return constant(Array::of<int64_t>(Element::kInt64, {std::ssize(list)}, list));
}

Value* Builder::integer(int64_t scalar) { return constant(Array::of<int64_t>(Element::kInt64, {}, {&scalar, 1})); }

Value* Builder::scalar(double value, Element type) {
  return cast(constant(Array::of<double>(Element::kFloat64, {}, {&value, 1})), type);
}

Value* Builder::unary(format::UnaryKind kind, Value* x, float alpha, float beta) {
  return add(format::UnaryT{{}, kind, alpha, beta}, {x});
}

Value* Builder::binary(format::BinaryKind kind, Value* a, Value* b) { return add(format::BinaryT{{}, kind}, {a, b}); }

Value* Builder::select(Value* condition, Value* a, Value* b) { return add(format::SelectT{}, {condition, a, b}); }

Value* Builder::cast(Value* x, Element type) {
  return x->type == type ? x : add(format::CastT{{}, static_cast<format::Type>(type)}, {x});
}

Value* Builder::reduce(format::ReduceKind kind, Value* x, Value* axes, bool keep_dims) {
  return add(format::ReduceT{{}, kind, keep_dims}, {x, axes});
}

Value* Builder::matmul(Value* a, Value* b, bool transpose_b) { return add(format::MatMulT{{}, transpose_b}, {a, b}); }

Value* Builder::shape_of(Value* x) {
  Value* sizes = add(format::ShapeT{}, {x});
  if (!sizes->shape) sizes->shape = Shape{graph_.symbols->fresh()};
  return sizes;
}

Value* Builder::size_of(Value* x, int64_t axis) { return gather(shape_of(x), integers({axis})); }

Value* Builder::reshape(Value* x, Value* sizes) { return add(format::ReshapeT{{}, true}, {x, sizes}); }

Value* Builder::flatten(Value* x, int axis) { return add(format::FlattenT{{}, axis}, {x}); }

Value* Builder::squeeze(Value* x, const Integers& axes) {
  return axes.empty() ? x : add(format::SqueezeT{}, {x, integers(axes)});
}

Value* Builder::unsqueeze(Value* x, const Integers& axes) {
  return axes.empty() ? x : add(format::UnsqueezeT{}, {x, integers(axes)});
}

Value* Builder::transpose(Value* x, const Permutation& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  const bool is_constant = x->constant.has_value();
  const auto known = is_constant ? graph_.transposed.find({x, permutation}) : graph_.transposed.end();
  if (known != graph_.transposed.end() && known->second->constant) return known->second;
  Value* result = add(format::TransposeT{{}, permutation}, {x});
  if (is_constant && x->constant->count() >= kLargeWeights) graph_.transposed[{x, permutation}] = result;
  if (!result->shape) {
    result->shape.emplace();
    for (size_t i = 0; i < permutation.size(); ++i) result->shape->push_back(graph_.symbols->fresh());
  }
  return result;
}

Value* Builder::slice(Value* x, int64_t axis, int64_t start, int64_t end) {
  return add(format::SliceT{}, {x, integers({start}), integers({end}), integers({axis})});
}

Value* Builder::reversed(Value* x, int64_t axis) {
  return add(format::SliceT{}, {x, integers({-1}), integers({-kToTheEnd}), integers({axis}), integers({-1})});
}

Value* Builder::with_rank(Value* x, int rank) {
  if (x->shape) return x;
  return reshape(x, reshape(shape_of(x), integers({rank})));
}

Value* Builder::concat(std::vector<Value*> parts, int axis) { return add(format::ConcatT{{}, axis}, std::move(parts)); }

Value* Builder::expand(Value* x, Value* sizes) { return add(format::ExpandT{}, {x, sizes}); }

Value* Builder::gather(Value* x, Value* indices, int axis, format::Indexing indexing) {
  return add(format::GatherT{{}, indexing, axis}, {x, indices});
}

Value* Builder::count_to(Value* limit) { return add(format::RangeT{}, {integer(0), limit, integer(1)}); }

}  // namespace pith::converter
