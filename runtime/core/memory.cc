#include "runtime/core/memory.h"

#include <cstdlib>

namespace pith::runtime {
namespace {

size_t block_bytes(int64_t bytes) { return static_cast<size_t>(Buffer::cost_of(bytes)); }

void* allocate_block(const pith_allocator& allocator, int64_t bytes) {
  if (bytes > kLargestBlock - Buffer::cost_of(0)) return nullptr;
  return allocator.allocate(allocator.context, block_bytes(bytes));
}

std::byte* aligned(void* block) {
  return static_cast<std::byte*>(block) + (0 - reinterpret_cast<uintptr_t>(block)) % kernels::kAlignment;
}

}  // namespace

Status out_of_memory(int64_t bytes, Error& error) {
  // Bytes. Between its DLLs, a 32-bit app's 2 GB often has no longer gap.
  constexpr int64_t kLongGap = int64_t{512} << 20;
  const Status status = error.fail(Status::kOutOfMemory, "out of memory: cannot allocate {} bytes", {bytes});
  if (sizeof(void*) == 4 && bytes >= kLongGap) error.append(" in the address space of a 32-bit process");
  return status;
}

pith_allocator system_allocator() {
  return {[](void*, size_t bytes) { return std::malloc(bytes); },
          [](void*, void* memory, size_t) { std::free(memory); }, nullptr};
}

Status Buffer::reserve(const pith_allocator& allocator, int64_t bytes, Error& error) {
  if (block_ != nullptr && bytes <= capacity_) return Status::kOk;
  // A size that grew once tends to grow again.
  int64_t capacity = std::max(bytes, capacity_ + capacity_ / 4);
  release();
  block_ = allocate_block(allocator, capacity);
  if (block_ == nullptr && capacity > bytes) block_ = allocate_block(allocator, capacity = bytes);
  if (block_ == nullptr) return out_of_memory(capacity, error);
  allocator_ = &allocator;
  data_ = aligned(block_);
  capacity_ = capacity;
  return Status::kOk;
}

Status Buffer::extend(const pith_allocator& allocator, int64_t kept, int64_t bytes, Error& error) {
  if (block_ != nullptr && bytes <= capacity_) return Status::kOk;
  Buffer larger;
  PITH_TRY(larger.reserve(allocator, std::max(bytes, 2 * kept), error));
  std::copy_n(data_, kept, larger.data_);
  swap(larger);
  return Status::kOk;
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(allocator_, other.allocator_);
  std::swap(block_, other.block_);
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
}

void Buffer::release() {
  if (block_ != nullptr) allocator_->release(allocator_->context, block_, block_bytes(capacity_));
  block_ = data_ = nullptr;
  capacity_ = 0;
}

// Stands at the start of the aligned part of each allocation.
struct Pool::Block {
  Block* older;
  void* allocation;
  size_t allocated;
  Destroy destroy;
  int64_t count;

  std::byte* contents() { return reinterpret_cast<std::byte*>(this) + kernels::kAlignment; }
};

Pool::~Pool() {
  while (newest_ != nullptr) {
    const Block block = *newest_;
    if (block.destroy != nullptr) block.destroy(newest_->contents(), block.count);
    allocator_.release(allocator_.context, block.allocation, block.allocated);
    newest_ = block.older;
  }
}

Status Pool::allocate(int64_t bytes, int64_t count, Destroy destroy, std::byte*& memory, Error& error) {
  const int64_t total = bytes + kernels::kAlignment;
  void* allocation = allocate_block(allocator_, total);
  if (allocation == nullptr) return out_of_memory(bytes, error);
  newest_ = new (aligned(allocation)) Block{newest_, allocation, block_bytes(total), destroy, count};
  memory = newest_->contents();
  return Status::kOk;
}

}  // namespace pith::runtime
