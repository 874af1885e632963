#include "apps/cli/table.h"

#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "apps/io/text.h"

namespace pith::cli {
namespace {

size_t characters(const std::string& cell) {
  return static_cast<size_t>(std::ranges::count_if(cell, [](char c) { return (c & 0xC0) != 0x80; }));
}

}  // namespace

void print_table(const std::vector<Row>& rows, std::string_view alignment) {
  constexpr size_t kWidest = 60;  // One long name should not push every row off the screen.
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp(characters(io::printable(row[i])), widths[i], kWidest);
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = io::printable(row[i]);
      const std::string gap(widths[i] - std::min(widths[i], characters(cell)), ' ');
      line += "  " + (alignment[i] == 'r' ? gap + cell : cell + gap);
    }
    std::cout << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

void print_json(const nlohmann::ordered_json& document) {
  std::cout << document.dump(2, ' ', true, nlohmann::ordered_json::error_handler_t::replace) << '\n';
}

std::string fixed(double number, int decimals) { return io::text(std::fixed, std::setprecision(decimals), number); }

std::string size_text(size_t bytes) {
  if (bytes < 1000) return io::text(bytes, " bytes");
  return bytes < 1000000 ? fixed(static_cast<double>(bytes) / 1e3, 1) + " kB"
                         : fixed(static_cast<double>(bytes) / 1e6, 1) + " MB";
}

}  // namespace pith::cli
