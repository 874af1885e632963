#pragma once

#include <cstdint>
#include <span>

namespace pith::runtime {

// Hands out offsets in an arena that does not exist yet, reusing those that were given back.
class ArenaPlanner {
 public:
  struct Extent {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  // `room` has an entry for each extent that can be in use at once, and one more.
  explicit ArenaPlanner(std::span<Extent> room) : gaps_(room) {}

  Extent take(int64_t bytes);
  void give_back(Extent extent);

  // The size that the arena needs.
  [[nodiscard]] int64_t peak() const { return peak_; }

 private:
  void remove(size_t gap);

  std::span<Extent> gaps_;  // The first gap_count_, by offset, none touching another or the top.
  size_t gap_count_ = 0;
  int64_t top_ = 0;
  int64_t peak_ = 0;
};

}  // namespace pith::runtime
