#include "converter/write/narrow.h"

#include <bit>
#include <cstring>

namespace pith::converter {
namespace {

// Appends the low bits of code(0) to code(count - 1).
template <typename Code>
void append_codes(std::string& bytes, size_t count, int bits, const Code& code) {
  uint64_t pending = 0;
  int held = 0;
  for (size_t i = 0; i < count && bits > 0; ++i) {
    pending |= (static_cast<uint64_t>(code(i)) & ((uint64_t{1} << bits) - 1)) << held;
    for (held += bits; held >= 8; held -= 8, pending >>= 8) bytes.push_back(static_cast<char>(pending));
  }
  if (held > 0) bytes.push_back(static_cast<char>(pending));
}

format::NumberList append_integers(std::string& bytes, std::span<const float> numbers) {
  const auto [least, most] = std::ranges::minmax(numbers);
  const int bits = std::bit_width(static_cast<uint32_t>(most - least));
  const int32_t base = static_cast<int32_t>(least) + (1 << bits) / 2;
  append_codes(bytes, numbers.size(), bits, [&](size_t i) { return static_cast<int32_t>(numbers[i]) - base; });
  return {static_cast<uint32_t>(base), static_cast<uint8_t>(bits), 0, false, false};
}

// Scales lie within a few powers of two, and those from sixteen bits end in zeros. Neither needs storing.
format::NumberList append_floats(std::string& bytes, std::span<const float> numbers) {
  const bool has_sign = std::ranges::any_of(numbers, [](float number) { return std::signbit(number); });
  const auto size_of = [](float number) { return std::bit_cast<uint32_t>(std::abs(number)); };
  const auto [least, most] = std::ranges::minmax(numbers, {}, size_of);
  const uint32_t base = size_of(least);
  uint32_t used = 0;
  for (const float number : numbers) used |= size_of(number) - base;
  const int shift = used != 0 ? std::countr_zero(used) : 0;
  const int bits = static_cast<int>(std::bit_width((size_of(most) - base) >> shift)) + (has_sign ? 1 : 0);
  append_codes(bytes, numbers.size(), bits, [&](size_t i) {
    const uint32_t code = (size_of(numbers[i]) - base) >> shift;
    return has_sign ? code << 1 | (std::signbit(numbers[i]) ? 1 : 0) : code;
  });
  return {base, static_cast<uint8_t>(bits), static_cast<uint8_t>(shift), true, has_sign};
}

std::unique_ptr<format::NumberList> append_list(std::string& bytes, std::span<const float> numbers) {
  const auto is_small_integer = [](float number) { return std::abs(number) <= 65536 && number == std::floor(number); };
  return std::make_unique<format::NumberList>(
      std::ranges::all_of(numbers, is_small_integer) ? append_integers(bytes, numbers) : append_floats(bytes, numbers));
}

// Moves the values and their zero points into the middle of the narrowest type, with zero points of 0 if that fits.
format::NarrowType centre(Narrow& matrix) {
  const auto [least, most] = std::ranges::minmax(matrix.values.as<int8_t>());
  const int half = most - least < 4 ? 2 : most - least < 16 ? 8 : 128;
  const float first = matrix.zero_points[0];
  const auto fits = [&](float shift) {
    return shift == std::floor(shift) && least - shift >= -half && most - shift < half;
  };
  const int shift = fits(first) ? static_cast<int>(first) : fits(0) ? 0 : least + half;
  const auto moves_exactly = [&](float zero_point) {
    return double{zero_point - static_cast<float>(shift)} == double{zero_point} - shift;
  };
  if (!std::ranges::all_of(matrix.zero_points, moves_exactly)) return format::NarrowType::Int8;
  if (shift != 0) {
    Array moved(Element::kInt8, matrix.values.shape());
    std::ranges::transform(matrix.values.as<int8_t>(), moved.as<int8_t>().begin(),
                           [&](int value) { return static_cast<int8_t>(value - shift); });
    matrix.values = moved;
    for (float& zero_point : matrix.zero_points) zero_point -= static_cast<float>(shift);
  }
  return half == 2 ? format::NarrowType::Int2 : half == 8 ? format::NarrowType::Int4 : format::NarrowType::Int8;
}

format::NarrowType fixed_type(const Narrow& matrix) {
  using enum format::NarrowType;
  if (!matrix.codebook.empty()) return matrix.codebook.size() == 16 ? Int4 : Int8;
  return matrix.values.type() == Element::kFloat16 ? Float16 : Bfloat16;
}

}  // namespace

int EncodedNarrow::bits() const {
  if (table.type == format::NarrowType::Int4) return 4;
  return table.type == format::NarrowType::Int2 ? 2 : 8 * static_cast<int>(runtime::element_size(values.type()));
}

std::string EncodedNarrow::dense() const {
  std::string bytes;
  bytes.reserve(dense_bytes());
  if (bits() >= 8) {
    bytes.append(reinterpret_cast<const char*>(values.bytes().data()), values.size_bytes());
  } else {
    append_codes(bytes, values.count(), bits(), [all = values.as<int8_t>()](size_t i) { return all[i]; });
  }
  return bytes += lists;
}

EncodedNarrow encode_narrow(const Narrow& matrix) {
  Narrow centred = matrix;
  format::NarrowT table;
  table.type = matrix.is_integer() ? centre(centred) : fixed_type(matrix);
  table.codebook = matrix.codebook;
  table.rows = matrix.block[0];
  table.columns = matrix.block[1];
  std::string lists;
  table.scales = append_list(lists, centred.scales);
  table.zero_points = append_list(lists, centred.zero_points);
  return {std::move(table), centred.values, std::move(lists),
          matrix.codebook.empty() && std::ranges::count(centred.zero_points, 0.0F) == std::ssize(centred.zero_points)};
}

}  // namespace pith::converter
