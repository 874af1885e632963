// Whether a result is right.
#pragma once

#include <string>

#include "apps/io/array.h"

namespace pith::io {

// A float may be off by absolute + relative * |expected| + of_largest * max(the largest expected value, 0.01).
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  double of_largest = 0;
};

struct Comparison {
  std::string mismatch;  // Empty if the result is right.
  double error = 0;      // The largest difference, as a share of the largest expected value (or of 0.01).
};

// Shapes, types, integers and the places of NaN and infinity must be equal.
Comparison compare(const pith_tensor& actual, const pith_tensor& expected, const Tolerance& tolerance);

}  // namespace pith::io
