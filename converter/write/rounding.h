// Rounds float32 weights to fewer bits, for --weights.
#pragma once

#include "converter/ir/narrow.h"

namespace pith::converter {

// Both take a matrix of finite numbers, and keep its zeros exactly.
// Symmetric, with a scale for each row.
Narrow rounded_to_int8(const Array& matrix);
// With a scale and a zero point for each kInt4Block elements of a row.
Narrow rounded_to_int4(const Array& matrix);

inline constexpr int64_t kInt4Block = 32;  // Elements. It is what ONNX Runtime's and llama.cpp's quantizers take.

}  // namespace pith::converter
