#include "apps/io/picture.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <charconv>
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

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <stb_image_write.h>

namespace pith::io {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExifPrefix = "Exif\0\0"sv;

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

// The data of a JPEG's first APP1 segment with that prefix, without it.
std::string_view jpeg_metadata(std::string_view file, std::string_view prefix) {
  const std::string_view segment = jpeg_from(file, '\xE1', prefix);
  const std::string_view whole = segment.substr(0, 2 + read_number(segment, 2, 2, true));
  return whole.substr(std::min(whole.size(), 4 + prefix.size()));
}

// The same for a PNG's chunks, which may also follow the image data.
std::string_view png_metadata(std::string_view file, std::string_view type, std::string_view prefix = {}) {
  for (size_t at = 8; at + 12 <= file.size(); at += 12 + read_number(file, at, 4, true)) {
    const std::string_view data = file.substr(at + 8, read_number(file, at, 4, true));
    if (file.substr(at + 4, 4) == type && data.starts_with(prefix)) return data.substr(prefix.size());
  }
  return {};
}

// Before PNG had a chunk for EXIF, ImageMagick and GIMP wrote it as text: its name, its length, then hexadecimal.
std::string png_text_exif(std::string_view file) {
  constexpr int kLongestText = 1 << 18;  // Bytes. EXIF has at most 64 kB.
  std::string profile(png_metadata(file, "tEXt", "Raw profile type exif\0"sv));
  if (const std::string_view deflated = png_metadata(file, "zTXt", "Raw profile type exif\0\0"sv); !deflated.empty()) {
    profile.resize(kLongestText);
    profile.resize(std::max(
        0, stbi_zlib_decode_buffer(profile.data(), kLongestText, deflated.data(), static_cast<int>(deflated.size()))));
  }
  std::istringstream stream(profile);
  std::string word;
  std::string exif;
  stream >> word >> word;
  for (char digits[2]; stream >> digits[0] >> digits[1];) {
    uint8_t byte = 0;
    std::from_chars(digits, digits + 2, byte, 16);
    exif += static_cast<char>(byte);
  }
  return exif;
}

// Zero if it has none.
size_t exif_orientation(std::string_view exif) {
  const std::string block = text(exif.starts_with(kExifPrefix) ? "" : kExifPrefix, exif);
  // Loading also turns an orientation of any other integer type into a SHORT.
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(block.data()), static_cast<unsigned>(block.size())),
      exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 0;
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

// It is an attribute or an element. Zero if there is neither.
size_t xmp_orientation(std::string_view xmp) {
  constexpr std::string_view kName = "tiff:Orientation";
  const size_t name = xmp.find(kName);
  const size_t digit = name == std::string_view::npos ? name : xmp.find_first_not_of("=\"'> ", name + kName.size());
  return digit == std::string_view::npos ? 0 : static_cast<size_t>(xmp[digit] - '0');
}

// From 1, which is upright, to 8. As in Pillow, XMP counts only where EXIF is silent.
size_t orientation_of(std::string_view file) {
  if (file.starts_with("BM")) return 1;
  const bool is_png = file.starts_with("\x89PNG");
  size_t orientation = exif_orientation(is_png ? png_metadata(file, "eXIf") : jpeg_metadata(file, kExifPrefix));
  if (orientation == 0 && is_png) orientation = exif_orientation(png_text_exif(file));
  if (orientation == 0) {
    orientation = xmp_orientation(is_png ? png_metadata(file, "iTXt", "XML:com.adobe.xmp")
                                         : jpeg_metadata(file, "http://ns.adobe.com/xap/1.0/"));
  }
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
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

std::string write_png(const Picture& picture) {
  int size = 0;
  const std::unique_ptr<unsigned char, decltype(&std::free)> file(
      stbi_write_png_to_mem(picture.rgb.data(), 0, picture.width, picture.height, 3, &size), std::free);
  if (!file) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(file.get()), static_cast<size_t>(size)};
}

std::string inflated(std::string_view deflated, size_t size) {
  const auto limited = [](size_t bytes) { return static_cast<int>(std::min<size_t>(bytes, INT_MAX)); };
  std::string bytes(size, '\0');
  bytes.resize(std::max(
      0, stbi_zlib_decode_noheader_buffer(bytes.data(), limited(size), deflated.data(), limited(deflated.size()))));
  return bytes;
}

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
  return upright(pixels.get(), width, height, orientation_of(contents));
}

}  // namespace pith::io
