#include "converter/ir/array.h"

#include "converter/ir/narrow.h"
#include "runtime/core/memory.h"
#include "runtime/ops/cast.h"

namespace pith::converter {
namespace {

// The bytes of its vector. Throws unless they and every size fit a size_t, even those of an empty array.
size_t room_for(Element type, const Shape& shape) {
  const int64_t bytes = shape.count() * runtime::element_size(type);
  if (std::ranges::any_of(shape, [](Dim size) { return size > runtime::kLargestBlock; })) throw std::bad_alloc();
  if (bytes > runtime::kLargestBlock - runtime::kSlack)
    or_throw([&](runtime::Error& error) { return runtime::out_of_memory(bytes, error); });
  return static_cast<size_t>(bytes + runtime::kSlack);
}

}  // namespace

Array::Array(Element type, const Shape& shape)
    : type_(type),
      shape_(checked_shape({shape.begin(), shape.end()})),
      memory_(std::make_shared<std::vector<std::byte>>(room_for(type_, shape_))) {}

Array::Array(Narrow narrow)
    : type_(Element::kFloat32),
      shape_(narrow.values.shape()),
      memory_(std::make_shared<std::vector<std::byte>>()),
      narrow_(std::make_shared<const Narrow>(std::move(narrow))) {
  room_for(type_, shape_);
}

std::span<std::byte> Array::bytes() const {
  if (memory_->empty()) *memory_ = std::move(*widened().memory_);
  return {memory_->data(), size_bytes()};
}

Array Array::widened() const {
  Array plain = *this;
  plain.narrow_ = nullptr;
  if (!memory_->empty()) return plain;
  plain = Array(type_, shape_);
  narrow_->widen(plain.as<float>());
  return plain;
}

Array Array::viewed_as(const Shape& shape) const {
  Array view = widened();
  view.shape_ = shape;
  return view;
}

Array converted(const Array& array, Element type) {
  if (array.type() == type) return array;
  Array result(type, array.shape());
  runtime::cast_elements(array.shape().count(), array.type(), array.bytes().data(), type, result.bytes().data());
  return result;
}

Shape checked_shape(std::span<const int64_t> sizes) {
  if (sizes.size() > runtime::kMaxRank)
    unsupported("a tensor has rank ", sizes.size(), ", but the limit is ", runtime::kMaxRank);
  const Shape shape(sizes);
  if (!shape.is_static() || !shape.is_possible()) invalid("a tensor cannot have shape ", shape);
  return shape;
}

}  // namespace pith::converter
