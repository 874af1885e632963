#include "converter/api/suggest.h"

#include <pith/pack.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "converter/ir/failure.h"

namespace pith::converter {
namespace {

// Insertions, deletions, changes and swaps of neighbours, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [](char x, char y) {
    return x == y || ((x | 32) == (y | 32) && (x | 32) >= 'a' && (x | 32) <= 'z');
  };
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1)});
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

ptrdiff_t closest_name(std::string_view name, const std::vector<std::string_view>& candidates) {
  constexpr size_t kLongest = 256;
  size_t least = std::min<size_t>(name.size() / 3, 4) + 1;
  ptrdiff_t best = -1;
  for (ptrdiff_t i = 0; name.size() <= kLongest && i < std::ssize(candidates); ++i) {
    if (candidates[i].size() >= name.size() + least || name.size() >= candidates[i].size() + least) continue;
    if (const size_t distance = edit_distance(name, candidates[i]); distance < least)
      std::tie(least, best) = std::pair(distance, i);
  }
  return best;
}

std::string suggestion(std::string_view name, const std::vector<std::string_view>& candidates) {
  const ptrdiff_t best = closest_name(name, candidates);
  return best < 0 ? "" : text(" (did you mean ", in_quotes(candidates[best]), "?)");
}

}  // namespace pith::converter

const char* pith_closest_name(const char* name, const char* const* candidates, size_t count) try {
  if (name == nullptr || candidates == nullptr || std::count(candidates, candidates + count, nullptr) > 0)
    return nullptr;
  const ptrdiff_t best = pith::converter::closest_name(name, {candidates, candidates + count});
  return best < 0 ? nullptr : candidates[best];
} catch (const std::bad_alloc&) {
  return nullptr;
}
