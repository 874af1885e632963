#include "converter/calibrate/statistics.h"

#include <numeric>

#include "converter/passes/match.h"

namespace pith::converter {
namespace {

constexpr float kSteps = 255;
constexpr int kBins = 2048;  // Enough to place a range that is a tenth of the whole to within a step or two.
constexpr int kBinsBetweenTries = 8;

// Rounding errors cancel in the next layer's sums. Clipping errors have one sign, and fall on the strongest features.
// On UltraFace and ResNet-18, counting them four times did as well as once or better on unseen pictures.
constexpr double kClippingWeight = 4;

// The function at each edge of a bin, or the edges themselves.
std::vector<float> values_at_edges(Interval whole, const format::UnaryT* function) {
  std::vector<float> edges(kBins + 1);
  for (int i = 0; i <= kBins; ++i) edges[i] = std::lerp(whole.low, whole.high, static_cast<float>(i) / kBins);
  if (function == nullptr) return edges;
  Graph scratch;
  Builder b(scratch);
  const std::span<const float> results = b.add(*function, {float_vector(b, edges)})->constant->as<float>();
  if (!std::ranges::all_of(results, [](float result) { return std::isfinite(result); })) return edges;
  return {results.begin(), results.end()};
}

// The squared error of keeping the bins from `first` to before `end`.
double error_of_range(std::span<const uint64_t> counts, std::span<const float> values, int first, int end) {
  double clipping = 0;
  double slopes = 0;  // Squared, for each bin's width.
  for (int bin = 0; bin < kBins; ++bin) {
    if (counts[bin] == 0) continue;
    const bool is_kept = bin >= first && bin < end;
    const double change = is_kept ? double{values[bin + 1]} - values[bin]
                                  : (double{values[bin]} + values[bin + 1]) / 2 - values[bin < first ? first : end];
    (is_kept ? slopes : clipping) += static_cast<double>(counts[bin]) * change * change;
  }
  const double step = (end - first) / double{kSteps};
  return kClippingWeight * clipping + slopes * step * step / 12;
}

}  // namespace

Quantizer::Quantizer(Interval range) {
  constexpr float kLeastScale = 1e-20F;
  constexpr float kMostScale = 1e20F;
  scale = range.high > range.low ? std::clamp(range.high / kSteps - range.low / kSteps, kLeastScale, kMostScale) : 1;
  zero_point = static_cast<int32_t>(std::lround(std::min(-range.low / scale, kSteps)));
}

bool ChannelRanges::add(std::span<const float> elements) {
  float* lows = lows_.data();
  float* highs = highs_.data();
  const size_t count = channels();
  int is_finite = 1;
  for (size_t row = 0; row < elements.size(); row += count) {
    for (size_t i = 0; i < count; ++i) {
      const float element = elements[row + i];
      lows[i] = std::min(lows[i], element);
      highs[i] = std::max(highs[i], element);
      is_finite &= std::abs(element) < HUGE_VALF ? 1 : 0;
    }
  }
  return is_finite != 0;
}

void ChannelRanges::multiply(std::span<const float> factors) {
  for (size_t i = 0; i < channels(); ++i) {
    lows_[i] *= factors[i];
    highs_[i] *= factors[i];
  }
}

Interval ChannelRanges::whole() const { return {std::ranges::min(lows_), std::ranges::max(highs_)}; }

Histogram::Histogram(Interval whole) : whole_(whole), counts_(kBins) {}

void Histogram::add(std::span<const float> elements) {
  const float low = whole_.low;
  const float per_unit = kBins / (whole_.high - low);
  if (!std::isfinite(per_unit)) return;
  for (const float element : elements) {
    const float place = std::max(0.0F, (element - low) * per_unit);  // Also for NaN.
    counts_[static_cast<size_t>(std::min(place, kBins - 1.0F))] += element != 0 ? 1 : 0;
  }
}

Interval Histogram::best_range(const format::UnaryT* function) const {
  if (std::ranges::count(counts_, 0U) == kBins) return whole_;
  const std::vector<float> values = values_at_edges(whole_, function);
  const double zero = kBins * (-whole_.low / (double{whole_.high} - whole_.low));
  int first = 0;
  int end = kBins;
  double least = error_of_range(counts_, values, first, end);
  const auto consider = [&](int other_first, int other_end) {
    const double error = error_of_range(counts_, values, other_first, other_end);
    if (error < least) std::tie(least, first, end) = std::tuple(error, other_first, other_end);
  };
  // Each end hardly moves the best place for the other, so two rounds settle both.
  for (int round = 0; round < 2; ++round) {
    for (int place = kBins; place >= zero && place > first; place -= kBinsBetweenTries) consider(first, place);
    for (int place = 0; place <= zero && place < end; place += kBinsBetweenTries) consider(place, end);
  }
  const auto edge = [&](int bin) { return std::lerp(whole_.low, whole_.high, static_cast<float>(bin) / kBins); };
  return {std::min(edge(first), 0.0F), std::max(edge(end), 0.0F)};
}

void ChannelMeans::add(std::span<const float> elements, const Quantizer* quantizer) {
  const size_t count = sums_.size();
  double* sums = sums_.data();
  const auto add_all = [&](const auto& value_of) {
    for (size_t row = 0; row < elements.size(); row += count, ++rows_) {
      for (size_t i = 0; i < count; ++i) sums[i] += value_of(elements[row + i]);
    }
  };
  if (quantizer == nullptr) return add_all([](float element) { return element; });
  const float scale = quantizer->scale;
  const auto zero = static_cast<float>(quantizer->zero_point);
  add_all([scale, zero, per_unit = 1 / scale](float element) {
    const float level = std::min(std::max(0.0F, element * per_unit + zero), kSteps);
    return (static_cast<float>(static_cast<int32_t>(level + 0.5F)) - zero) * scale;  // NOLINT(bugprone-incorrect-*)
  });
}

}  // namespace pith::converter
