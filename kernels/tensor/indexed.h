// The one gather and the one scatter, both over a list of offsets that the caller has checked.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/element.h"

namespace pith::kernels {

// Copies the `block` elements at each offset, one block after another.
void gather(std::span<const int64_t> offsets, int64_t block, int64_t element_bytes, const void* input, void* output);

// In the order of the file format.
enum class ScatterKind : uint8_t { kReplace, kAdd, kMul, kMax, kMin };

// Combines consecutive blocks of `updates` into `target` at each offset, in order. Only replacing takes every type.
void scatter(ScatterKind kind, std::span<const int64_t> offsets, int64_t block, Element element, const void* updates,
             void* target);

}  // namespace pith::kernels
