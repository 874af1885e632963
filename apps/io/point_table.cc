#include "apps/io/point_table.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <optional>

#include "apps/io/text.h"

namespace pith::io {
namespace {

constexpr std::string_view kSpaces = " \t\r";
constexpr std::string_view kIntensities[] = {"intensity",   "scalar_intensity", "i",
                                             "reflectance", "reflectivity",     "remission"};

template <typename T>
std::optional<T> number_in(std::string_view word) {
  T number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

// The C++ library of the musl and Arm Windows builds has no from_chars for floats. This takes the same words, since the
// command stays in the C locale.
template <>
std::optional<double> number_in(std::string_view word) {
  if (word.empty() || word.starts_with('+') || word.find_first_of("xX \t") != std::string_view::npos) return {};
  const std::string terminated(word);
  char* end = nullptr;
  errno = 0;
  const double number = std::strtod(terminated.c_str(), &end);
  const bool is_out_of_range = errno == ERANGE && (number == 0 || std::isinf(number));
  return end == terminated.c_str() + word.size() && !is_out_of_range ? std::optional(number) : std::nullopt;
}

int64_t bytes_of(const Field& field) { return field.count * static_cast<int64_t>(pith_type_size(field.type)); }

float narrowed(double value) {
  return std::abs(value) > 0x1.fffffep127 ? static_cast<float>(std::copysign(HUGE_VAL, value))
                                          : static_cast<float>(value);
}

}  // namespace

Words take_words(std::string_view& text) {
  Words words;
  while (words.empty() && !text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    for (size_t start = 0; (start = line.find_first_not_of(kSpaces)) != std::string_view::npos;) {
      line.remove_prefix(start);
      line.remove_prefix(words.emplace_back(line.substr(0, line.find_first_of(kSpaces))).size());
    }
  }
  return words;
}

int64_t read_count(std::string_view word, std::string_view what) {
  const std::optional<int32_t> count = number_in<int32_t>(word);
  if (!count || *count < 0) fail("its ", what, " cannot be ", in_quotes(word));
  return *count;
}

int64_t point_bytes(const std::vector<Field>& fields) {
  int64_t bytes = 0;
  for (const Field& field : fields) bytes = std::min(bytes + bytes_of(field), int64_t{1} << 31);
  if (bytes == int64_t{1} << 31) fail("its points would have over 2 GB each");
  return bytes;
}

PointTable::PointTable(std::vector<Field> fields, int64_t points, const FieldChoice& choice)
    : fields_(std::move(fields)), points_(points) {
  std::vector<std::string> names = choice.columns;
  if (names.empty()) {
    names = {"x", "y", "z"};
    const auto* intensity = std::ranges::find_if(kIntensities, [&](std::string_view name) { return find(name) >= 0; });
    if (intensity != std::end(kIntensities) && choice.count != 3) names.emplace_back(*intensity);
  }
  for (const std::string& name : names) columns_.push_back(column_for(name));
  if (choice.count == 0 || choice.count == std::ssize(names)) return;
  if (!choice.columns.empty()) fail("--fields names ", names.size(), " columns, but the model takes ", choice.count);
  fail("the model takes ", choice.count, " columns: choose them with --fields, from ", field_names(),
       ", or give a number for one");
}

// In its own case, or else in any.
int PointTable::find(std::string_view name) const {
  const auto lower = [](char letter) { return std::tolower(letter, std::locale::classic()); };
  auto found = std::ranges::find(fields_, name, &Field::name);
  if (found == fields_.end())
    found = std::ranges::find_if(
        fields_, [&](const Field& field) { return std::ranges::equal(field.name, name, {}, lower, lower); });
  return found != fields_.end() ? static_cast<int>(found - fields_.begin()) : -1;
}

PointTable::Column PointTable::column_for(std::string_view choice) const {
  const size_t slash = find(choice) < 0 ? choice.rfind('/') : std::string_view::npos;
  const std::string_view name = choice.substr(0, slash);
  const int field = find(name);
  if (const std::optional<double> constant = number_in<double>(choice); field < 0 && constant) return {-1, *constant};
  if (field < 0) fail("it has no field ", in_quotes(name), ", only ", field_names());
  if (std::ranges::count(fields_, fields_[field].name, &Field::name) > 1)
    fail("it has the field ", in_quotes(name), " twice");
  if (fields_[field].count != 1)
    fail("its field ", in_quotes(name), " has ", fields_[field].count, " numbers for each point");
  const std::optional<double> divisor =
      slash == std::string_view::npos ? 1 : number_in<double>(choice.substr(slash + 1));
  if (!divisor || *divisor == 0) fail("--fields cannot divide as in ", in_quotes(choice));
  return {field, *divisor};
}

std::string PointTable::field_names() const {
  std::string names;
  for (const Field& field : fields_) names += (names.empty() ? "" : ", ") + in_quotes(field.name);
  return names.empty() ? "none" : names;
}

Array PointTable::array_of(const std::vector<float>& values) const {
  const int64_t shape[] = {points_, std::ssize(columns_)};
  return Array::copy_of({PITH_FLOAT32, 2, shape, values.data(), values.size()});
}

Array PointTable::take_text(std::string_view& data) const {
  std::vector<int64_t> starts = {0};
  for (const Field& field : fields_) starts.push_back(starts.back() + field.count);
  std::vector<float> values;
  for (int64_t point = 1; point <= points_; ++point) {
    const Words words = take_words(data);
    if (words.empty()) fail("it is cut short: it has ", point - 1, " of its ", points_, " points");
    if (std::ssize(words) != starts.back())
      fail(data.empty() && std::ssize(words) < starts.back() ? "it is cut short: " : "", "point ", point, " has ",
           words.size(), " numbers, but the header lists ", starts.back());
    for (const auto [field, number] : columns_) {
      std::string_view word = field >= 0 ? words[starts[field]] : "1";
      word.remove_prefix(word.starts_with('+') ? 1 : 0);
      const std::optional<double> value = number_in<double>(word);
      if (!value) fail("point ", point, " has ", in_quotes(word), " where a number should be");
      values.push_back(narrowed(field >= 0 ? *value / number : number));
    }
  }
  return array_of(values);
}

Array PointTable::take_binary(std::string_view& data, Order order) const {
  const int64_t row = point_bytes(fields_);
  if (row == 0) fail("its points have no fields");
  if (std::ssize(data) < points_ * row)
    fail("it is cut short: it has ", std::ssize(data) / row, " of its ", points_, " points");
  if (points_ * std::ssize(columns_) > PTRDIFF_MAX) throw std::bad_alloc();
  std::vector<float> values(static_cast<size_t>(points_) * columns_.size());
  for (size_t column = 0; column < columns_.size(); ++column) {
    const auto [field, number] = columns_[column];
    const int64_t start = point_bytes({fields_.begin(), fields_.begin() + std::max(field, 0)});
    const int64_t size = field >= 0 ? bytes_of(fields_[field]) : 0;
    for (int64_t point = 0; point < points_; ++point) {
      alignas(double) char bytes[sizeof(double)];
      std::copy_n(data.data() + (order == Order::kFields ? start * points_ + point * size : point * row + start), size,
                  bytes);
      if (order == Order::kBigEndianPoints) std::reverse(bytes, bytes + size);
      values[point * columns_.size() + column] =
          narrowed(field >= 0 ? element_at({fields_[field].type, 0, nullptr, bytes, 1}, 0) / number : number);
    }
  }
  data.remove_prefix(points_ * row);
  return array_of(values);
}

}  // namespace pith::io
