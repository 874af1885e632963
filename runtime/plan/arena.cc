#include "runtime/plan/arena.h"

#include <algorithm>

#include "kernels/base/sizes.h"

namespace pith::runtime {

ArenaPlanner::Extent ArenaPlanner::take(int64_t bytes) {
  bytes = kernels::round_up(bytes, kernels::kAlignment);
  if (bytes == 0) return {};
  size_t best = gap_count_;
  for (size_t i = 0; i < gap_count_; ++i) {
    if (gaps_[i].bytes >= bytes && (best == gap_count_ || gaps_[i].bytes < gaps_[best].bytes)) best = i;
  }
  if (best == gap_count_) {
    top_ += bytes;
    peak_ = std::max(peak_, top_);
    return {top_ - bytes, bytes};
  }
  const Extent taken = {gaps_[best].offset, bytes};
  gaps_[best] = {taken.offset + bytes, gaps_[best].bytes - bytes};
  if (gaps_[best].bytes == 0) remove(best);
  return taken;
}

void ArenaPlanner::give_back(Extent extent) {
  if (extent.bytes == 0) return;
  const auto gaps = gaps_.first(gap_count_);
  auto place = static_cast<size_t>(std::ranges::lower_bound(gaps, extent.offset, {}, &Extent::offset) - gaps.begin());
  if (place < gap_count_ && gaps_[place].offset == extent.offset + extent.bytes) {
    extent.bytes += gaps_[place].bytes;
    remove(place);
  }
  if (place > 0 && gaps_[place - 1].offset + gaps_[place - 1].bytes == extent.offset) {
    --place;
    extent = {gaps_[place].offset, gaps_[place].bytes + extent.bytes};
    remove(place);
  }
  if (extent.offset + extent.bytes == top_) {
    top_ = extent.offset;
    return;
  }
  for (size_t i = gap_count_++; i > place; --i) gaps_[i] = gaps_[i - 1];
  gaps_[place] = extent;
}

void ArenaPlanner::remove(size_t gap) {
  for (--gap_count_; gap < gap_count_; ++gap) gaps_[gap] = gaps_[gap + 1];
}

}  // namespace pith::runtime
