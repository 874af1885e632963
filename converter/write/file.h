#pragma once

#include "converter/import/model.h"

namespace pith::converter {

// The bytes of a .pith file.
std::vector<std::byte> write_file(const ImportedModel& model, const Options& options);

}  // namespace pith::converter
