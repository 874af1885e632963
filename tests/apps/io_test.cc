#include <doctest/doctest.h>

#include <cmath>

#include "apps/io/compare.h"
#include "apps/io/platform/system.h"
#include "apps/io/text.h"

namespace pith::io {
namespace {

TEST_CASE("names become ordinary file names") {
  CHECK(safe_file_name("logits") == "logits");
  CHECK(safe_file_name("../a/b:0") == "_.._a_b_0");
  CHECK(safe_file_name("NUL") == "_NUL");
  CHECK(safe_file_name("") == "_");
  CHECK(safe_file_name(std::string(999, 'x')).size() < 200);
}

TEST_CASE("control characters do not reach the terminal") {
  CHECK(printable("a\x1b[2J\n\xC2\x9B\xC3\xA9") == "a\\x1b[2J\\x0a\\xc2\\x9b\xC3\xA9");
}

TEST_CASE("what is not UTF-8 is escaped, and what is stays") {
  for (const char* bad : {"\xE9", "\xC0\xAF", "\xE6\xA8", "\xF4\x90\x80\x80", "\x80"}) {
    CHECK(!is_utf8(bad));
    CHECK(printable(bad).size() == 4 * std::string_view(bad).size());
  }
  CHECK(printable("\xED\xA0\x80") == "\\xed\\xa0\\x80");
  CHECK(printable("\xE9\xF0\x9F\x90\xB1!") == "\\xe9\xF0\x9F\x90\xB1!");
  CHECK(is_utf8("\t\xF0\x9F\x90\xB1"));
}

TEST_CASE("lines are read as Windows saves them") {
  CHECK(lines_of("\xEF\xBB\xBF"
                 "cat \r\n\r\ndog\r\n\r\n") == std::vector<std::string>{"cat", "", "dog"});
}

TEST_CASE("a comparison allows rounding, but no other NaN, infinity or integer") {
  const int64_t two = 2;
  const auto differs = [&](float actual, float expected) {
    const float got[] = {100, actual};
    const float wanted[] = {100, expected};
    return !compare({PITH_FLOAT32, 1, &two, got, 2}, {PITH_FLOAT32, 1, &two, wanted, 2}, {.of_largest = 1e-3})
                .mismatch.empty();
  };
  CHECK(!differs(1.09F, 1));
  CHECK(differs(1.11F, 1));
  CHECK(!differs(NAN, -NAN));
  CHECK(differs(NAN, 1));
  CHECK(differs(3e38F, HUGE_VALF));
  const int64_t large[] = {int64_t{1} << 60, (int64_t{1} << 60) + 1};
  CHECK(
      !compare({PITH_INT64, 0, nullptr, large, 1}, {PITH_INT64, 0, nullptr, large + 1, 1}, {1, 1, 1}).mismatch.empty());
}

TEST_CASE("files have Unicode names of any length") {
  std::string folder = "scratch/caf\xC3\xA9 \xE6\xA8\xA1\xE5\x9E\x8B";
  while (folder.size() < 400) folder += "/a-rather-long-folder-name";
  make_folder(folder);
  const std::string path = folder + "/\xF0\x9F\x90\xB1.bin";
  write_file(path, "old");
  write_file(path, std::string_view("n\0w\r\n", 5));
  CHECK(read_file(path) == std::string_view("n\0w\r\n", 5));
  CHECK(list_folder(folder) == std::vector<std::string>{"\xF0\x9F\x90\xB1.bin"});
  CHECK(is_same_file(path, "./" + path));
  CHECK_THROWS_WITH(write_file(folder, "x"), doctest::Contains("not a regular file"));
}

}  // namespace

}  // namespace pith::io
