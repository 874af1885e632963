#pragma once

#include <pith/pith.h>

#include <cstdint>

namespace pith::tests {

// Counts a model's allocations, and can refuse one of them.
struct CountingAllocator {
  CountingAllocator();
  CountingAllocator(const CountingAllocator&) = delete;
  CountingAllocator& operator=(const CountingAllocator&) = delete;

  int64_t allocations = 0;
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t refused = -1;  // The number of the allocation that is to fail.
  pith_allocator allocator;
  pith_model_options options;
};

// Calls of malloc, its kin and pthread_mutex_lock. It stays zero where the linker cannot count them.
int64_t system_allocations();

}  // namespace pith::tests
