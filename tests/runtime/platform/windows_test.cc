#include <windows.h>

#include "apps/io/platform/system.h"
#include "tests/support/graphs.h"

namespace pith::tests {
namespace {

TEST_CASE("a file that another program holds is named and kept") {
  io::make_folder("scratch/held");
  io::write_file("scratch/held/model.pith", "old");
  HANDLE held =
      CreateFileW(L"scratch/held/model.pith", GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr);
  REQUIRE(held != INVALID_HANDLE_VALUE);
  CHECK_THROWS_WITH(io::write_file("scratch/held/model.pith", "new"), doctest::Contains("model.pith\": it is in use"));
  CloseHandle(held);
  CHECK(io::read_file("scratch/held/model.pith") == "old");
  CHECK(io::list_folder("scratch/held") == std::vector<std::string>{"model.pith"});
}

}  // namespace
}  // namespace pith::tests
