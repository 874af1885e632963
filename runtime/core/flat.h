// Reading the optional vectors and strings of a verified FlatBuffer.
#pragma once

#include <span>

#include "format/pith_generated.h"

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

template <typename Enum>
bool is_valid(Enum value) {
  return value <= Enum::MAX;
}

}  // namespace pith::runtime
