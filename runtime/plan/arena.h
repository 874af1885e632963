// Plans where a stage's tensors go in one block of memory, the arena.
//
// The caller walks the nodes in the order in which they run. It takes an extent for each output and for the node's
// scratch memory, and gives one back after its last reader. So the planner is an allocator that deals in offsets:
//
//     0                                          top            peak
//     | in use | gap | in use |   gap   | in use |  . . . . . .  |
//
// A request takes the start of the smallest gap that holds it (best fit), or else raises the top. An extent that comes
// back joins the gaps beside it, and lowers the top if it touches that. The highest that the top has been is the size
// of the arena. Unlike placing the largest tensors first, this needs no sorting and no memory of its own, and there are
// seldom more than a few gaps, so it is cheap enough to repeat when shapes change.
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
