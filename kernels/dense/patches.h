// Finds the input values under a convolution's window, without copying them.
#pragma once

#include "kernels/layer/method.h"

namespace pith::kernels {

// The depth of an output pixel comes in segments() pieces of length() contiguous floats: one for each tap, or, where
// taps are short and adjacent, one for each row of taps.
class Patches {
 public:
  // A table covers up to `most_pixels` output pixels.
  Patches(const FilterShape& shape, const Window& window, int64_t most_pixels);

  [[nodiscard]] int64_t segments() const { return segments_; }
  [[nodiscard]] int64_t length() const { return length_; }
  [[nodiscard]] int64_t scratch_bytes() const;
  // What a table has for a segment of padding.
  [[nodiscard]] const float* zeros() const { return zeros_; }

  // Call once before locate(), with memory that no other thread uses.
  void attach(std::byte* scratch);

  // Returns table[segment][width] for `count` output pixels from `first`; the rest of each row repeats the last.
  // The table lasts until the next call. `input` is the same at every call.
  const float** locate(const float* input, int64_t first, int64_t count, int64_t width);

  // How many more tiles, up to `most`, are the last one moved along by shift(), but for its padding. They then count as
  // located.
  int64_t take_repeats(int64_t most);
  [[nodiscard]] int64_t shift() const { return last_count_ * window_.axes[2].stride * channels_; }

 private:
  void locate_run(const float* input, const Window::Line& line, int64_t x, int64_t count, int64_t width,
                  const float** table);
  const float* locate_row_of_taps(const float* row, int64_t start);

  const Window& window_;
  int64_t channels_;
  int64_t most_pixels_;
  bool whole_rows_;
  int64_t segments_;
  int64_t length_;
  const float** table_ = nullptr;
  float* zeros_ = nullptr;
  float* borders_ = nullptr;  // Copies of the rows of taps that hang over the left or right edge.
  float* next_border_ = nullptr;
  // While tiles follow each other along the inside of a line, the last table only has to be moved.
  int64_t next_pixel_ = -1;
  int64_t last_count_ = 0;
  int64_t last_width_ = 0;
  int64_t pixels_inside_ = 0;  // From next_pixel_ on.
};

}  // namespace pith::kernels
