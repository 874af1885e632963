#include "runtime/core/memory.h"

#include <cstdlib>

namespace pith::runtime {
namespace {

size_t block_bytes(int64_t bytes) { return static_cast<size_t>(Buffer::cost_of(bytes)); }

std::byte* aligned(void* block) {
  return static_cast<std::byte*>(block) + (0 - reinterpret_cast<uintptr_t>(block)) % kernels::kAlignment;
}

Status out_of_memory(int64_t bytes, Error& error) {
  return error.fail(Status::kOutOfMemory, "out of memory: cannot allocate {} bytes", {bytes});
}

}  // namespace

pith_allocator system_allocator() {
  return {[](void*, size_t bytes) { return std::malloc(bytes); },
          [](void*, void* memory, size_t) { std::free(memory); }, nullptr};
}

Status Buffer::reserve(const pith_allocator& allocator, int64_t bytes, Error& error) {
  if (block_ != nullptr && bytes <= capacity_) return Status::kOk;
  // A size that grew once tends to grow again.
  int64_t capacity = std::max(bytes, capacity_ + capacity_ / 4);
  release();
  block_ = allocator.allocate(allocator.context, block_bytes(capacity));
  if (block_ == nullptr && capacity > bytes)
    block_ = allocator.allocate(allocator.context, block_bytes(capacity = bytes));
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
  const size_t total = block_bytes(bytes + kernels::kAlignment);
  void* allocation = allocator_.allocate(allocator_.context, total);
  if (allocation == nullptr) return out_of_memory(bytes, error);
  newest_ = new (aligned(allocation)) Block{newest_, allocation, total, destroy, count};
  memory = newest_->contents();
  return Status::kOk;
}

}  // namespace pith::runtime
