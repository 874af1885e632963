#include "apps/io/literal.h"

#include <algorithm>
#include <cstring>

#include "apps/io/text.h"

namespace pith::io {
namespace {

template <typename T>
bool append_number(const std::string& word, std::vector<T>& numbers) {
  std::istringstream stream(word == "true" || word == "True" ? "1" : word == "false" || word == "False" ? "0" : word);
  stream.imbue(std::locale::classic());
  return stream >> numbers.emplace_back() && stream.eof();
}

template <typename T>
std::optional<Array> array_of(pith_type type, const std::vector<int64_t>& shape,
                              const std::vector<std::string>& words) {
  std::vector<T> numbers;
  if (!std::ranges::all_of(words, [&](const std::string& word) { return append_number(word, numbers); })) return {};
  return Array::copy_of({type, static_cast<int32_t>(shape.size()), shape.data(), numbers.data(), numbers.size()});
}

// Takes one number or list off the text, and gives its shape. Nothing if its lists differ in length.
std::optional<std::vector<int64_t>> take_item(std::string_view& rest, std::vector<std::string>& words, int depth) {
  const auto take = [&](char sign) {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
    const bool is_there = rest.starts_with(sign);
    rest.remove_prefix(is_there ? 1 : 0);
    return is_there;
  };
  if (!take('[')) {
    rest.remove_prefix(words.emplace_back(rest.substr(0, rest.find_first_of(",] "))).size());
    return std::vector<int64_t>();
  }
  if (depth == PITH_MAX_RANK) return {};
  if (take(']')) return {{0}};
  std::optional<std::vector<int64_t>> shape = take_item(rest, words, depth + 1);
  int64_t count = 1;
  for (; shape && take(','); ++count) {
    if (take_item(rest, words, depth + 1) != shape) return {};
  }
  if (!shape || !take(']')) return {};
  shape->insert(shape->begin(), count);
  return shape;
}

}  // namespace

std::optional<Array> read_literal(std::string_view literal) {
  const bool is_bare_list = !literal.starts_with('[') && literal.find(',') != std::string_view::npos;
  const std::string whole = is_bare_list ? text('[', literal, ']') : std::string(literal);
  std::string_view rest = whole;
  std::vector<std::string> words;
  const std::optional<std::vector<int64_t>> shape = take_item(rest, words, 0);
  if (!shape || !rest.empty()) return {};
  const std::optional<Array> integers = array_of<int64_t>(PITH_INT64, *shape, words);
  return integers ? integers : array_of<double>(PITH_FLOAT64, *shape, words);
}

}  // namespace pith::io
