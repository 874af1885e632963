#include "kernels/tensor/picture.h"

#include <algorithm>
#include <cmath>

#include "kernels/tensor/half.h"

namespace pith::kernels {
namespace {

// The pixels that one output element covers along an axis.
struct Footprint {
  Footprint(const PictureAxis& axis, int64_t index, int64_t pixels) {
    const double radius = std::max(axis.step, 1.0);
    const double middle = std::clamp(axis.origin + (static_cast<double>(index) + 0.5) * axis.step - 0.5,
                                     0.0 - radius / 2, static_cast<double>(pixels - 1) + radius / 2);
    begin = std::max<int64_t>(0, static_cast<int64_t>(middle - radius + 1));
    end = std::min(pixels, static_cast<int64_t>(middle + radius) + 1);
    centre = static_cast<float>(middle - static_cast<double>(begin));
    slope = static_cast<float>(1 / radius);
  }

  [[nodiscard]] float weight(int64_t pixel) const {
    return std::max(0.0F, 1 - std::fabs(static_cast<float>(pixel - begin) - centre) * slope);
  }

  int64_t begin;
  int64_t end;
  float centre;
  float slope;
};

// One output row's worth of vertically filtered pixels, made a stretch at a time.
class FilteredRow {
 public:
  FilteredRow(const Pixels& pixels, const Footprint& rows) : pixels_(pixels), rows_(rows) {
    for (int64_t y = rows.begin; y < rows.end; ++y) total_ += rows.weight(y);
  }

  // Four floats, of which the first pixel_bytes are the pixel's. `oldest` is the lowest column still to be asked for.
  const float* at(int64_t x, int64_t oldest) {
    if (x < begin_ || x >= end_) filter_from(x - oldest < kStretch / 2 ? oldest : x);
    return values_ + (x - begin_) * pixels_.pixel_bytes;
  }

 private:
  static constexpr int64_t kStretch = 512;

  void filter_from(int64_t x) {
    begin_ = x;
    end_ = std::min(pixels_.width, x + kStretch);
    const int64_t count = (end_ - begin_) * pixels_.pixel_bytes;
    std::fill_n(values_, count + 3, 0.0F);
    for (int64_t y = rows_.begin; y < rows_.end; ++y) {
      const float weight = rows_.weight(y) / total_;
      if (weight == 0) continue;
      const uint8_t* bytes = pixels_.top_row + y * pixels_.row_bytes + begin_ * pixels_.pixel_bytes;
      for (int64_t i = 0; i < count; ++i) values_[i] += weight * static_cast<float>(bytes[i]);
    }
  }

  const Pixels& pixels_;
  Footprint rows_;
  float total_ = 0;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  float values_[4 * kStretch + 3];
};

void put(const PictureTarget& target, void* output, int64_t y, int64_t x, int channel, float value) {
  const int64_t at = y * target.y.stride + x * target.x.stride + channel * target.channel_stride;
  if (target.element == Element::kFloat16) {
    static_cast<uint16_t*>(output)[at] = to_float16(value);
  } else if (target.element == Element::kUint8) {
    static_cast<uint8_t*>(output)[at] = static_cast<uint8_t>(std::lrint(std::clamp(value, 0.0F, 255.0F)));
  } else {
    static_cast<float*>(output)[at] = value;
  }
}

void draw_row(const Pixels& pixels, const PictureTarget& target, int64_t y, void* output) {
  FilteredRow row(pixels, Footprint(target.y, y, pixels.height));
  for (int64_t x = target.x.begin; x < target.x.end; ++x) {
    const Footprint columns(target.x, x, pixels.width);
    float sums[4] = {};
    float total = 0;
    for (int64_t column = columns.begin; column < columns.end; ++column) {
      const float weight = columns.weight(column);
      const float* pixel = row.at(column, columns.begin);
      for (int i = 0; i < 4; ++i) sums[i] += weight * pixel[i];
      total += weight;
    }
    for (int c = 0; c < target.channel_count; ++c) {
      const PictureChannel& channel = target.channels[c];
      float value = 0;
      for (int i = 0; i < 4; ++i) value += channel.weights[i] * sums[i];
      put(target, output, y, x, c, value / total + channel.bias);
    }
  }
}

}  // namespace

void draw_picture(const Pixels& pixels, const PictureTarget& target, void* output) {
  for (int64_t y = 0; y < target.y.size; ++y) {
    const bool shows_picture = y >= target.y.begin && y < target.y.end;
    if (shows_picture) draw_row(pixels, target, y, output);
    for (int64_t x = 0; x < target.x.size; ++x) {
      if (shows_picture && x >= target.x.begin && x < target.x.end) continue;
      for (int c = 0; c < target.channel_count; ++c) put(target, output, y, x, c, target.channels[c].margin);
    }
  }
}

}  // namespace pith::kernels
