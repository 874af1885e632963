#include "converter/calibrate/search.h"

#include <numeric>

namespace pith::converter {
namespace {

// The layers, most harmful first, and the error that is expected with each number of them in float.
struct Ranking {
  std::vector<size_t> order;
  std::vector<double> expected;
};

// Roundings are independent, so their squared errors add up. Each step takes the layer that does the most harm to the
// output that is then the worst.
Ranking rank_layers(const std::vector<OutputErrors>& alone) {
  constexpr double kRuinous = 1e6;  // Stands for infinity, which could not be subtracted again.
  const auto harm = [&](size_t layer, size_t output) { return std::min(alone[layer].squared(output), kRuinous); };
  Ranking ranking = {std::vector<size_t>(alone.size()), {}};
  std::iota(ranking.order.begin(), ranking.order.end(), 0);
  std::vector<double> totals(alone[0].outputs());
  for (size_t output = 0; output < totals.size(); ++output) {
    for (const size_t layer : ranking.order) totals[output] += harm(layer, output);
  }
  for (auto next = ranking.order.begin(); next != ranking.order.end(); ++next) {
    const auto worst = static_cast<size_t>(std::ranges::max_element(totals) - totals.begin());
    ranking.expected.push_back(std::sqrt(std::max(totals[worst], 0.0)));
    std::iter_swap(next, std::ranges::max_element(next, ranking.order.end(), {},
                                                  [&](size_t layer) { return harm(layer, worst); }));
    for (size_t output = 0; output < totals.size(); ++output) totals[output] -= harm(*next, output);
  }
  ranking.expected.push_back(0);
  return ranking;
}

}  // namespace

void OutputErrors::add(const Runner& tried, const Runner& exact) {
  differences_.resize(exact.output_count());
  sizes_.resize(exact.output_count());
  for (size_t output = 0; output < outputs(); ++output) {
    const std::span<const float> actual = tried.floats(output);
    const std::span<const float> expected = exact.floats(output);
    if (actual.size() != expected.size()) differences_[output] = HUGE_VAL;
    for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
      const double wanted = expected[i];
      if (std::isfinite(wanted) && std::isfinite(actual[i])) {
        differences_[output] += (actual[i] - wanted) * (actual[i] - wanted);
        sizes_[output] += wanted * wanted;
      } else if (actual[i] != wanted && !(std::isnan(actual[i]) && std::isnan(wanted))) {
        differences_[output] = HUGE_VAL;
      }
    }
  }
}

double OutputErrors::squared(size_t output) const {
  if (differences_[output] == 0) return 0;
  return sizes_[output] > 0 ? differences_[output] / sizes_[output] : HUGE_VAL;
}

double OutputErrors::worst() const {
  double most = 0;
  for (size_t output = 0; output < outputs(); ++output) most = std::max(most, squared(output));
  return std::sqrt(most);
}

// A measurement runs all the samples, so each try is aimed by the ranking, scaled to agree with the last one. If that
// keeps missing, halving takes over.
Held hold_worst_layers(const std::vector<OutputErrors>& alone, double error, double limit,
                       const std::function<double(const std::vector<size_t>&)>& measure) {
  constexpr int kAimedTries = 3;
  const Ranking ranking = rank_layers(alone);
  Held best;
  size_t too_few = 0;
  size_t enough = alone.size() + 1;
  for (size_t count = 0, tries = 0; too_few + 1 < enough; ++tries) {
    const double factor = ranking.expected[count] > 0 ? error / ranking.expected[count] : 1;
    size_t aim = too_few + 1;
    while (aim < std::min(enough, alone.size()) && !(factor * ranking.expected[aim] <= limit)) ++aim;
    if (aim == enough) break;
    count = tries < kAimedTries && std::isfinite(factor) ? aim : (too_few + enough) / 2;
    Held held = {{ranking.order.begin(), ranking.order.begin() + static_cast<ptrdiff_t>(count)}};
    error = held.error = measure(held.layers);
    (error <= limit ? enough : too_few) = count;
    if (error <= limit || count == alone.size()) best = std::move(held);
  }
  return best;
}

}  // namespace pith::converter
