// A .pith file: this header, the FlatBuffer that pith.fbs describes, then the weights. All of it is little-endian.
#pragma once

#include <array>
#include <cstdint>

namespace pith::format {

// As in PNG, the last four bytes reveal a transfer that changed line endings.
inline constexpr std::array<char, 8> kMagic = {'P', 'I', 'T', 'H', '\r', '\n', '\x1a', '\n'};
inline constexpr uint32_t kVersion = 1;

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

}  // namespace pith::format
