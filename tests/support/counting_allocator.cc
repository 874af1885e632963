#include "tests/support/counting_allocator.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace {
std::atomic<int64_t> system_count = 0;
}  // namespace

#ifdef PITH_WRAPS_MALLOC
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names.
#define PITH_COUNT(Result, name, parameters, arguments) \
  extern "C" Result __real_##name parameters;           \
  extern "C" Result __wrap_##name parameters {          \
    ++system_count;                                     \
    return __real_##name arguments;                     \
  }
PITH_COUNT(void*, malloc, (size_t a), (a))
PITH_COUNT(void*, calloc, (size_t a, size_t b), (a, b))
PITH_COUNT(void*, realloc, (void* a, size_t b), (a, b))
PITH_COUNT(int, posix_memalign, (void** a, size_t b, size_t c), (a, b, c))
PITH_COUNT(int, pthread_mutex_lock, (void* a), (a))
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
#endif

namespace pith::tests {

CountingAllocator::CountingAllocator() : allocator{nullptr, nullptr, this}, options{sizeof(options), &allocator} {
  allocator.allocate = [](void* context, size_t bytes) -> void* {
    auto& self = *static_cast<CountingAllocator*>(context);
    if (self.allocations++ == self.refused) return nullptr;
    self.peak_bytes = std::max(self.peak_bytes, self.live_bytes += static_cast<int64_t>(bytes));
    return std::malloc(bytes);
  };
  allocator.release = [](void* context, void* memory, size_t bytes) {
    static_cast<CountingAllocator*>(context)->live_bytes -= static_cast<int64_t>(bytes);
    std::free(memory);
  };
}

int64_t system_allocations() { return system_count; }

}  // namespace pith::tests
