#include "apps/io/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iomanip>

#include "apps/io/text.h"

namespace pith::io {
namespace {

double largest_of(const pith_tensor& tensor) {
  double largest = 0.01;
  for (size_t i = 0; i < tensor.count; ++i) {
    if (std::isfinite(element_at(tensor, i))) largest = std::max(largest, std::abs(element_at(tensor, i)));
  }
  return largest;
}

// Over the elements that are finite in both.
Errors measure(const pith_tensor& actual, const pith_tensor& expected, double largest) {
  double count = 0;
  double worst = 0;
  double distance = 0;
  double size = 0;
  double shift = 0;
  double growth = 0;
  for (size_t i = 0; i < expected.count; ++i) {
    const double got = element_at(actual, i);
    const double wanted = element_at(expected, i);
    if (!std::isfinite(got - wanted)) continue;
    ++count;
    worst = std::max(worst, std::abs(got - wanted));
    distance += std::abs(got - wanted);
    size += std::abs(wanted);
    shift += got - wanted;
    growth += std::abs(got) - std::abs(wanted);
  }
  if (count == 0) return {};
  size = std::max(size, 0.01 * count);
  return {worst / largest, distance / std::max(size, 0.2 * largest * count),
          std::max(std::abs(shift), std::abs(growth)) / size};
}

std::string percent(double share) { return text(std::setprecision(3), 100 * share, "%"); }

std::string type_and_shape(const pith_tensor& tensor) {
  return text(pith_type_name(tensor.type), " ", shape_text(shape_of(tensor)));
}

}  // namespace

Comparison compare(const pith_tensor& actual, const pith_tensor& expected, const Tolerance& tolerance) {
  if (type_and_shape(actual) != type_and_shape(expected))
    return {text("it is ", type_and_shape(actual), " instead of ", type_and_shape(expected))};
  const double largest = largest_of(expected);
  Comparison result = {"", measure(actual, expected, largest)};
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
    const double allowed = tolerance.absolute + tolerance.relative * std::abs(wanted) + tolerance.of_largest * largest;
    if (is_float(expected.type) && std::isfinite(difference) && difference <= allowed) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong > 0) {
    result.mismatch =
        text(wrong, " of ", expected.count, " elements differ; the first, at ", position_text(expected, first), ", is ",
             element_at(actual, first), " instead of ", element_at(expected, first));
  } else if (result.errors.mean > tolerance.mean) {
    result.mismatch = text("its mean error is ", percent(result.errors.mean), ", and may be ", percent(tolerance.mean));
  } else if (result.errors.bias > tolerance.bias) {
    result.mismatch = text("its mean error in one direction is ", percent(result.errors.bias), ", and may be ",
                           percent(tolerance.bias));
  }
  return result;
}

}  // namespace pith::io
