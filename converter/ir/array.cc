#include "converter/ir/array.h"

#include "kernels/tensor/cast.h"

namespace pith::converter {

Array::Array(Element type, const Shape& shape)
    : type_(type),
      shape_(checked_shape({shape.begin(), shape.end()})),
      memory_(std::make_shared<std::vector<std::byte>>(count() * kernels::element_size(type) + kernels::kSlack)) {}

Array Array::viewed_as(const Shape& shape) const {
  Array view = *this;
  view.shape_ = shape;
  return view;
}

Array converted(const Array& array, Element type) {
  if (array.type() == type) return array;
  Array result(type, array.shape());
  kernels::Threads alone;
  kernels::cast({{}, &alone}, array.shape().count(), array.type(), array.bytes().data(), type, result.bytes().data());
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
