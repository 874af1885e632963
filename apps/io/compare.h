// Whether a result is right.
#pragma once

#include <cmath>
#include <string>

#include "apps/io/array.h"

namespace pith::io {

// How far one float tensor is from another. Sizes below 0.01 count as 0.01.
struct Errors {
  double worst = 0;  // The largest difference, as a share of the largest expected value.
  // The mean difference, as a share of the mean expected size, or of a fifth of the largest if that is more. A few
  // large values set an int8 output's step: a correct MiniLM is off by up to 16% of its mean size, but 0.7% of its
  // largest.
  double mean = 0;
  double bias = 0;  // How far the mean value or the mean size has moved, as a share of the mean expected size.
};

// A float may be off by absolute + relative * |expected| + of_largest * max(the largest expected value, 0.01).
// `mean` and `bias` bound those of Errors.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  double of_largest = 0;
  double mean = HUGE_VAL;
  double bias = HUGE_VAL;
};

struct Comparison {
  std::string mismatch;  // Empty if the result is right.
  Errors errors;
};

// Shapes, types, integers and the places of NaN and infinity must be equal.
Comparison compare(const pith_tensor& actual, const pith_tensor& expected, const Tolerance& tolerance);

}  // namespace pith::io
