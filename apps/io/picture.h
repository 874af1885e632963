// PNG, JPEG and BMP files.
#pragma once

#include <pith/pith.h>

#include <string>
#include <string_view>
#include <vector>

namespace pith::io {

struct Picture {
  int32_t width = 0;
  int32_t height = 0;
  std::vector<uint8_t> rgb;

  [[nodiscard]] pith_picture view() const { return {rgb.data(), width, height, 0, PITH_PIXELS_RGB}; }
};

bool is_picture(std::string_view contents);
// The picture comes upright, as its EXIF or XMP orientation says. Alpha is dropped, and 16-bit samples become 8-bit.
Picture read_picture(std::string_view contents);

std::string write_png(const Picture& picture);

// PNG's decompressor, for a bare deflate stream of at most `size` bytes. Empty if that is damaged.
std::string inflated(std::string_view deflated, size_t size);

}  // namespace pith::io
