// Applies AIMET's encodings as the tensors are imported.
#pragma once

#include "converter/import/scope.h"

namespace pith::converter {

// The operand, rounded and clipped if the options have an encoding of that name.
Operand with_encoding(Scope& scope, std::string_view name, Operand operand);

// Warns of the entries that name nothing in the model.
void report_stray_encodings(const ImportContext& context);

}  // namespace pith::converter
