// Options that can be obeyed, but are probably not what the user meant.
#pragma once

#include "converter/import/model.h"

namespace pith::converter {

// Adds a warning for each to the model's findings.
void doubt_options(const Options& options, ImportedModel& model);

}  // namespace pith::converter
