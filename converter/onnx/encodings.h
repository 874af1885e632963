// AIMET's JSON file beside a float model, which says how each tensor is quantized.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace pith::converter::onnx {

// A quantized value q is from 0 to 2^bits - 1, and stands for (q - zero) * scale.
struct Encoding {
  int bits = 8;
  bool is_float = false;  // Then it has nothing but the bits.
  bool rounds_halves_up = true;
  std::vector<float> scales;  // One, or one for each channel.
  std::vector<double> zeros;  // As many. One that is not whole shifts the grid, so that 0 is not on it.
  std::optional<int64_t> axis;

  bool operator==(const Encoding&) const = default;
};

using Encodings = std::map<std::string, Encoding, std::less<>>;

// Reads versions 0.6.1, 1.0.0 and 2.x, in UTF-8. Throws with the name of a tensor whose entry is wrong.
Encodings parse_encodings(std::string_view json);

}  // namespace pith::converter::onnx
