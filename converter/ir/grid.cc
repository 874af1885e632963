#include "converter/ir/grid.h"

#include <cmath>

namespace pith::converter {
namespace {

float largest_size(std::span<const float> row) {
  float largest = 0;
  for (const float value : row) largest = std::max(largest, std::abs(value));
  return largest;
}

struct Fit {
  float scale = 1;
  int zero = 0;
};

std::optional<Fit> fit_row(std::span<const float> row) {
  if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) return {};
  const double largest = largest_size(row);
  if (largest == 0) return Fit();
  for (int steps = 1; steps < 256 && largest > 1e-30; ++steps) {
    const double scale = largest / steps;
    const auto is_level = [&](float value) {
      return std::abs(value - std::floor(value / scale + 0.5) * scale) <= 5e-7 * largest;
    };
    if (!std::ranges::all_of(row, is_level)) continue;
    const auto low = static_cast<int>(std::lround(std::min(std::ranges::min(row), 0.0F) / scale));
    const auto high = static_cast<int>(std::lround(std::max(std::ranges::max(row), 0.0F) / scale));
    if (low >= -128 && high <= 127) return Fit{static_cast<float>(scale)};
    if (low >= -127 && high <= 128) return Fit{static_cast<float>(-scale)};
    return high - low < 256 ? std::optional(Fit{static_cast<float>(scale), -128 - low}) : std::nullopt;
  }
  return {};
}

template <typename FitRow>
std::optional<Grid> make_grid(const Array& weights, const FitRow& fit_of) {
  if (weights.type() != Element::kFloat32 || weights.shape().rank < 2 || weights.count() == 0) return {};
  const auto length = static_cast<size_t>(weights.shape().stride(0));
  std::optional<Grid> grid;
  for (size_t start = 0; start < weights.count(); start += length) {
    const std::span<const float> row = weights.as<float>().subspan(start, length);
    const std::optional<Fit> fit = fit_of(row);
    if (!fit) return {};
    if (!grid) grid = {Array(Element::kInt8, weights.shape())};
    grid->scales.push_back(fit->scale);
    grid->zeros.push_back(static_cast<int8_t>(fit->zero));
    std::ranges::transform(row, &grid->levels.as<int8_t>()[start], [&](float value) {
      return static_cast<int8_t>(std::floor(value / fit->scale + 0.5F) + static_cast<float>(fit->zero));
    });
  }
  return grid;
}

}  // namespace

std::optional<Grid> find_grid(const Array& weights) { return make_grid(weights, fit_row); }

Grid round_to_grid(const Array& weights) {
  return make_grid(
             weights,
             [](std::span<const float> row) { return std::optional(Fit{std::max(largest_size(row) / 127, 1e-37F)}); })
      .value();
}

}  // namespace pith::converter
