#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "converter/ir/failure.h"

namespace pith::converter {

struct Narrow;

// A tensor with its elements. Copies share them, so they are written only just after construction.
class Array {
 public:
  // Of zeros. Throws if the shape is not possible.
  Array(Element type, const Shape& shape);
  // Of float32, but held narrow. Its floats are worked out, and kept, if anything asks for them.
  explicit Array(Narrow narrow);

  template <typename T>
  static Array of(Element type, const Shape& shape, std::span<const T> elements) {
    Array array(type, shape);
    std::ranges::copy(elements.first(array.count()), array.as<T>().begin());
    return array;
  }

  [[nodiscard]] Element type() const { return type_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] size_t count() const { return static_cast<size_t>(shape_.count()); }
  [[nodiscard]] size_t size_bytes() const { return count() * runtime::element_size(type_); }
  [[nodiscard]] std::span<std::byte> bytes() const;

  template <typename T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(bytes().data()), count()};
  }

  // Null for an ordinary array.
  [[nodiscard]] const Narrow* narrow() const { return narrow_.get(); }
  [[nodiscard]] bool is_narrow() const { return narrow_ != nullptr; }
  // An ordinary array of the same elements, whose floats this one does not keep.
  [[nodiscard]] Array widened() const;

  // The same elements in another shape of the same size, as an ordinary array.
  [[nodiscard]] Array viewed_as(const Shape& shape) const;

 private:
  Element type_;
  Shape shape_;
  std::shared_ptr<std::vector<std::byte>> memory_;  // With slack for kernels. Empty until a narrow one is widened.
  std::shared_ptr<const Narrow> narrow_;
};

// As the Cast op would.
Array converted(const Array& array, Element type);

// Throws unless `sizes` are a possible shape.
Shape checked_shape(std::span<const int64_t> sizes);

}  // namespace pith::converter
