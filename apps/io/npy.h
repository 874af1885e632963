// NumPy's .npy format.
#pragma once

#include "apps/io/array.h"

namespace pith::io {

bool is_npy(std::string_view contents);
// Takes either byte order, and Fortran order.
Array read_npy(std::string_view contents);
// NumPy has no bfloat16, so that is written as float32.
std::string write_npy(const pith_tensor& tensor);

}  // namespace pith::io
