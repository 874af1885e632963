// Measures a quantized model's error, and finds the fewest layers that must stay float for it to be small enough.
#pragma once

#include "converter/calibrate/runner.h"

namespace pith::converter {

// For each output, over the samples: the root mean square of the difference from float, as a share of that of float.
class OutputErrors {
 public:
  void add(const Runner& tried, const Runner& exact);

  [[nodiscard]] size_t outputs() const { return differences_.size(); }
  // Infinite if shapes, or the places of NaN and infinity, differ.
  [[nodiscard]] double squared(size_t output) const;
  [[nodiscard]] double worst() const;

 private:
  std::vector<double> differences_;  // Both are sums of squares.
  std::vector<double> sizes_;
};

struct Held {
  std::vector<size_t> layers;  // The most harmful first.
  double error = 0;
};

// `alone` has each layer's errors when no other is quantized, and `error` is that of them all together, which is too
// much. measure() gives the error with some layers in float. The result misses the limit only if all float does.
Held hold_worst_layers(const std::vector<OutputErrors>& alone, double error, double limit,
                       const std::function<double(const std::vector<size_t>&)>& measure);

}  // namespace pith::converter
