#pragma once

#include "converter/import/formulas.h"

namespace pith::converter {

// As ONNX's MatMulInteger. The zero points may be null.
Value* integer_product(Builder& b, Value* left, Value* right, Value* left_zero, Value* right_zero);

// The real numbers that such a product stands for, plus a bias that may be null.
Value* dequantized_sums(Builder& b, Value* sums, Value* left_scale, Value* right_scale, Value* bias);

}  // namespace pith::converter
