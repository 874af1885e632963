#include "apps/io/scan.h"

#include "apps/io/npy.h"
#include "apps/io/text.h"

namespace pith::io {

Array read_scan(std::string_view contents, bool is_npy_file, int64_t columns) {
  Array points =
      is_npy_file
          ? converted_to(PITH_FLOAT32, read_npy(contents))
          : Array{"", PITH_FLOAT32, {std::ssize(contents) / 4 / columns, columns}, {contents.begin(), contents.end()}};
  if (points.shape.size() != 2 || points.shape[1] != columns)
    fail("it is ", pith_type_name(points.type), " ", shape_text(points.shape),
         ", but the model takes float32 points [N,", columns, "]");
  if (std::ssize(points.bytes) % (4 * columns) != 0)
    fail("its ", points.bytes.size(), " bytes are not whole points of ", columns, " floats (see --point-columns)");
  return points;
}

}  // namespace pith::io
