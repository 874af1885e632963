#pragma once

#include "converter/import/source.h"

namespace pith::converter {

// The rank of the weights, which are the second input, checked against the kernel_shape attribute.
int weights_rank(Source& s);

format::ConvT read_convolution(Source& s);

}  // namespace pith::converter
