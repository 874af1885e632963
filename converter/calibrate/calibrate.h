// Post-training quantization: makes a float model int8, from samples of its inputs.
//
// The samples are read once for each step, and nothing is kept of them but fixed-size statistics.
//   1. The range of each channel, by which channels are equalized (equalize.h).
//   2. A histogram of each tensor that gets a quantizer (placement.h), from which its range is chosen (statistics.h).
//   3. The mean of each layer's input before and after rounding, by which its bias is corrected (quantize.h).
//   4. The error against float. If it is too large, each layer is tried alone, and the worst stay float (search.h).
// The result has the Quantize and Dequantize nodes and the narrow weights that an imported QDQ model has.
#pragma once

#include "converter/import/model.h"

namespace pith::converter {

struct Calibrated {
  std::unique_ptr<ImportedModel> model;  // Optimized. It shares the bodies of the float model's nodes.
  std::string report;                    // Lines for the user.
};

// `model` has been optimized, and is left fit for nothing else.
Calibrated calibrate(ImportedModel& model, const Options& options);

}  // namespace pith::converter
