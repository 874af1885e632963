// The output is drawn in strips of columns, narrow enough for their taps and one row of pixels to fit on the stack. For
// each output row of a strip, the picture's rows are summed first, which is the bulk of the work when shrinking and is
// plain vector arithmetic on bytes. Then the columns are summed, and the colours mixed.
//
// A warped picture has no rows and columns to share, so each output sums its own pixels.
#include "kernels/tensor/picture.h"

#include <algorithm>
#include <cmath>

#include "kernels/tensor/half.h"
#include "kernels/tensor/picture_filter.h"

namespace pith::kernels {
namespace {

constexpr int64_t kStripOutputs = 256;
constexpr int64_t kStripPixels = 768;
constexpr int64_t kStripTaps = 2 * kStripPixels;
// Pixels read or written, which take some milliseconds. A small picture leaves a cancel to the run that follows.
constexpr int64_t kWorkBetweenLooks = 4 << 20;

// The pixels that one output element covers along an axis.
struct Footprint {
  Footprint(double position, double step, int64_t pixels) {
    const double radius = std::clamp(step, 1.0, 0x1p40);
    const double middle = std::clamp(position - 0.5, 0.0 - radius / 2, static_cast<double>(pixels - 1) + radius / 2);
    begin = std::max<int64_t>(0, static_cast<int64_t>(middle - radius + 1));
    end = std::min(pixels, static_cast<int64_t>(middle + radius) + 1);
    centre = static_cast<float>(middle - static_cast<double>(begin));
    slope = static_cast<float>(1 / radius);
  }
  Footprint(const PictureAxis& axis, int64_t index, int64_t pixels)
      : Footprint(axis.origin + (static_cast<double>(index) + 0.5) * axis.step, axis.step, pixels) {}

  [[nodiscard]] float weight(int64_t pixel) const {
    return std::max(0.0F, 1 - std::fabs(static_cast<float>(pixel - begin) - centre) * slope);
  }
  [[nodiscard]] float total() const {
    float sum = 0;
    for (int64_t pixel = begin; pixel < end; ++pixel) sum += weight(pixel);
    return sum;
  }

  int64_t begin;
  int64_t end;
  float centre;
  float slope;
};

class Painter {
 public:
  Painter(const Machine& machine, const Pixels& pixels, const PictureTarget& target, void* output)
      : machine_(machine), pixels_(pixels), target_(target), output_(output) {}

  bool paint() {
    paint_margins();
    const bool has_strips = target_.warp == nullptr && 2 * target_.x.step + 4 < kStripPixels;
    for (int64_t x = target_.x.begin; x < target_.x.end; x += count_) {
      count_ = std::min(kStripOutputs, target_.x.end - x);
      if (has_strips) plan_strip(x);
      for (int64_t y = target_.y.begin; y < target_.y.end; ++y) {
        if (has_strips) filter_strip(y);
        for (int64_t i = 0; !has_strips && i < count_ && !is_stopped(); ++i) filter_alone(x + i, y, colours_ + 4 * i);
        if (is_stopped()) return false;
        if (pixels_.packing != PixelPacking::kWhole)
          mix_colours(machine_.cpu, pixels_.to_rgb, 0, 255, count_, colours_);
        const bool is_byte = target_.element == Element::kUint8;
        mix_colours(machine_.cpu, target_.mix, is_byte ? 0 : -HUGE_VALF, is_byte ? 255 : HUGE_VALF, count_, colours_);
        put(x, y, count_, colours_, 4);
      }
    }
    return true;
  }

 private:
  bool is_stopped() {
    if (work_ < kWorkBetweenLooks) return false;
    if (machine_.is_stopped()) return true;
    work_ = 0;
    return false;
  }

  void put(int64_t x, int64_t y, int64_t count, const float* values, int64_t value_stride) {
    const int64_t stride = target_.x.stride;
    for (int c = 0; c < target_.channel_count; ++c) {
      const int64_t at = y * target_.y.stride + x * stride + c * target_.channel_stride;
      const auto put_as = [&]<typename T>(T* output, const auto& convert) {
        for (int64_t i = 0; i < count; ++i)
          output[at + i * stride] = static_cast<T>(convert(values[i * value_stride + c]));
      };
      if (target_.element == Element::kFloat16) {
        put_as(static_cast<uint16_t*>(output_), to_float16);
      } else if (target_.element == Element::kUint8) {
        put_as(static_cast<uint8_t*>(output_), [](float value) { return (value + 0x1p23F) - 0x1p23F; });  // Rounds.
      } else {
        put_as(static_cast<float*>(output_), [](float value) { return value; });
      }
    }
    work_ += count;
  }

  void paint_margins() {
    for (int64_t y = 0; y < target_.y.size; ++y) {
      const int64_t right = y >= target_.y.begin && y < target_.y.end ? target_.x.end : target_.x.begin;
      put(0, y, target_.x.begin, target_.margins, 0);
      put(right, y, target_.x.size - right, target_.margins, 0);
    }
  }

  // Shortens the strip until it fits.
  void plan_strip(int64_t x) {
    first_ = Footprint(target_.x, x, pixels_.width).begin / 2 * 2;  // Two pixels may share their U and V.
    int64_t used = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const Footprint columns(target_.x, x + i, pixels_.width);
      if (columns.end - first_ > kStripPixels || used + columns.end - columns.begin > kStripTaps) {
        count_ = i;
        return;
      }
      taps_[i] = {static_cast<int16_t>((columns.begin - first_) * pixels_.pixel_bytes),
                  static_cast<int16_t>(columns.end - columns.begin)};
      const float total = columns.total();
      for (int64_t column = columns.begin; column < columns.end; ++column)
        weights_[used++] = columns.weight(column) / total;
      span_ = columns.end - first_;
    }
  }

  // A plane that has half as many rows has a `shift` of 1.
  void sum_plane(const Footprint& rows, const uint8_t* plane, int shift, int64_t bytes, float* sums) const {
    const float total = rows.total();
    for (int64_t y = rows.begin; y < rows.end; y += kRowsAtOnce) {
      WeightedRows group;
      for (int r = 0; r < kRowsAtOnce; ++r) {
        group.rows[r] = plane + (std::min(y + r, rows.end - 1) >> shift) * pixels_.row_bytes;
        group.weights[r] = y + r < rows.end ? rows.weight(y + r) / total : 0;
      }
      sum_rows(machine_.cpu, group, bytes, y > rows.begin, sums);
    }
  }

  // Sums a camera frame's bytes at the far end of the row, and spreads them over its start as Y, U and V.
  void sum_camera_rows(const Footprint& rows) {
    const int64_t even = round_up(span_, 2);
    const bool is_nv12 = pixels_.packing == PixelPacking::kNv12;
    float* luma = row_ + 2 * kStripPixels;
    float* chroma = is_nv12 ? luma + kStripPixels : luma + 1;
    if (is_nv12) {
      sum_plane(rows, pixels_.top_row + first_, 0, span_, luma);
      sum_plane(rows, pixels_.chroma + first_, 1, even, chroma);
    } else {
      sum_plane(rows, pixels_.top_row + 2 * first_, 0, 2 * even, luma);
    }
    const int64_t step = is_nv12 ? 1 : 2;
    for (int64_t x = 0; x < even; x += 2) {
      const float u = chroma[x * step];
      const float v = chroma[(x + 1) * step];
      const float pair[] = {luma[x * step], u, v, luma[(x + 1) * step], u, v};
      std::ranges::copy(pair, row_ + 3 * x);
    }
  }

  void filter_strip(int64_t y) {
    const Footprint rows(target_.y, y, pixels_.height);
    if (pixels_.packing == PixelPacking::kWhole) {
      sum_plane(rows, pixels_.top_row + first_ * pixels_.pixel_bytes, 0, span_ * pixels_.pixel_bytes, row_);
    } else {
      sum_camera_rows(rows);
    }
    sum_columns(machine_.cpu, row_, pixels_.pixel_bytes, taps_, weights_, count_, colours_);
    work_ += (rows.end - rows.begin) * span_;
  }

  void add_pixel(int64_t x, int64_t y, float weight, float (&sums)[4]) const {
    const uint8_t* row = pixels_.top_row + y * pixels_.row_bytes;
    const auto add = [&](int i, uint8_t byte) { sums[i] += weight * static_cast<float>(byte); };
    if (pixels_.packing == PixelPacking::kWhole) {
      const uint8_t* pixel = row + x * pixels_.pixel_bytes;
      for (int i = 0; i < 3; ++i) add(i, pixel[pixels_.pixel_bytes > 1 ? i : 0]);
      return;
    }
    const bool is_nv12 = pixels_.packing == PixelPacking::kNv12;
    const uint8_t* chroma = is_nv12 ? pixels_.chroma + y / 2 * pixels_.row_bytes + x / 2 * 2 : row + x / 2 * 4 + 1;
    add(0, row[is_nv12 ? x : 2 * x]);
    add(1, chroma[0]);
    add(2, chroma[is_nv12 ? 1 : 2]);
  }

  void filter_alone(int64_t x, int64_t y, float* colour) {
    const double straight[] = {target_.x.step, 0, target_.x.origin, 0, target_.y.step, target_.y.origin, 0, 0, 1};
    const double* m = target_.warp != nullptr ? target_.warp : straight;
    const auto row_times_place = [&](int row) {
      return m[3 * row] * (static_cast<double>(x) + 0.5) + m[3 * row + 1] * (static_cast<double>(y) + 0.5) +
             m[3 * row + 2];
    };
    const double nearness = 1 / std::max(1e-9, row_times_place(2));
    const auto footprint = [&](int row, int64_t pixels) {
      const double position = row_times_place(row) * nearness;
      const double along_x = m[3 * row] - position * m[6];
      const double along_y = m[3 * row + 1] - position * m[7];
      return Footprint(position, std::sqrt(along_x * along_x + along_y * along_y) * nearness, pixels);
    };
    const Footprint columns = footprint(0, pixels_.width);
    const Footprint rows = footprint(1, pixels_.height);
    double totals[4] = {};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float sums[4] = {};
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        add_pixel(column, row, columns.weight(column), sums);
        sums[3] += columns.weight(column);
      }
      for (int i = 0; i < 4; ++i) totals[i] += rows.weight(row) * sums[i];
    }
    for (int i = 0; i < 4; ++i) colour[i] = static_cast<float>(totals[i] / totals[3]);
    work_ += (rows.end - rows.begin) * (columns.end - columns.begin);
  }

  const Machine& machine_;
  const Pixels& pixels_;
  const PictureTarget& target_;
  void* output_;
  int64_t work_ = 0;
  int64_t count_ = 0;  // The strip's outputs.
  int64_t first_ = 0;  // Its pixels.
  int64_t span_ = 0;
  RowTaps taps_[kStripOutputs] = {};
  float weights_[kStripTaps] = {};
  float row_[4 * kStripPixels + kPixelSlack] = {};
  float colours_[4 * kStripOutputs] = {};
};

}  // namespace

bool draw_picture(const Machine& machine, const Pixels& pixels, const PictureTarget& target, void* output) {
  return Painter(machine, pixels, target, output).paint();
}

}  // namespace pith::kernels
