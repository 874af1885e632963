#include "kernels/tensor/elimination.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

// Rows in a matrix that is smaller than this are done too quickly to ask for a stop between them.
constexpr int64_t kLongRow = 64;

void subtract_multiple(double* row, const double* other, double factor, int64_t count) {
  for (int64_t i = 0; i < count; ++i) row[i] -= factor * other[i];
}

// Makes the upper triangle that of an equivalent system, and returns the determinant. The right sides may be null.
double triangulate(const Machine& machine, int64_t size, double* matrix, double* right_sides) {
  double product = 1;
  for (int64_t step = 0; step < size && (size < kLongRow || !machine.is_stopped()); ++step) {
    int64_t best = step;
    for (int64_t row = step + 1; row < size; ++row) {
      const double candidate = matrix[row * size + step];
      if (std::fabs(candidate) > std::fabs(matrix[best * size + step]) || is_nan(candidate)) best = row;
    }
    for (double* rows : {matrix, right_sides}) {
      if (rows != nullptr && best != step)
        std::swap_ranges(rows + step * size, rows + (step + 1) * size, rows + best * size);
    }
    const double* pivot = matrix + step * size + step;
    product *= best != step ? -*pivot : *pivot;
    for (int64_t row = step + 1; row < size && *pivot != 0; ++row) {
      const double factor = matrix[row * size + step] / *pivot;
      subtract_multiple(matrix + row * size + step + 1, pivot + 1, factor, size - step - 1);
      if (right_sides != nullptr) subtract_multiple(right_sides + row * size, right_sides + step * size, factor, size);
    }
  }
  return product;
}

}  // namespace

double determinant(const Machine& machine, int64_t size, double* matrix) {
  return triangulate(machine, size, matrix, nullptr);
}

void invert(const Machine& machine, int64_t size, double* matrix, double* inverse) {
  std::fill_n(inverse, size * size, 0.0);
  for (int64_t i = 0; i < size; ++i) inverse[i * size + i] = 1;
  triangulate(machine, size, matrix, inverse);
  for (int64_t row = size - 1; row >= 0 && (size < kLongRow || !machine.is_stopped()); --row) {
    double* result = inverse + row * size;
    for (int64_t later = row + 1; later < size; ++later)
      subtract_multiple(result, inverse + later * size, matrix[row * size + later], size);
    for (int64_t i = 0; i < size; ++i) result[i] /= matrix[row * size + row];
  }
}

}  // namespace pith::kernels
