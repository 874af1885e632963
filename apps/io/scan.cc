#include "apps/io/scan.h"

#include "apps/io/npy.h"
#include "apps/io/text.h"

namespace pith::io {
namespace {

std::string_view without_mark(std::string_view contents) {
  return contents.substr(contents.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

}  // namespace

ScanFormat scan_format(std::string_view contents, std::string_view extension) {
  using enum ScanFormat;
  const std::string_view start = without_mark(contents);
  if (is_npy(contents)) return kNpy;
  if (start.starts_with("# .PCD") || start.starts_with("VERSION ")) return kPcd;
  if (start.starts_with("ply\nformat") || start.starts_with("ply\r\nformat")) return kPly;
  return extension == ".npy" ? kNpy : extension == ".pcd" ? kPcd : extension == ".ply" ? kPly : kFloats;
}

Array read_scan(std::string_view contents, ScanFormat format, const FieldChoice& choice) {
  if (format == ScanFormat::kPcd) return read_pcd(without_mark(contents), choice);
  if (format == ScanFormat::kPly) return read_ply(without_mark(contents), choice);
  const int64_t columns = choice.count;
  if (columns == 0) fail("it is neither a PCD nor a PLY file");
  if (!choice.columns.empty()) fail("its columns have no names, so --fields cannot choose among them");
  Array points =
      format == ScanFormat::kNpy
          ? converted_to(PITH_FLOAT32, read_npy(contents))
          : Array{"", PITH_FLOAT32, {std::ssize(contents) / 4 / columns, columns}, {contents.begin(), contents.end()}};
  if (points.shape.size() != 2 || points.shape[1] != columns)
    fail("it is ", pith_type_name(points.type), " ", shape_text(points.shape),
         ", but the model takes float32 points [N,", columns, "]");
  if (std::ssize(points.bytes) % (4 * columns) != 0)
    fail("its ", points.bytes.size(), " bytes are not whole points of ", columns, " floats (see --point-columns)");
  return points;
}

void require_no_more(std::string_view rest, int64_t points) {
  using namespace std::string_view_literals;
  if (rest.find_first_not_of(" \t\r\n\0"sv) != std::string_view::npos)
    fail("it has more than the ", points, " points that its header counts");
}

}  // namespace pith::io
