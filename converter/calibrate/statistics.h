// What is remembered of a tensor over the samples, and the quantizer that is chosen from it.
#pragma once

#include <span>
#include <vector>

#include "format/pith_generated.h"

namespace pith::converter {

// It always includes zero, which padding and pruning need to be exact.
struct Interval {
  float low = 0;
  float high = 0;
};

// To uint8, the type that x64's multiply-adds take.
struct Quantizer {
  explicit Quantizer(Interval range = {});

  float scale;
  int32_t zero_point;
};

// Channels are the last axis. With one, it serves any shape.
class ChannelRanges {
 public:
  explicit ChannelRanges(size_t channels = 1) : lows_(channels), highs_(channels) {}

  // Returns false if an element is NaN or infinite.
  [[nodiscard]] bool add(std::span<const float> elements);
  void multiply(std::span<const float> factors);

  [[nodiscard]] size_t channels() const { return lows_.size(); }
  [[nodiscard]] Interval of(size_t channel) const { return {lows_[channel], highs_[channel]}; }
  [[nodiscard]] Interval whole() const;

 private:
  std::vector<float> lows_;
  std::vector<float> highs_;
};

class Histogram {
 public:
  explicit Histogram(Interval whole);

  void add(std::span<const float> elements);

  // The range for which clipping and rounding together give the least squared error. If the tensor's only reader is a
  // function, that is the error after it: nothing is lost where an activation is flat.
  [[nodiscard]] Interval best_range(const format::UnaryT* function) const;

 private:
  Interval whole_;
  std::vector<uint64_t> counts_;  // Without the zeros, which are exact in any range.
};

// Each channel's mean after a quantizer, or as it is.
class ChannelMeans {
 public:
  explicit ChannelMeans(size_t channels = 1) : sums_(channels) {}

  void add(std::span<const float> elements, const Quantizer* quantizer);
  [[nodiscard]] double operator[](size_t channel) const { return rows_ > 0 ? sums_[channel] / rows_ : 0; }

 private:
  std::vector<double> sums_;
  double rows_ = 0;
};

}  // namespace pith::converter
