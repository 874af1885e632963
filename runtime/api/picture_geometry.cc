#include "runtime/api/picture_geometry.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pith::runtime {
namespace {

constexpr double kNearlyWhole = 1e-3;  // Pixels. A size that is this close to a whole number is meant as one.

bool has_margins(pith_fit fit) { return fit == PITH_FIT_LETTERBOX || fit == PITH_FIT_TOP_LEFT; }

int64_t whole_pixels(double length) { return static_cast<int64_t>(std::clamp(length + kNearlyWhole, 1.0, 0x1p40)); }

// Halves go to the even multiple, as in PaddleOCR.
int64_t to_multiple(int64_t size, int64_t multiple, bool goes_up) {
  if (multiple <= 1) return size;
  const int64_t below = size / multiple;
  const int64_t twice_rest = 2 * (size % multiple);
  const bool rises = goes_up ? twice_rest > 0 : twice_rest + below % 2 > multiple;
  return std::max<int64_t>(below + (rises ? 1 : 0), 1) * multiple;
}

}  // namespace

// The unit square's map is Heckbert's, from "Fundamentals of Texture Mapping and Image Warping".
std::optional<Crop> straightened(const pith_point* corners) {
  constexpr float kFarthest = 1e9F;
  double x[4];
  double y[4];
  for (int i = 0; i < 4; ++i) {
    if (!(std::abs(corners[i].x) < kFarthest && std::abs(corners[i].y) < kFarthest)) return {};
    x[i] = corners[i].x;
    y[i] = corners[i].y;
  }
  const auto turn_at = [&](int i) {
    const int before = (i + 3) % 4;
    const int after = (i + 1) % 4;
    return (x[i] - x[before]) * (y[after] - y[i]) - (y[i] - y[before]) * (x[after] - x[i]);
  };
  for (int i = 1; i < 4; ++i) {
    if (!(turn_at(i) * turn_at(0) > 0)) return {};
  }
  const auto side = [&](int a, int b) {
    return std::sqrt((x[a] - x[b]) * (x[a] - x[b]) + (y[a] - y[b]) * (y[a] - y[b]));
  };
  const Extent extent = {whole_pixels(std::max(side(0, 1), side(3, 2))),
                         whole_pixels(std::max(side(0, 3), side(1, 2)))};
  const double skew_x = x[0] - x[1] + x[2] - x[3];
  const double skew_y = y[0] - y[1] + y[2] - y[3];
  const double determinant = (x[1] - x[2]) * (y[3] - y[2]) - (x[3] - x[2]) * (y[1] - y[2]);
  const double g = (skew_x * (y[3] - y[2]) - (x[3] - x[2]) * skew_y) / determinant;
  const double h = ((x[1] - x[2]) * skew_y - skew_x * (y[1] - y[2])) / determinant;
  const auto width = static_cast<double>(extent.width);
  const auto height = static_cast<double>(extent.height);
  return {{extent,
           {(x[1] - x[0] + g * x[1]) / width, (x[3] - x[0] + h * x[3]) / height, x[0], (y[1] - y[0] + g * y[1]) / width,
            (y[3] - y[0] + h * y[3]) / height, y[0], g / width, h / height, 1}}};
}

Sizing size_input(const pith_picture_sizes& sizes, pith_fit fit, Extent picture, Extent fixed) {
  const auto width = static_cast<double>(picture.width);
  const auto height = static_cast<double>(picture.height);
  if (fixed.width == 0) fixed.width = sizes.width;
  if (fixed.height == 0) fixed.height = sizes.height;
  if (fixed.width > 0 && fixed.height > 0) return {fixed, {}};
  double scale = 1;
  if (sizes.width > 0) scale = static_cast<double>(fixed.width) / width;
  if (sizes.height > 0) scale = static_cast<double>(fixed.height) / height;
  scale = std::max(scale, sizes.shortest_side / std::min(width, height));
  if (sizes.longest_side > 0) scale = std::min(scale, sizes.longest_side / std::max(width, height));

  const auto input_side = [&](int64_t given, double length, int64_t least) {
    return given > 0 ? given
                     : to_multiple(std::max(whole_pixels(length * scale), least), sizes.multiple, has_margins(fit));
  };
  const Extent input = {input_side(fixed.width, width, sizes.least_width), input_side(fixed.height, height, 1)};
  const Extent shown = {whole_pixels(width * scale + 1 - 2 * kNearlyWhole),
                        whole_pixels(height * scale + 1 - 2 * kNearlyWhole)};
  const bool is_scale_decided = sizes.width > 0 || sizes.height > 0 || (fixed.width == 0 && fixed.height == 0);
  if (!is_scale_decided || shown.width > input.width + 1 || shown.height > input.height + 1) return {input, {}};
  return {input, {std::min(shown.width, input.width), std::min(shown.height, input.height)}};
}

void fit_picture(const pith_picture_options& options, Extent picture, Extent shown, kernels::PictureTarget& target) {
  const double x_step = static_cast<double>(picture.width) / static_cast<double>(target.x.size);
  const double y_step = static_cast<double>(picture.height) / static_cast<double>(target.y.size);
  const bool is_shown_whole = shown.width > 0 && shown.width <= target.x.size && shown.height <= target.y.size;
  const auto fit_axis = [&](kernels::PictureAxis& axis, int64_t pixels, int64_t count) {
    const auto length = static_cast<double>(pixels);
    if (options.fit == PITH_FIT_CROP) {
      axis.step = std::min(x_step, y_step) * options.crop_fraction;
      axis.origin = (length - axis.step * static_cast<double>(axis.size)) / 2;
      return;
    }
    if (!is_shown_whole) count = std::clamp<int64_t>(std::llround(length / std::max(x_step, y_step)), 1, axis.size);
    if (options.fit == PITH_FIT_STRETCH) count = axis.size;
    axis.begin = options.fit == PITH_FIT_TOP_LEFT ? 0 : (axis.size - count) / 2;
    axis.end = axis.begin + count;
    axis.step = length / static_cast<double>(count);
    axis.origin = -static_cast<double>(axis.begin) * axis.step;
  };
  fit_axis(target.x, picture.width, shown.width);
  fit_axis(target.y, picture.height, shown.height);
}

Homography mapping_of(const kernels::PictureTarget& target, const std::optional<Crop>& crop) {
  Homography m = crop ? crop->to_picture : Homography{1, 0, 0, 0, 1, 0, 0, 0, 1};
  for (size_t row = 0; row < m.size(); row += 3) {
    m[row + 2] += m[row] * target.x.origin + m[row + 1] * target.y.origin;
    m[row] *= target.x.step;
    m[row + 1] *= target.y.step;
  }
  return m;
}

}  // namespace pith::runtime

pith_point pith_map_point(const pith_mapping* mapping, pith_point in_input) {
  if (mapping == nullptr) return in_input;
  const auto row = [&](const float* m) { return double{m[0]} * in_input.x + double{m[1]} * in_input.y + m[2]; };
  const float* m = mapping->matrix;
  return {static_cast<float>(row(m) / row(m + 6)), static_cast<float>(row(m + 3) / row(m + 6))};
}

void pith_rotated_corners(pith_point centre, float width, float height, float degrees, pith_point* corners) {
  const double angle = degrees * std::numbers::pi / 180;
  for (int i = 0; corners != nullptr && i < 4; ++i) {
    const double x = (i == 1 || i == 2 ? 0.5 : -0.5) * width;
    const double y = (i >= 2 ? 0.5 : -0.5) * height;
    corners[i] = {static_cast<float>(centre.x + x * std::cos(angle) - y * std::sin(angle)),
                  static_cast<float>(centre.y + x * std::sin(angle) + y * std::cos(angle))};
  }
}
