// Reading the optional vectors and strings of a verified FlatBuffer.
#pragma once

#include <cstring>
#include <span>

#include "format/pith_generated.h"
#include "runtime/core/shape.h"

namespace pith::runtime {

template <typename T>
int size_of(const flatbuffers::Vector<T>* vector) {
  return vector != nullptr ? static_cast<int>(vector->size()) : 0;
}

// Of a vector of scalars no wider than four bytes; the verifier does not check the alignment of wider ones.
template <typename T>
  requires(sizeof(T) <= 4)
std::span<const T> span_of(const flatbuffers::Vector<T>* vector) {
  return vector != nullptr ? std::span<const T>(vector->data(), vector->size()) : std::span<const T>();
}

inline const char* text_of(const flatbuffers::String* text) { return text != nullptr ? text->c_str() : ""; }

// Reads sizes from the file. With `allow_free`, -1 is one too. Returns false if they are not a possible shape.
[[nodiscard]] inline bool read_shape(const flatbuffers::Vector<int64_t>* sizes, bool allow_free, Shape& shape) {
  if (size_of(sizes) > kMaxRank) return false;
  shape.rank = size_of(sizes);
  if (shape.rank > 0) std::memcpy(shape.dims.data(), sizes->Data(), sizeof(Dim) * sizes->size());
  return shape.is_possible() && std::ranges::all_of(shape, [&](Dim size) { return size >= (allow_free ? -1 : 0); });
}

template <typename Enum>
bool is_valid(Enum value) {
  return value <= Enum::MAX;
}

}  // namespace pith::runtime
