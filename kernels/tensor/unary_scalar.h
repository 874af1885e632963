#pragma once

#include "kernels/tensor/unary.h"

namespace pith::kernels {

// The function for float64, by way of the C library.
double evaluate(const Activation& function, double x);

}  // namespace pith::kernels
