// Inputs that also have an initializer. From IR version 4 that is a default value, which a run may override.
#pragma once

#include "converter/api/options.h"
#include "converter/onnx/model.h"

namespace pith::converter {

// Those that stay inputs, in the model's order. The others become constants, so that they can be folded and packed.
// With `only_if_asked`, just those that --feed names stay.
std::vector<const onnx::ValueInfo*> optional_inputs(const onnx::Model& model, const Options& options,
                                                    bool only_if_asked);

// All that ONNX lets a run override.
std::vector<const onnx::ValueInfo*> inputs_with_defaults(const onnx::Model& model);

}  // namespace pith::converter
