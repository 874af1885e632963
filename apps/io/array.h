#pragma once

#include <pith/pith.h>

#include <span>
#include <string>
#include <vector>

namespace pith::io {

// A dense, row-major tensor that owns its elements.
struct Array {
  std::string name;
  pith_type type = PITH_FLOAT32;
  std::vector<int64_t> shape;
  std::vector<char> bytes;

  static Array copy_of(const pith_tensor& tensor);
  [[nodiscard]] pith_tensor view() const;
};

// Reads ONNX's .pb format.
Array read_onnx_tensor(std::string_view contents);

bool is_float(pith_type type);
// Exact, except for 64-bit integers past 2^53.
double element_at(const pith_tensor& tensor, size_t index);

// Such as "[1,3,224,224]".
std::string shape_text(std::span<const int64_t> shape);
inline std::span<const int64_t> shape_of(const pith_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

// Converts to another type, and throws at an element that would change. The exception is float64 to float32, which is
// rounded, because NumPy makes float64 unless it is told otherwise.
Array converted_to(pith_type wanted, Array array);

// "[0,2,1]" for an element's index.
std::string position_text(const pith_tensor& tensor, size_t index);

}  // namespace pith::io
