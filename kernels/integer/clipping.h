// Makes weights safe for x64's quick 8-bit instruction, which adds two products of bytes in 16 bits and saturates.
//
// An input is at most 255, so a 16-bit sum is exact if its positive weights add up to at most 128, and its negative
// ones to at least -128. Few real weights break that rule. Those that do are clipped, and what is clipped off is kept
// as remainders: quads of weights that obey the rule themselves, and whose products are added afterwards.
#pragma once

#include <span>

#include "kernels/integer/methods.h"

namespace pith::kernels {

// Weights are clipped eight at a time, as two quads.
inline constexpr int64_t kOctet = 8;

// What a 16-bit sum holds: half of a quad, or the same half of both quads.
enum class Span : uint8_t { kTwoProducts, kFourProducts };

struct Remainder {
  uint32_t place;  // The quad's number times 16, plus the output's number in its group.
  std::array<int8_t, 4> weights;
};

inline constexpr int64_t kClippedRows = 4;

// Clips up to 16 outputs from `first`, which is a multiple of that, into [outputs / 4][octets][4][8]. Adds their
// remainders to the list, as far as that has room, and returns the rest of it. Neighbours in the list are mostly of
// different outputs, so that one need not wait for another's sum.
std::span<Remainder> clip_group(const Cpu& cpu, const NarrowMatrix& weights, int64_t first, int64_t outputs, Span span,
                                int8_t* octets, std::span<Remainder> list);

// Whether it pays on this CPU at all. Only then does survey() count the remainders.
inline bool may_clip(const Cpu& cpu) { return cpu.isa != Isa::kBaseline && !cpu.has_dot_product; }

}  // namespace pith::kernels
