#include "kernels/dense/patches.h"

#include <span>
#include <utility>

namespace pith::kernels {

Patches::Patches(const FilterShape& shape, const Window& window, int64_t most_pixels)
    : window_(window),
      channels_(shape.inputs()),
      most_pixels_(most_pixels),
      whole_rows_(shape.groups == 1 && window.axes[2].dilation == 1 && shape.kernel[2] > 1 && channels_ < 64),
      segments_(whole_rows_ ? shape.taps() / shape.kernel[2] : shape.taps()),
      length_(shape.depth() / segments_) {}

int64_t Patches::scratch_bytes() const {
  return padded_bytes<float*>(segments_ * most_pixels_) + padded_bytes<float>(length_) +
         (whole_rows_ ? padded_bytes<float>(segments_ * most_pixels_ * length_) : 0);
}

void Patches::attach(std::byte* scratch) {
  table_ = take<const float*>(scratch, segments_ * most_pixels_);
  zeros_ = take<float>(scratch, length_);
  borders_ = reinterpret_cast<float*>(scratch);
  std::fill_n(zeros_, length_, 0.0F);
}

const float* Patches::locate_row_of_taps(const float* row, int64_t start) {
  const WindowAxis& axis = window_.axes[2];
  const int64_t begin = std::max<int64_t>(start, 0);
  const int64_t end = std::min(start + axis.kernel, axis.input);
  if (end - begin == axis.kernel) return row + start * channels_;
  if (end <= begin) return zeros_;
  float* copy = next_border_;
  next_border_ += length_;
  std::fill_n(copy, length_, 0.0F);
  std::copy(row + begin * channels_, row + end * channels_, copy + (begin - start) * channels_);
  return copy;
}

void Patches::locate_run(const float* input, const Window::Line& line, int64_t x, int64_t count, int64_t width,
                         const float** table) {
  const WindowAxis across = window_.axes[2];
  const int64_t taps_across = whole_rows_ ? 1 : across.kernel;
  const int64_t step = across.stride * channels_;
  const bool interior = across.position(x) >= 0 && across.position(x + count - 1, across.kernel - 1) < across.input;
  for (int64_t tap_z = 0; tap_z < window_.axes[0].kernel; ++tap_z) {
    for (int64_t tap_y = 0; tap_y < window_.axes[1].kernel; ++tap_y) {
      const bool inside = window_.axes[0].contains(window_.axes[0].position(line.z, tap_z)) &&
                          window_.axes[1].contains(window_.axes[1].position(line.y, tap_y));
      const float* row = inside ? input + window_.input_row(line, tap_z, tap_y) * channels_ : nullptr;
      for (int64_t tap_x = 0; tap_x < taps_across; ++tap_x, table += width) {
        if (!inside) {
          std::fill_n(table, count, zeros_);
        } else if (interior) {
          const float* start = row + across.position(x, tap_x) * channels_;
          for (int64_t i = 0; i < count; ++i) table[i] = start + i * step;
        } else {
          for (int64_t i = 0; i < count; ++i) {
            const int64_t at = across.position(x + i, tap_x);
            table[i] = whole_rows_ ? locate_row_of_taps(row, at) : across.contains(at) ? row + at * channels_ : zeros_;
          }
        }
      }
    }
  }
}

int64_t Patches::take_repeats(int64_t most) {
  const int64_t repeats = std::min(most, pixels_inside_ / last_count_);
  if (repeats <= 0) return 0;
  next_pixel_ = -1;
  return repeats;
}

const float** Patches::locate(const float* input, int64_t first, int64_t count, int64_t width) {
  const WindowAxis& across = window_.axes[2];
  const bool follows = first == std::exchange(next_pixel_, first + count);
  const bool is_alike = last_count_ == count && last_width_ == width;
  last_count_ = count;
  last_width_ = width;
  if (is_alike && follows && pixels_inside_ >= count) {
    pixels_inside_ -= count;
    const int64_t step = shift();
    const float* zeros = zeros_;
    for (const float*& entry : std::span(table_, static_cast<size_t>(segments_ * width)))
      entry += entry != zeros ? step : 0;
    return table_;
  }
  next_border_ = borders_;
  const int64_t line_length = across.output;
  const int64_t start = first % line_length;
  const int64_t end_of_inside =
      std::min(line_length, divide_up(across.input - across.position(0, across.kernel - 1), across.stride));
  pixels_inside_ = across.position(start) >= 0 ? end_of_inside - start - count : 0;
  for (int64_t done = 0; done < count;) {
    const int64_t x = (first + done) % line_length;
    const int64_t run = std::min(count - done, line_length - x);
    locate_run(input, window_.line((first + done) / line_length), x, run, width, table_ + done);
    done += run;
  }
  for (int64_t segment = 0; count < width && segment < segments_; ++segment) {
    const float** row = table_ + segment * width;
    std::fill(row + count, row + width, row[count - 1]);
  }
  return table_;
}

}  // namespace pith::kernels
