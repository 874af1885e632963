#include "runtime/weights/store.h"

#include <memory>

namespace pith::runtime {

WeightStore::Entry& WeightStore::place_of(uint64_t key) const {
  size_t index = key % capacity_;
  while (places()[index].bytes.data() != nullptr && places()[index].key != key) index = (index + 1) % capacity_;
  return places()[index];
}

const std::byte* WeightStore::find(uint64_t key, int64_t size) const {
  if (capacity_ == 0) return nullptr;
  const Entry& entry = place_of(key);
  return std::ssize(entry.bytes) == size ? entry.bytes.data() : nullptr;
}

Status WeightStore::allocate(int64_t size, std::byte*& bytes, Error& error) {
  PITH_TRY(memory_.allocate(size, bytes, error));
  if (will_be_saved_) std::fill_n(bytes, size, std::byte{});
  has_new_entries_ = true;
  return Status::kOk;
}

Status WeightStore::add(const Entry& entry, Error& error) {
  if (2 * (count_ + 1) > capacity_) {
    const std::span<const Entry> old_places = places();
    const size_t capacity = 2 * capacity_ + 63;
    Buffer other;
    PITH_TRY(other.reserve(memory_.allocator(), static_cast<int64_t>(capacity * sizeof(Entry)), error));
    table_.swap(other);
    capacity_ = capacity;
    std::uninitialized_fill_n(places().data(), capacity_, Entry{});
    for (const Entry& old : old_places) {
      if (old.bytes.data() != nullptr) place_of(old.key) = old;
    }
  }
  place_of(entry.key) = entry;
  ++count_;
  return Status::kOk;
}

}  // namespace pith::runtime
