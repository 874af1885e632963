// Ensembles of decision trees, laid out as the schema's Trees op says.
#pragma once

#include <span>

#include "kernels/base/threads.h"

namespace pith::kernels {

struct Branch {
  // The outcomes of comparing a feature with a threshold.
  enum Outcome : uint8_t { kBelow = 1, kEqual = 2, kAbove = 4, kMissing = 8 };

  int32_t passing;  // A set of those.
  int32_t feature;
  int32_t if_passed;
  int32_t if_failed;
};

enum class Aggregate : uint8_t { kSum, kMax, kMin };

// None of the integers is trusted.
template <typename T>
struct Forest {
  std::span<const int32_t> roots;
  std::span<const Branch> branches;
  const T* thresholds;
  std::span<const int32_t> leaves;
  std::span<const int32_t> vote_targets;
  const T* vote_weights;
  int64_t features;
  int64_t targets;
  Aggregate aggregate;
};

// For float and double. Returns false if a row met a place, feature or target that is out of range.
template <typename T>
[[nodiscard]] bool score_rows(const Machine& machine, const Forest<T>& forest, int64_t rows, const T* x, T* scores);

}  // namespace pith::kernels
