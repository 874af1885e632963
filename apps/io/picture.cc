#include "apps/io/picture.h"

#include <algorithm>
#include <climits>
#include <memory>

#include "apps/io/text.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_NO_THREAD_LOCALS
#define STBI_FAILURE_USERMSG
#include <stb_image.h>

namespace pith::io {
namespace {

// Bytes past the end read as zero.
size_t read_number(std::string_view bytes, size_t offset, size_t size, bool big_endian) {
  size_t number = 0;
  for (size_t i = 0; i < size && offset + size <= bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : size - 1 - i)]);
  }
  return number;
}

// A JPEG from its first segment with that marker and prefix on. Empty if there is none before the image data.
std::string_view jpeg_from(std::string_view file, char marker, std::string_view prefix = {}) {
  for (size_t at = 2; at + 10 < file.size() && file[at] == '\xFF';) {
    if (file[at + 1] == marker && file.substr(at + 4).starts_with(prefix)) return file.substr(at);
    at += file[at + 1] == '\xFF' ? 1 : 2 + read_number(file, at + 2, 2, true);
  }
  return {};
}

// The decoder would make up what such a file lacks.
bool is_cut_short(std::string_view file) {
  if (file.starts_with("BM")) return read_number(file, 2, 4, false) > file.size();
  const std::string_view scan = jpeg_from(file, '\xDA');
  return !scan.empty() && scan.find("\xFF\xD9") == std::string_view::npos;
}

// From 1, which is upright, to 8.
size_t exif_orientation(std::string_view file) {
  if (const std::string_view segment = jpeg_from(file, '\xE1', "Exif"); !segment.empty()) {
    const std::string_view tiff = segment.substr(10);
    const auto number = [&](size_t offset, size_t size) { return read_number(tiff, offset, size, tiff[0] == 'M'); };
    const size_t directory = number(4, 4);
    for (size_t i = 0; i < number(directory, 2); ++i) {
      const size_t entry = directory + 2 + 12 * i;
      if (number(entry, 2) == 0x112) return number(entry + 8, 2) - 1 < 8 ? number(entry + 8, 2) : 1;
    }
  }
  return 1;
}

Picture upright(const uint8_t* stored, int width, int height, size_t orientation) {
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture picture = {transposed ? height : width, transposed ? width : height, {}};
  picture.rgb.resize(size_t{3} * width * height);
  uint8_t* next = picture.rgb.data();
  for (int64_t y = 0; y < picture.height; ++y) {
    for (int64_t x = 0; x < picture.width; ++x) {
      const int64_t column = transposed ? y : x;
      const int64_t row = transposed ? x : y;
      next = std::copy_n(
          stored + 3 * ((from_bottom ? height - 1 - row : row) * width + (from_right ? width - 1 - column : column)), 3,
          next);
    }
  }
  return picture;
}

}  // namespace

bool is_picture(std::string_view contents) {
  return contents.starts_with("\x89PNG") || contents.starts_with("\xFF\xD8\xFF") || contents.starts_with("BM");
}

Picture read_picture(std::string_view contents) {
  if (contents.size() > INT_MAX) fail("the picture is too large");
  if (is_cut_short(contents)) fail("the picture is cut short");
  int width = 0;
  int height = 0;
  int channels = 0;
  const std::unique_ptr<uint8_t, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(reinterpret_cast<const uint8_t*>(contents.data()), static_cast<int>(contents.size()),
                            &width, &height, &channels, 3),
      stbi_image_free);
  if (!pixels)
    fail("the picture is damaged, cut short or of a kind that Pith cannot read (", stbi_failure_reason(), ")");
  return upright(pixels.get(), width, height, exif_orientation(contents));
}

}  // namespace pith::io
