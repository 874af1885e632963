#include "converter/onnx/encodings.h"

#include <rapidjson/document.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <cmath>

#include "converter/ir/failure.h"

namespace pith::converter::onnx {
namespace {

using Json = rapidjson::Value;

bool has_field(const Json& object, const char* key) {
  return object.IsObject() && object.HasMember(key) && !object[key].IsNull();
}

const Json& field(const Json& object, const char* key) {
  if (!has_field(object, key)) invalid("it has no ", in_quotes(key));
  return object[key];
}

std::string string_of(const Json& value) { return {value.GetString(), value.GetStringLength()}; }

double number(const Json& value, const char* key) {
  if (!value.IsNumber() || !std::isfinite(value.GetDouble())) invalid("its ", key, " is not a finite number");
  return value.GetDouble();
}

// The sizes of lists within lists, going by the first of each.
std::vector<int64_t> nesting_of(const Json& value, const char* key) {
  std::vector<int64_t> sizes;
  for (const Json* list = &value; list->IsArray(); list = list->Begin()) {
    if (sizes.size() == runtime::kMaxRank) invalid("its ", key, " has too many axes");
    sizes.push_back(list->Size());
    if (list->Empty()) break;
  }
  return sizes;
}

void flatten(const Json& value, const char* key, std::span<const int64_t> sizes, std::vector<double>& list) {
  if (sizes.empty()) return list.push_back(number(value, key));
  if (!value.IsArray() || value.Size() != sizes[0]) invalid("the rows of its ", key, " differ in length");
  for (const Json& entry : value.GetArray()) flatten(entry, key, sizes.subspan(1), list);
}

std::vector<double> numbers(const Json& object, const char* key) {
  std::vector<double> list;
  flatten(field(object, key), key, nesting_of(field(object, key), key), list);
  return list;
}

std::string lower_case(const Json& object, const char* key, const char* fallback) {
  if (!has_field(object, key)) return fallback;
  if (!object[key].IsString()) invalid("its ", key, " is not text");
  std::string word = string_of(object[key]);
  std::ranges::transform(word, word.begin(),
                         [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; });
  return word;
}

int checked_bits(double bits, bool is_float) {
  if (!(bits >= 1 && bits <= 32) || bits != std::floor(bits)) invalid("its width is not from 1 to 32 bits");
  if (is_float && bits != 16 && bits != 32) unsupported("Pith has floats of 16 and 32 bits only");
  return static_cast<int>(bits);
}

int64_t block_size_of(const Json& entry) {
  const double size = number(field(entry, "block_size"), "block_size");
  if (!(size >= 1 && size < 1e12) || size != std::floor(size)) invalid("its block_size is not a whole number above 0");
  return static_cast<int64_t>(size);
}

void add_scales(std::vector<float>& list, const std::vector<double>& scales) {
  if (scales.empty()) invalid("it has no scales");
  for (const double scale : scales) {
    if (!(scale >= 1e-37 && scale <= 1e37)) invalid("its scale must be finite and above zero");
    list.push_back(static_cast<float>(scale));
  }
}

void add_channels(Encoding& encoding, const std::vector<double>& scales, const std::vector<double>& zeros) {
  if (zeros.size() != scales.size() && zeros.size() != 1)
    invalid("it has ", scales.size(), " scales and ", zeros.size(), " offsets");
  add_scales(encoding.scales, scales);
  for (size_t i = 0; i < scales.size(); ++i) {
    if (!(std::abs(zeros[i % zeros.size()]) < 1e12)) invalid("its offset is out of range");
    encoding.zeros.push_back(zeros[i % zeros.size()]);
  }
}

// Version 1's LPBQ. Its width and offsets describe the weights after the whole scales have been multiplied in.
void read_compressed(const Json& entry, Encoding& encoding) {
  encoding.bits = checked_bits(number(field(entry, "compressed_bw"), "compressed_bw"), false);
  add_scales(encoding.channel_factors, numbers(entry, "scale"));
  add_channels(encoding, numbers(entry, "per_block_int_scale"), {std::ldexp(1.0, encoding.bits - 1)});
}

// Versions 0.6.1 and 1.0.0, where the zero is minus the sum of the offset and the zero_point_shift.
void read_with_offsets(const Json& entry, const char* width_key, Encoding& encoding) {
  const double bits = number(field(entry, width_key), width_key);
  encoding.is_float = lower_case(entry, "dtype", "int") == "float";
  encoding.bits = checked_bits(bits, encoding.is_float);
  if (encoding.is_float) return;
  const std::string kind = lower_case(entry, "enc_type", "per_tensor");
  if (kind == "per_block" || kind == "lpbq") {
    encoding.block_size = block_size_of(entry);
  } else if (kind != "per_tensor" && kind != "per_channel") {
    unsupported("Pith does not have the enc_type ", in_quotes(kind));
  }
  if (kind == "lpbq") return read_compressed(entry, encoding);
  std::vector<double> zeros = numbers(entry, "offset");
  const std::vector<double> scales = numbers(entry, "scale");
  if (has_field(entry, "zero_point_shift")) {
    const std::vector<double> shifts = numbers(entry, "zero_point_shift");
    if (shifts.empty() || (shifts.size() != scales.size() && shifts.size() != 1))
      invalid("it has ", scales.size(), " scales and ", shifts.size(), " of zero_point_shift");
    if (zeros.size() == 1) zeros.assign(shifts.size(), double{zeros[0]});
    for (size_t i = 0; i < zeros.size(); ++i) zeros[i] += shifts[i % shifts.size()];
    // As in version 2, so that both spellings of a shift give the same.
    if (std::ranges::any_of(shifts, [](double shift) { return shift != 0; })) encoding.rounds_halves_up = false;
  }
  for (double& zero : zeros) zero = -zero;
  add_channels(encoding, scales, zeros);
}

// Version 0.6.1.
void read_channels(const Json& entry, Encoding& encoding) {
  if (!entry.IsArray() || entry.Empty()) invalid("it is not a list of channels");
  std::optional<std::pair<int, bool>> type;
  for (const Json& channel : entry.GetArray()) {
    read_with_offsets(channel, "bitwidth", encoding);
    const std::pair own(encoding.bits, encoding.is_float);
    if (own != type.value_or(own)) unsupported("its channels differ in bitwidth or dtype");
    type = own;
  }
}

// Version 2's scales. LPBQ has two keys in 2.0, and in 2.1 a y_scale that is itself quantized.
std::vector<double> read_operator_scales(const Json& entry, Encoding& encoding) {
  const Json* holder = &entry;
  const char* key = "y_scale";
  if (has_field(entry, "per_block_int_scale")) {
    key = "per_block_int_scale";
    add_scales(encoding.channel_factors, numbers(entry, "per_channel_float_scale"));
  } else if (field(entry, key).IsObject()) {
    holder = &entry[std::exchange(key, "x")];
    add_scales(encoding.channel_factors, numbers(*holder, "x_scale"));
    if (has_field(*holder, "x_zero_point") &&
        std::ranges::any_of(numbers(*holder, "x_zero_point"), [](double zero) { return zero != 0; }))
      unsupported("Pith does not have scales with a zero point of their own");
  }
  if (!encoding.channel_factors.empty() || (has_field(entry, "block_size") && entry["block_size"] != 0)) {
    encoding.block_size = block_size_of(entry);
    encoding.grid = nesting_of(field(*holder, key), key);
  } else if (nesting_of(field(entry, key), key).size() > 1) {
    invalid("its y_scale is a list of lists, but it has no block_size");
  }
  return numbers(*holder, key);
}

// Version 2, which means QuantizeLinear.
void read_as_operator(const Json& entry, Encoding& encoding) {
  const std::string type = lower_case(entry, "output_dtype", "");
  const size_t digits = type.find_first_of("0123456789");
  const std::string kind = type.substr(0, digits);
  if (digits == std::string::npos || type.size() > digits + 2 || (kind != "int" && kind != "uint" && kind != "float"))
    unsupported("Pith does not have the output_dtype ", in_quotes(type));
  encoding = {checked_bits(std::stoi(type.substr(digits)), kind == "float"), kind == "float", false};
  if (encoding.is_float) return;
  if (has_field(entry, "axis"))
    encoding.axis = static_cast<int64_t>(std::clamp(number(entry["axis"], "axis"), -99.0, 99.0));
  std::vector<double> zeros =
      has_field(entry, "y_zero_point") ? numbers(entry, "y_zero_point") : std::vector<double>{0};
  for (double& zero : zeros) zero += kind == "int" ? std::ldexp(1.0, encoding.bits - 1) : 0;
  add_channels(encoding, read_operator_scales(entry, encoding), zeros);
}

void add_entry(Encodings& encodings, const std::string& name, const Json& entry, bool is_listed) {
  Encoding encoding;
  try {
    if (!is_listed) {
      read_channels(entry, encoding);
    } else if (has_field(entry, "output_dtype")) {
      read_as_operator(entry, encoding);
    } else {
      read_with_offsets(entry, "bw", encoding);
    }
    if (encodings.try_emplace(name, encoding).first->second != encoding) invalid("it has two entries that differ");
  } catch (const Failure& failure) {
    throw Failure(failure.status(), text("the encoding of ", in_quotes(name), ": ", failure.what()));
  }
}

void add_section(Encodings& encodings, const char* section, const Json& entries) {
  if (entries.IsObject()) {
    for (const auto& member : entries.GetObject()) add_entry(encodings, string_of(member.name), member.value, false);
    return;
  }
  if (!entries.IsArray()) invalid("its ", section, " are not a list");
  for (const Json& entry : entries.GetArray()) {
    if (!has_field(entry, "name") || !entry["name"].IsString())
      invalid("entry ", &entry - entries.Begin(), " of its ", section, " has no name");
    add_entry(encodings, string_of(entry["name"]), entry, true);
  }
}

}  // namespace

Encodings parse_encodings(std::string_view json) {
  // Windows PowerShell writes UTF-16, and Python writes NaN and Infinity.
  constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseNanAndInfFlag;
  rapidjson::MemoryStream bytes(json.data(), json.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> stream(bytes);
  rapidjson::Document file;
  if (file.ParseStream<kFlags, rapidjson::AutoUTF<unsigned>>(stream).HasParseError())
    invalid("it is not valid JSON at byte ", file.GetErrorOffset(), ": ", GetParseError_En(file.GetParseError()));
  Encodings encodings;
  bool has_a_list = false;
  for (const char* section : {"activation_encodings", "param_encodings", "encodings"}) {
    if (!has_field(file, section)) continue;
    has_a_list = true;
    add_section(encodings, section, file[section]);
  }
  if (!has_a_list) invalid("it has none of activation_encodings, param_encodings and encodings");
  return encodings;
}

}  // namespace pith::converter::onnx
