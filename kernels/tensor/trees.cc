#include "kernels/tensor/trees.h"

#include <algorithm>
#include <atomic>

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

// Rows that pass through one tree before the next is begun, so that a tree is fetched into the cache once for them all.
constexpr int64_t kRowsAtOnce = 128;

bool is_index(int64_t index, size_t count) { return static_cast<uint64_t>(index) < count; }

// Returns the leaf, or -1. Places only rise, so the walk ends.
template <typename T>
int64_t find_leaf(const Forest<T>& forest, int64_t place, const T* row) {
  for (int64_t previous = -1; place >= 0;) {
    if (place <= previous || !is_index(place, forest.branches.size())) return -1;
    const Branch& branch = forest.branches[static_cast<size_t>(place)];
    if (!is_index(branch.feature, static_cast<size_t>(forest.features))) return -1;
    const T value = row[branch.feature];
    const T threshold = forest.thresholds[place];
    const int bit = int{value >= threshold} + int{value > threshold} + 3 * int{is_nan(value)};
    previous = place;
    place = (branch.passing >> bit & 1) != 0 ? branch.if_passed : branch.if_failed;
  }
  return -1 - place;
}

template <typename T>
bool add_votes(const Forest<T>& forest, int64_t leaf, T* scores) {
  if (leaf < 0 || !is_index(leaf + 1, forest.leaves.size())) return false;
  const int32_t* votes = forest.leaves.data() + leaf;
  for (int64_t vote = votes[0]; vote < votes[1]; ++vote) {
    if (!is_index(vote, forest.vote_targets.size())) return false;
    const int32_t target = forest.vote_targets[static_cast<size_t>(vote)];
    if (!is_index(target, static_cast<size_t>(forest.targets))) return false;
    T& score = scores[target];
    const T weight = forest.vote_weights[vote];
    score = forest.aggregate == Aggregate::kSum   ? score + weight
            : forest.aggregate == Aggregate::kMax ? maximum(score, weight)
                                                  : minimum(score, weight);
  }
  return true;
}

}  // namespace

template <typename T>
bool score_rows(const Machine& machine, const Forest<T>& forest, int64_t rows, const T* x, T* scores) {
  const T none = forest.aggregate == Aggregate::kSum   ? 0
                 : forest.aggregate == Aggregate::kMax ? lowest<T>()
                                                       : highest<T>();
  std::fill_n(scores, rows * forest.targets, none);
  std::atomic<bool> is_sound = true;
  machine.for_tasks(divide_up(rows, kRowsAtOnce), [&](int, int64_t task) {
    constexpr size_t kTreesBetweenStops = 64;
    const int64_t end = std::min(rows, (task + 1) * kRowsAtOnce);
    for (size_t tree = 0; tree < forest.roots.size(); ++tree) {
      if ((tree + 1) % kTreesBetweenStops == 0 && machine.is_stopped()) return;
      for (int64_t row = task * kRowsAtOnce; row < end; ++row) {
        const int64_t leaf = find_leaf(forest, forest.roots[tree], x + row * forest.features);
        if (!add_votes(forest, leaf, scores + row * forest.targets)) is_sound = false;
      }
    }
  });
  return is_sound;
}

template bool score_rows(const Machine&, const Forest<float>&, int64_t, const float*, float*);
template bool score_rows(const Machine&, const Forest<double>&, int64_t, const double*, double*);

}  // namespace pith::kernels
