#pragma once

#include "apps/io/array.h"

namespace pith::io {

// Points as float32 [N, columns], from an .npy file or from bare floats. Throws if they are anything else.
Array read_scan(std::string_view contents, bool is_npy_file, int64_t columns);

}  // namespace pith::io
