// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include "apps/io/array.h"

namespace pith::io {

bool is_npz(std::string_view contents);
// Each array has its name. They may be compressed.
std::vector<Array> read_npz(std::string_view contents);

}  // namespace pith::io
