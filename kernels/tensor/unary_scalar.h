#pragma once

#include "kernels/tensor/unary.h"

namespace pith::kernels {

// The function in double precision: for float64, and for the float32 functions too rare to have a vector form.
double evaluate(const Activation& function, double x);

}  // namespace pith::kernels
