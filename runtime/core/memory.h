// All of the runtime's memory comes through these, from one allocator that may fail.
#pragma once

#include <pith/pith.h>

#include <new>
#include <span>
#include <type_traits>

#include "runtime/core/error.h"

namespace pith::runtime {

pith_allocator system_allocator();

// Sizes are 64-bit everywhere, and become a size_t only once a block or a mapping of that size exists. This is the
// largest of those: pointers into a larger one could not be subtracted.
inline constexpr int64_t kLargestBlock = PTRDIFF_MAX;

// For a count that is reported and not allocated. One that does not fit becomes SIZE_MAX.
constexpr size_t saturated_size(int64_t count) { return static_cast<size_t>(std::min<uint64_t>(count, SIZE_MAX)); }

// Fails with kOutOfMemory. On 32 bits, the message of a large block says that the address space is the cause.
Status out_of_memory(int64_t bytes, Error& error);

// An aligned block that only grows, with slack after it for kernels to read.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  // Growing loses the contents. The allocator must outlive the buffer.
  Status reserve(const pith_allocator& allocator, int64_t bytes, Error& error);
  // The same, but the first `kept` bytes survive.
  Status extend(const pith_allocator& allocator, int64_t kept, int64_t bytes, Error& error);
  void release();
  void swap(Buffer& other) noexcept;
  // What a new buffer of that size takes from the allocator.
  static int64_t cost_of(int64_t bytes) { return bytes + kernels::kAlignment + kernels::kSlack; }
  [[nodiscard]] int64_t capacity() const { return capacity_; }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  const pith_allocator* allocator_ = nullptr;
  void* block_ = nullptr;
  std::byte* data_ = nullptr;
  int64_t capacity_ = 0;
};

// Arrays that all live until the pool goes.
class Pool {
 public:
  explicit Pool(const pith_allocator& allocator) : allocator_(allocator) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] const pith_allocator& allocator() const { return allocator_; }

  // Uninitialized, aligned, and with slack after it.
  Status allocate(int64_t bytes, std::byte*& memory, Error& error) {
    return allocate(bytes, 0, nullptr, memory, error);
  }

  // Value-initialized, and destroyed with the pool.
  template <typename T>
  Status make(int64_t count, std::span<T>& array, Error& error) {
    Destroy destroy = nullptr;
    if constexpr (!std::is_trivially_destructible_v<T>) {
      destroy = [](std::byte* memory, int64_t n) {
        while (n > 0) reinterpret_cast<T*>(memory)[--n].~T();
      };
    }
    std::byte* memory = nullptr;
    constexpr int64_t kSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
    PITH_TRY(allocate(count * kSize, count, destroy, memory, error));
    array = {reinterpret_cast<T*>(memory), static_cast<size_t>(count)};
    for (T& element : array) new (static_cast<void*>(&element)) T();
    return Status::kOk;
  }

 private:
  using Destroy = void (*)(std::byte*, int64_t);
  struct Block;
  Status allocate(int64_t bytes, int64_t count, Destroy destroy, std::byte*& memory, Error& error);

  const pith_allocator& allocator_;
  Block* newest_ = nullptr;
};

// For the objects that own a pool. Null if there is no memory.
template <typename T, typename... Arguments>
T* create(const pith_allocator& allocator, Arguments&&... arguments) {
  void* block = allocator.allocate(allocator.context, sizeof(T) + alignof(T));
  if (block == nullptr) return nullptr;
  const size_t gap = alignof(T) - reinterpret_cast<uintptr_t>(block) % alignof(T);
  std::byte* place = static_cast<std::byte*>(block) + gap;
  place[-1] = static_cast<std::byte>(gap);
  return new (place) T(static_cast<Arguments&&>(arguments)...);
}

template <typename T>
void destroy(pith_allocator allocator, T* object) {
  auto* place = reinterpret_cast<std::byte*>(object);
  object->~T();
  allocator.release(allocator.context, place - static_cast<size_t>(place[-1]), sizeof(T) + alignof(T));
}

}  // namespace pith::runtime
