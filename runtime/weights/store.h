// All of a model's packed weights. Each entry is made once, however many nodes ask for it, and holds no pointers, so
// the whole store can be written to a cache file and mapped back.
#pragma once

#include "runtime/core/memory.h"

namespace pith::runtime {

class WeightStore {
 public:
  struct Entry {
    uint64_t key = 0;  // A digest of all that decides the contents.
    std::span<const std::byte> bytes;
  };

  // With `will_be_saved`, the gaps in new entries are zeros instead of whatever the memory held.
  WeightStore(Pool& memory, bool will_be_saved) : memory_(memory), will_be_saved_(will_be_saved) {}

  // Gives the entry of that key and size if there is one, and is_sound(its bytes). Otherwise it makes one, which is
  // aligned and has slack after it, with fill(its bytes).
  template <typename IsSound, typename Fill>
  Status obtain(uint64_t key, int64_t size, const IsSound& is_sound, const Fill& fill, const std::byte*& bytes,
                Error& error) {
    bytes = find(key, size);
    if (bytes != nullptr && is_sound(bytes)) return Status::kOk;
    std::byte* made = nullptr;
    PITH_TRY(allocate(size, made, error));
    PITH_TRY(fill(made));
    bytes = made;
    return add({key, {made, static_cast<size_t>(size)}}, error);
  }

  // Takes the place of any other entry of that key. The bytes outlive the model.
  Status add(const Entry& entry, Error& error);

  // Whether obtain() has had to make any.
  [[nodiscard]] bool has_new_entries() const { return has_new_entries_; }
  // In no order. Those without data are unused places.
  [[nodiscard]] std::span<Entry> places() const { return {reinterpret_cast<Entry*>(table_.data()), capacity_}; }

 private:
  [[nodiscard]] Entry& place_of(uint64_t key) const;
  [[nodiscard]] const std::byte* find(uint64_t key, int64_t size) const;
  Status allocate(int64_t size, std::byte*& bytes, Error& error);

  Pool& memory_;
  bool will_be_saved_;
  bool has_new_entries_ = false;
  Buffer table_;  // Open addressing, at most half full.
  size_t capacity_ = 0;
  size_t count_ = 0;
};

}  // namespace pith::runtime
