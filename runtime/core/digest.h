#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace pith::runtime {

// XXH3. It tells things apart that differ by accident, and is no defence against forgery.
uint64_t digest_of(std::span<const std::byte> bytes);

inline uint64_t digest_of(std::initializer_list<int64_t> numbers) {
  return digest_of(std::as_bytes(std::span(numbers.begin(), numbers.size())));
}

}  // namespace pith::runtime
