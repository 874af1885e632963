#include "apps/io/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "apps/io/text.h"

namespace pith::io {
namespace {

std::string position_of(const pith_tensor& tensor, size_t index) {
  std::vector<int64_t> position(tensor.rank);
  for (int axis = tensor.rank; axis-- > 0; index /= static_cast<size_t>(tensor.shape[axis])) {
    position[axis] = static_cast<int64_t>(index) % tensor.shape[axis];
  }
  return shape_text(position);
}

std::string type_and_shape(const pith_tensor& tensor) {
  return text(pith_type_name(tensor.type), " ", shape_text(shape_of(tensor)));
}

}  // namespace

Comparison compare(const pith_tensor& actual, const pith_tensor& expected, const Tolerance& tolerance) {
  if (type_and_shape(actual) != type_and_shape(expected))
    return {text("it is ", type_and_shape(actual), " instead of ", type_and_shape(expected))};
  double largest = 0.01;
  for (size_t i = 0; i < expected.count; ++i) {
    if (std::isfinite(element_at(expected, i))) largest = std::max(largest, std::abs(element_at(expected, i)));
  }
  Comparison result;
  const size_t size = pith_type_size(expected.type);
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < expected.count; ++i) {
    if (std::memcmp(static_cast<const char*>(actual.data) + i * size,
                    static_cast<const char*>(expected.data) + i * size, size) == 0)
      continue;
    const double got = element_at(actual, i);
    const double wanted = element_at(expected, i);
    if (std::isnan(got) && std::isnan(wanted)) continue;
    const double difference = std::abs(got - wanted);
    if (std::isfinite(difference)) result.error = std::max(result.error, difference / largest);
    const double allowed = tolerance.absolute + tolerance.relative * std::abs(wanted) + tolerance.of_largest * largest;
    if (is_float(expected.type) && std::isfinite(difference) && difference <= allowed) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong > 0) {
    result.mismatch =
        text(wrong, " of ", expected.count, " elements differ; the first, at ", position_of(expected, first), ", is ",
             element_at(actual, first), " instead of ", element_at(expected, first));
  }
  return result;
}

}  // namespace pith::io
