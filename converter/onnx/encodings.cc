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

bool has_field(const Json& entry, const char* key) { return entry.contains(key) && !entry[key].is_null(); }

// Versions 0.6.1 and 1.0.0, where the zero is minus the sum of the offset and the zero_point_shift.
void read_with_offsets(const Json& entry, const char* width_key, Encoding& encoding) {
  const double bits = number(field(entry, width_key), width_key);
  encoding.is_float = lower_case(entry, "dtype", "int") == "float";
  encoding.bits = checked_bits(bits, encoding.is_float);
  if (encoding.is_float) return;
  const std::string kind = lower_case(entry, "enc_type", "per_tensor");
  if (kind != "per_tensor" && kind != "per_channel") unsupported("Pith does not have the enc_type ", in_quotes(kind));
  std::vector<double> zeros = numbers(entry, "offset");
  const std::vector<double> scales = numbers(entry, "scale");
  if (has_field(entry, "zero_point_shift")) {
    const std::vector<double> shifts = numbers(entry, "zero_point_shift");
    if (shifts.size() != scales.size() && shifts.size() != 1)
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
  if (!entry.is_array() || entry.empty()) invalid("it is not a list of channels");
  read_with_offsets(entry[0], "bitwidth", encoding);
  const std::pair type(encoding.bits, encoding.is_float);
  for (size_t i = 1; i < entry.size(); ++i) {
    read_with_offsets(entry[i], "bitwidth", encoding);
    if (std::pair(encoding.bits, encoding.is_float) != type) unsupported("its channels differ in bitwidth or dtype");
  }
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
  if ((has_field(entry, "block_size") && entry["block_size"] != 0) || has_field(entry, "per_block_int_scale"))
    unsupported("Pith does not have scales for blocks");
  if (has_field(entry, "axis"))
    encoding.axis = static_cast<int64_t>(std::clamp(number(entry["axis"], "axis"), -99.0, 99.0));
  std::vector<double> zeros =
      has_field(entry, "y_zero_point") ? numbers(entry, "y_zero_point") : std::vector<double>{0};
  for (double& zero : zeros) zero += kind == "int" ? std::ldexp(1.0, encoding.bits - 1) : 0;
  add_channels(encoding, numbers(entry, "y_scale"), zeros);
}

// The tensor whose entry is open where the parser stops, if it has been named by then. Python writes a scale that is
// not finite as NaN or Infinity, which JSON lacks.
std::string entry_at_fault(std::string_view json) {
  constexpr int kEntryDepth = 2;
  std::string name;
  bool follows_name_key = false;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    using enum Json::parse_event_t;
    const bool is_end = event == object_end || event == array_end;
    if (depth <= kEntryDepth && (is_end || event == value)) name.clear();
    if (parsed.is_string() && (event == key ? depth == kEntryDepth : follows_name_key))
      name = parsed.get<std::string>();
    follows_name_key = event == key && depth == kEntryDepth + 1 && parsed == "name";
    return !is_end;  // Nothing need be kept.
  };
  return Json::parse(json, watch, false).is_discarded() ? name : "";
}

Json parse(std::string_view json) {
  try {
    return Json::parse(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    const std::string name = entry_at_fault(json);
    invalid(name.empty() ? "it" : text("the encoding of ", in_quotes(name)),
            " is not valid JSON in UTF-8: ", in_quotes(message.substr(message.find(']') + 2)));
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
      Encoding encoding;
      try {
        if (entries.is_array()) {
          entry.contains("output_dtype") ? read_as_operator(entry, encoding) : read_with_offsets(entry, "bw", encoding);
        } else {
          read_channels(entry, encoding);
        }
        if (encodings.try_emplace(name, encoding).first->second != encoding) invalid("it has two entries that differ");
      } catch (const Failure& failure) {
        throw Failure(failure.status(), text("the encoding of ", in_quotes(name), ": ", failure.what()));
      }
    }
  }
  if (!has_a_list) invalid("it has none of activation_encodings, param_encodings and encodings");
  return encodings;
}

}  // namespace pith::converter::onnx
