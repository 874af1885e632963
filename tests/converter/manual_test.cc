#include <doctest/doctest.h>

#include <cstdlib>

#include "apps/io/platform/system.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

// Operators with the same limits share a row.
std::string operator_table() {
  std::map<std::string_view, std::string> names;
  for (const auto& [name, importer] : all_importers())
    names[importer.limits] += text(names[importer.limits].empty() ? "" : ", ", name);
  std::string table = "| Operators | Limits |\n|---|---|\n";
  for (const auto& [limits, list] : names) table += text("| ", list, " | ", limits.empty() ? "None." : limits, " |\n");
  return table;
}

TEST_CASE("the manual lists the operators that there are") {
  const std::string path = PITH_SOURCE_DIR "/docs/operators.md";
  const std::string page = io::read_file(path);
  const std::string expected =
      page.substr(0, page.find("-->\n") + 4) + operator_table() + page.substr(page.find("<!-- /operators"));
  if (std::getenv("PITH_UPDATE_DOCS") != nullptr) io::write_file(path, expected);
  CHECK_MESSAGE(io::read_file(path) == expected, "run the tests with PITH_UPDATE_DOCS=1");
}

}  // namespace

}  // namespace pith::converter
