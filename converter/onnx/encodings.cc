#include "converter/onnx/encodings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "converter/ir/failure.h"

namespace pith::converter::onnx {
namespace {

using Json = nlohmann::json;

const Json& field(const Json& object, const char* key) {
  if (!object.is_object() || !object.contains(key)) invalid("it has no ", in_quotes(key));
  return object[key];
}

double number(const Json& value, const char* key) {
  if (value.is_array() || value.is_object())
    unsupported("Pith takes one ", key, " for the tensor or for each channel, not blocks or quantized scales");
  if (!value.is_number()) invalid("its ", key, " is not a finite number");
  return value.get<double>();
}

std::vector<double> numbers(const Json& object, const char* key) {
  const Json& value = field(object, key);
  if (!value.is_array()) return {number(value, key)};
  std::vector<double> list;
  for (const Json& entry : value) list.push_back(number(entry, key));
  return list;
}

std::string lower_case(const Json& object, const char* key, const char* fallback) {
  if (!object.contains(key)) return fallback;
  if (!object[key].is_string()) invalid("its ", key, " is not text");
  auto word = object[key].get<std::string>();
  std::ranges::transform(word, word.begin(),
                         [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; });
  return word;
}

int checked_bits(double bits, bool is_float) {
  if (!(bits >= 1 && bits <= 32) || bits != std::floor(bits)) invalid("its width is not from 1 to 32 bits");
  if (is_float && bits != 16 && bits != 32) unsupported("Pith has floats of 16 and 32 bits only");
  return static_cast<int>(bits);
}

void add_channels(Encoding& encoding, const std::vector<double>& scales, const std::vector<double>& zeros) {
  if (scales.empty() || (zeros.size() != scales.size() && zeros.size() != 1))
    invalid("it has ", scales.size(), " scales and ", zeros.size(), " offsets");
  for (size_t i = 0; i < scales.size(); ++i) {
    if (!(scales[i] >= 1e-37 && scales[i] <= 1e37)) invalid("its scale must be finite and above zero");
    if (!(std::abs(zeros[i % zeros.size()]) < 1e12)) invalid("its offset is out of range");
    encoding.scales.push_back(static_cast<float>(scales[i]));
    encoding.zeros.push_back(zeros[i % zeros.size()]);
  }
}

// Versions 0.6.1 and 1.0.0, whose offset is minus the zero.
void read_with_offsets(const Json& entry, const char* width_key, Encoding& encoding) {
  const double bits = number(field(entry, width_key), width_key);
  encoding.is_float = lower_case(entry, "dtype", "int") == "float";
  encoding.bits = checked_bits(bits, encoding.is_float);
  if (encoding.is_float) return;
  const std::string kind = lower_case(entry, "enc_type", "per_tensor");
  if (kind != "per_tensor" && kind != "per_channel") unsupported("Pith does not have the enc_type ", in_quotes(kind));
  std::vector<double> zeros = numbers(entry, "offset");
  for (double& zero : zeros) zero = -zero;
  add_channels(encoding, numbers(entry, "scale"), zeros);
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
  const auto has = [&](const char* key) { return entry.contains(key) && !entry[key].is_null(); };
  if ((has("block_size") && entry["block_size"] != 0) || has("per_block_int_scale"))
    unsupported("Pith does not have scales for blocks");
  if (has("axis")) encoding.axis = static_cast<int64_t>(std::clamp(number(entry["axis"], "axis"), -99.0, 99.0));
  std::vector<double> zeros = has("y_zero_point") ? numbers(entry, "y_zero_point") : std::vector<double>{0};
  for (double& zero : zeros) {
    if (zero != std::floor(zero)) unsupported("Pith takes only whole zero points");
    zero += kind == "int" ? std::ldexp(1.0, encoding.bits - 1) : 0;
  }
  add_channels(encoding, numbers(entry, "y_scale"), zeros);
}

// Python writes NaN and Infinity, which JSON lacks. As null they reach the check that names their tensor.
std::string without_non_finite(std::string_view json) {
  std::string result;
  bool is_text = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const std::string_view rest = json.substr(i);
    if (const size_t length = is_text                         ? 0
                              : rest.starts_with("NaN")       ? 3
                              : rest.starts_with("Infinity")  ? 8
                              : rest.starts_with("-Infinity") ? 9
                                                              : 0) {
      result += "null";
      i += length - 1;
      continue;
    }
    result += json[i];
    if (json[i] == '"') is_text = !is_text;
    if (is_text && json[i] == '\\' && i + 1 < json.size()) result += json[++i];
  }
  return result;
}

// Windows PowerShell writes UTF-16 unless it is told otherwise.
std::string from_utf16(std::string_view bytes) {
  const size_t high = bytes[0] == '\xFF' ? 1 : 0;
  std::string result;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const unsigned unit = static_cast<uint8_t>(bytes[i + high]) << 8U | static_cast<uint8_t>(bytes[i + 1 - high]);
    if (unit < 0x80) result += static_cast<char>(unit);
    for (int shift = 12; unit >= 0x80 && shift >= 0; shift -= 4)
      (result += shift == 12 ? "\\u" : "") += "0123456789abcdef"[unit >> shift & 15U];
  }
  return result;
}

Json parse(std::string_view bytes) {
  const bool is_utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  try {
    return Json::parse(without_non_finite(is_utf16 ? from_utf16(bytes) : std::string(bytes)));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    invalid("it is not valid JSON: ", in_quotes(message.substr(message.find(']') + 2)));
  }
}

}  // namespace

Encodings parse_encodings(std::string_view json) {
  const Json file = parse(json);
  Encodings encodings;
  bool has_a_list = false;
  for (const std::string_view section : {"activation_encodings", "param_encodings", "encodings"}) {
    if (!file.is_object() || !file.contains(section)) continue;
    const Json& entries = file[section];
    if (!entries.is_structured()) invalid("its ", section, " are not a list");
    has_a_list = true;
    for (const auto& [key, entry] : entries.items()) {
      if (entries.is_array() && !field(entry, "name").is_string())
        invalid("entry ", key, " of its ", section, " has no name");
      const std::string name = entries.is_array() ? entry["name"].get<std::string>() : key;
      Encoding& encoding = encodings[name] = {};
      try {
        if (entries.is_array()) {
          entry.contains("output_dtype") ? read_as_operator(entry, encoding) : read_with_offsets(entry, "bw", encoding);
        } else {
          if (!entry.is_array() || entry.empty()) invalid("it is not a list of channels");
          for (const Json& channel : entry) read_with_offsets(channel, "bitwidth", encoding);
        }
      } catch (const Failure& failure) {
        throw Failure(failure.status(), text("the encoding of ", in_quotes(name), ": ", failure.what()));
      }
    }
  }
  if (!has_a_list) invalid("it has none of activation_encodings, param_encodings and encodings");
  return encodings;
}

}  // namespace pith::converter::onnx
