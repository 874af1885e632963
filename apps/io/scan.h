// Point clouds. Each reader gives float32 [points, columns], or throws.
#pragma once

#include "apps/io/point_table.h"

namespace pith::io {

enum class ScanFormat : uint8_t { kFloats, kNpy, kPcd, kPly };

// By the first bytes where they tell, and otherwise by the extension, which is in lower case.
ScanFormat scan_format(std::string_view contents, std::string_view extension);

// Bare floats need the count of columns. They and arrays have no fields to choose.
Array read_scan(std::string_view contents, ScanFormat format, const FieldChoice& choice);

Array read_pcd(std::string_view contents, const FieldChoice& choice);
Array read_ply(std::string_view contents, const FieldChoice& choice);

// What follows the last point may only be blank, or the zeros that some writers fill a page with.
void require_no_more(std::string_view rest, int64_t points);

}  // namespace pith::io
