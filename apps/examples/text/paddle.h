// What the outputs of PaddleOCR's two models mean.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <pith/pith.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace paddle {

using Corners = std::array<pith_point, 4>;  // Clockwise from the top left.

// The rectangle around some pixels, along their main axis. The detector marks only the core of a line, so it is grown.
inline Corners rectangle_around(const std::vector<pith_point>& pixels) {
  constexpr double kUnclip = 1.6;  // The margin is this many times the area over the perimeter, as in PaddleOCR.
  const auto mean = [&](auto value) {
    double sum = 0;
    for (const pith_point& pixel : pixels) sum += value(pixel);
    return sum / static_cast<double>(pixels.size());
  };
  const double x = mean([](pith_point p) { return p.x; });
  const double y = mean([](pith_point p) { return p.y; });
  const double wide = mean([&](pith_point p) { return (p.x - x) * (p.x - x); });
  const double high = mean([&](pith_point p) { return (p.y - y) * (p.y - y); });
  // A single letter has no main axis.
  const double angle =
      wide < 2 * high ? 0 : std::atan2(2 * mean([&](pith_point p) { return (p.x - x) * (p.y - y); }), wide - high) / 2;
  const double cosine = std::cos(angle);
  const double sine = std::sin(angle);
  double length = 0;
  double height = 0;
  for (const pith_point& p : pixels) {
    length = std::max(length, 2 * std::abs((p.x - x) * cosine + (p.y - y) * sine) + 1);
    height = std::max(height, 2 * std::abs((p.y - y) * cosine - (p.x - x) * sine) + 1);
  }
  const double margins = kUnclip * length * height / (length + height);
  Corners corners;
  pith_rotated_corners({static_cast<float>(x), static_cast<float>(y)}, static_cast<float>(length + margins),
                       static_cast<float>(height + margins), static_cast<float>(angle * 180 / std::acos(-1.0)),
                       corners.data());
  return corners;
}

// From the detector's map [1,1,H,W] of how likely each pixel is to be text. They come from the top down.
inline std::vector<Corners> find_lines(const pith::Tensor& map) {
  constexpr float kLeastChance = 0.3F;
  constexpr size_t kFewestPixels = 12;
  if (map.data<float>() == nullptr || map.shape() != pith::Sizes{1, 1, map.size(2), map.size(3)})
    throw std::runtime_error("the detector does not give a map [1,1,H,W]");
  std::vector<float> chances(map.data<float>(), map.data<float>() + map.count());
  const int64_t width = map.size(3);
  std::vector<Corners> lines;
  std::vector<pith_point> pixels;
  const auto take = [&](int64_t x, int64_t y) {
    if (x < 0 || x >= width || y < 0 || y >= map.size(2) || !(chances[y * width + x] > kLeastChance)) return;
    chances[y * width + x] = 0;
    pixels.push_back({static_cast<float>(x) + 0.5F, static_cast<float>(y) + 0.5F});
  };
  for (int64_t start = 0; start < static_cast<int64_t>(chances.size()); ++start) {
    pixels.clear();
    take(start % width, start / width);
    for (size_t next = 0; next < pixels.size(); ++next) {  // NOLINT(modernize-loop-convert): the list grows.
      const auto x = static_cast<int64_t>(pixels[next].x);
      const auto y = static_cast<int64_t>(pixels[next].y);
      for (const int step : {-1, 1}) take(x + step, y), take(x, y + step);
    }
    if (pixels.size() >= kFewestPixels) lines.push_back(rectangle_around(pixels));
  }
  return lines;
}

// The reader's classes: a blank, the characters in its metadata, and a space.
inline std::vector<std::string> alphabet_of(const pith::Model& reader) {
  const char* characters = reader.metadata("character");
  if (characters == nullptr) throw std::runtime_error("the reader has no \"character\" in its metadata");
  std::vector<std::string> alphabet = {""};
  std::istringstream lines(characters);
  for (std::string line; std::getline(lines, line);) alphabet.push_back(line);
  alphabet.emplace_back(" ");
  return alphabet;
}

// From the reader's chances [1, steps, classes]: the best class at each step, without repeats.
inline std::string spell(const pith::Tensor& chances, const std::vector<std::string>& alphabet) {
  if (chances.data<float>() == nullptr || chances.shape() != pith::Sizes{1, chances.size(1), alphabet.size()})
    throw std::runtime_error("the reader's output does not fit its characters");
  std::string text;
  size_t last = 0;
  for (const float* step = chances.data<float>(); step != chances.data<float>() + chances.count();
       step += alphabet.size()) {
    const auto best = static_cast<size_t>(std::max_element(step, step + alphabet.size()) - step);
    if (best != last) text += alphabet[best];
    last = best;
  }
  return text;
}

}  // namespace paddle
