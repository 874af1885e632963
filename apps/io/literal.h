// Small arrays as they are typed: 16000, true, 0.667,1,0.8 or [[1,2],[3,4]].
#pragma once

#include <optional>

#include "apps/io/array.h"

namespace pith::io {

// Of int64, or of float64 if any number needs that. Nothing if the text is no such array.
std::optional<Array> read_literal(std::string_view literal);

}  // namespace pith::io
