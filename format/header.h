// A .pith file: this header, the FlatBuffer that pith.fbs describes, then the weights. All of it is little-endian.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace pith::format {

// As in PNG, the last four bytes reveal a transfer that changed line endings.
inline constexpr std::array<char, 8> kMagic = {'P', 'I', 'T', 'H', '\r', '\n', '\x1a', '\n'};
inline constexpr uint32_t kVersion = 2;

// The weights, and each constant among them, start at a multiple of this.
inline constexpr uint64_t kWeightAlignment = 64;

// Zero bytes after the weights, so that kernels may read a whole vector at the last element.
inline constexpr uint64_t kTailBytes = 64;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t graph_bytes;  // The FlatBuffer follows the header at once.
  uint64_t weights_offset;
  uint64_t weights_bytes;
};
static_assert(sizeof(Header) == 32);

inline bool starts_as_packed(std::span<const std::byte> file) {
  return file.size() >= kMagic.size() && std::memcmp(file.data(), kMagic.data(), kMagic.size()) == 0;
}

// An ONNX file starts with field 1 of its protobuf, a small IR version, and goes on to another known field.
inline bool starts_as_onnx(std::span<const std::byte> file) {
  if (file.size() < 4 || file[0] != std::byte{0x08} || file[1] > std::byte{0x40}) return false;
  const auto key = static_cast<unsigned>(file[2]);
  return key == 0x28 || ((key & 7) == 2 && key < 0x80);
}

}  // namespace pith::format
