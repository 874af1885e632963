#pragma once

#include "converter/import/formulas.h"

namespace pith::converter {

// A scale and a zero point, which may be null: one for all, one for each place on an axis, or one for each block along
// it.
struct Scaling {
  Value* scale;
  Value* zero_point;
  int64_t axis = 1;
  int64_t block = 0;
};

// Eight bits with one scale become the Quantize and Dequantize ops, which passes fuse. The rest is spelled out in
// float.
Value* quantized(Source& s, Value* x, const Scaling& scaling, Element type = Element::kUint8);
Value* dequantized(Builder& b, Value* x, const Scaling& scaling);

inline bool is_one_element(const Value* value) {
  return value == nullptr || (value->has_static_shape() && value->shape->count() == 1);
}

struct DynamicQuantization {
  Value* values;
  Value* scale;
  Value* zero_point;
};

DynamicQuantization quantized_dynamically(Source& s, Value* x);

}  // namespace pith::converter
