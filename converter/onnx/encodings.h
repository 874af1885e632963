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
  std::vector<float> scales;  // One, or one for each channel or block.
  std::vector<double> zeros;  // As many. One that is not whole shifts the grid, so that 0 is not on it.
  std::optional<int64_t> axis;

  int64_t block_size = 0;              // If not zero, a scale serves that many places along the axis.
  std::vector<int64_t> grid;           // The sizes of the nested lists of scales. Version 1 has a flat list.
  std::vector<float> channel_factors;  // LPBQ: the scales are whole numbers, times one of these for each channel.

  bool operator==(const Encoding&) const = default;
};

using Encodings = std::map<std::string, Encoding, std::less<>>;

// Reads versions 0.6.1, 1.0.0 and 2.x. Throws with the name of a tensor whose entry is wrong.
Encodings parse_encodings(std::string_view json);

}  // namespace pith::converter::onnx
