#pragma once

#include <cstdint>
#include <span>

namespace pith::kernels {

// In the order of the file format.
enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

struct PaddedAxis {
  int64_t input;
  int64_t before;  // Negative amounts crop, which happens before any padding.
  int64_t after;

  [[nodiscard]] int64_t output() const { return input + before + after; }
};

// Except in constant mode, cropping leaves at least one element of each axis. `value` is one element.
void pad(PadMode mode, std::span<const PaddedAxis> axes, int64_t element_bytes, const void* value, const void* input,
         void* output);

}  // namespace pith::kernels
