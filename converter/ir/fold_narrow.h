#pragma once

#include "converter/ir/builder.h"

namespace pith::converter {

// The outputs of a node on constants, if they can be narrow constants: a cast or a Dequantize makes one, an op that
// moves elements moves them with their scales, and a factor or an offset goes into the scales or the zero points.
// Otherwise nothing, and the node is folded as any other, on floats.
std::vector<Value*> fold_narrow(Builder& b, const Node& node);

// (values - zero_points) * scales as a narrow constant, where those two have an element for each block. Null unless all
// three are constants and the values are 8-bit, or unscaled numbers of a codebook. `zero_points` may be null.
Value* dequantized_blocks(Builder& b, const Value* values, Value* scales, Value* zero_points, const Shape& block);

}  // namespace pith::converter
