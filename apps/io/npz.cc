#include "apps/io/npz.h"

#include <array>
#include <climits>
#include <cstring>

#include "apps/io/npy.h"
#include "apps/io/picture.h"
#include "apps/io/text.h"

namespace pith::io {
namespace {

// The offsets in this file are those of PKWARE's APPNOTE, section 4.3.
constexpr std::string_view kLocalHeader = "PK\x03\x04";
constexpr std::string_view kDirectoryEntry = "PK\x01\x02";
constexpr std::string_view kDirectoryEnd = "PK\x05\x06";

std::string_view part_of(std::string_view archive, size_t offset, size_t size) {
  if (offset > archive.size() || size > archive.size() - offset) fail("the archive is damaged or cut short");
  return archive.substr(offset, size);
}

size_t field(std::string_view archive, size_t offset, size_t size) {
  uint32_t number = 0;
  std::memcpy(&number, part_of(archive, offset, size).data(), size);
  return number;
}

uint32_t crc32(std::string_view bytes) {
  std::array<uint32_t, 256> table;
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit) table[byte] = (table[byte] >> 1) ^ (table[byte] % 2 * 0xEDB88320U);
  }
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) crc = table[(crc ^ static_cast<uint8_t>(byte)) & 255] ^ (crc >> 8);
  return ~crc;
}

std::string contents_of(std::string_view archive, size_t entry) {
  constexpr size_t kStored = 0;
  constexpr size_t kDeflated = 8;
  constexpr size_t kBestRatio = 1032;  // That deflate can reach.
  const size_t method = field(archive, entry + 10, 2);
  const size_t stored_size = field(archive, entry + 20, 4);
  const size_t size = field(archive, entry + 24, 4);
  const size_t header = field(archive, entry + 42, 4);
  if (size > INT_MAX || header > INT_MAX) fail("it is too large");
  if (method != kStored && method != kDeflated) fail("it is compressed in a way that NumPy does not use");
  const size_t start = header + 30 + field(archive, header + 26, 2) + field(archive, header + 28, 2);
  const std::string_view stored = part_of(archive, start, stored_size);
  if (size / kBestRatio > stored_size) fail("it is damaged");
  // The decoder looks ahead, past the end of the stream.
  std::string contents = method == kStored ? std::string(stored) : inflated(archive.substr(start), size);
  if (crc32(contents) != field(archive, entry + 16, 4)) fail("it is damaged");
  return contents;
}

}  // namespace

bool is_npz(std::string_view contents) {
  return contents.starts_with(kLocalHeader) || contents.starts_with(kDirectoryEnd);
}

std::vector<Array> read_npz(std::string_view contents) {
  const size_t end = contents.rfind(kDirectoryEnd);
  if (end == std::string_view::npos) fail("it is not an .npz file, or it is cut short");
  std::vector<Array> arrays;
  size_t entry = field(contents, end + 16, 4);
  for (size_t left = field(contents, end + 10, 2); left > 0; --left) {
    if (part_of(contents, entry, 4) != kDirectoryEntry) fail("the archive is damaged");
    std::string_view name = part_of(contents, entry + 46, field(contents, entry + 28, 2));
    const size_t next = entry + 46 + name.size() + field(contents, entry + 30, 2) + field(contents, entry + 32, 2);
    if (name.ends_with(".npy")) name.remove_suffix(4);
    try {
      arrays.push_back(read_npy(contents_of(contents, entry)));
    } catch (const std::runtime_error& error) {
      fail("array ", in_quotes(name), ": ", error.what());
    }
    arrays.back().name = name;
    entry = next;
  }
  return arrays;
}

}  // namespace pith::io
