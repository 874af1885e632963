#include "kernels/integer/rows.h"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/rows.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Appends to a row. It writes whole vectors, so what follows is spoiled.
template <typename Quantized>
class RowWriter {
 public:
  HWY_INLINE RowWriter(uint8_t flip, uint8_t zero) : flip_(flip), zero_(zero) {}

  HWY_INLINE void start(std::byte* row) { next_ = reinterpret_cast<Quantized*>(row); }
  HWY_INLINE void copy(const uint8_t* from, int64_t count) {
    append(count, [&](int64_t i) HWY_ATTR { return hn::LoadU(kBytes, from + i); });
  }
  // The same place in several rows. A first layer's pieces are so short that a loop for each would be most of the work.
  HWY_INLINE void copy_to_rows(const uint8_t* from, int64_t step, int64_t count, std::byte* row, int64_t stride,
                               int64_t rows) {
    constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(kTarget));
    const auto copy_all = [&](int64_t each) HWY_ATTR {
      HWY_UNROLL(1)
      for (int64_t i = 0; i < rows; ++i) {
        start(row + i * stride);
        copy(from + i * step, each);
      }
    };
    count <= kWidth ? copy_all(kWidth) : copy_all(count);
  }
  HWY_INLINE void pad(int64_t count) {
    append(count, [&](int64_t) HWY_ATTR { return hn::Set(kBytes, zero_); });
  }

 private:
  static constexpr hn::Repartition<Quantized, Tag> kTarget = {};
  static constexpr hn::Rebind<uint8_t, hn::Repartition<Quantized, Tag>> kBytes = {};

  template <typename Read>
  HWY_INLINE void append(int64_t count, const Read& read) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::MaxLanes(kTarget))) {
      const auto quantized = hn::Xor(read(i), hn::Set(kBytes, flip_));
      if constexpr (sizeof(Quantized) == 1) {
        hn::StoreU(quantized, kTarget, next_ + i);
      } else {
        hn::StoreU(hn::PromoteTo(kTarget, quantized), kTarget, next_ + i);
      }
    }
    next_ += count;
  }

  uint8_t flip_;
  uint8_t zero_;
  Quantized* next_ = nullptr;
};

template <typename Quantized>
void gather(const LayerRun& job, const uint8_t* input, RowForm form, int64_t pixel, int64_t count, std::byte* rows) {
  const Window window = job.layer.window;
  const auto& [deep, down, across] = window.axes;
  const int64_t channels = job.layer.shape.inputs();
  const int64_t length = job.layer.shape.group_inputs;
  const int64_t stride = row_stride(form, job.layer.shape.depth());
  RowWriter<Quantized> row(static_cast<uint8_t>(job.from.offset() ^ (form == RowForm::kSigned ? 128 : 0)),
                           static_cast<uint8_t>(job.from.zero_point));
  if (window.is_pointwise()) {
    for (int64_t i = 0; i < count; ++i) {
      row.start(rows + i * stride);
      row.copy(input + (pixel + i) * channels, length);
    }
    return;
  }
  const bool taps_touch = length == channels && across.dilation == 1;
  const int64_t end_of_inside = divide_up(across.input - across.position(0, across.kernel - 1), across.stride);
  for (int64_t done = 0, run = 0; done < count; done += run) {
    const Window::Line line = window.line((pixel + done) / across.output);
    const int64_t first_x = (pixel + done) % across.output;
    run = std::min(count - done, across.output - first_x);
    for (int64_t taps_row = 0; taps_row < deep.kernel * down.kernel; ++taps_row) {
      const int64_t z = taps_row / down.kernel;
      const int64_t y = taps_row % down.kernel;
      const bool is_inside = deep.contains(deep.position(line.z, z)) && down.contains(down.position(line.y, y));
      const uint8_t* source = is_inside ? input + window.input_row(line, z, y) * channels : nullptr;
      std::byte* target = rows + done * stride + taps_row * across.kernel * length * int64_t{sizeof(Quantized)};
      for (int64_t i = 0; i < run; ++i) {
        const int64_t start = across.position(first_x + i);
        if (is_inside && taps_touch && start >= 0 && first_x + i < end_of_inside) {
          const int64_t inside = std::min(run - i, end_of_inside - first_x - i);
          row.copy_to_rows(source + start * channels, across.stride * channels, across.kernel * length,
                           target + i * stride, stride, inside);
          i += inside - 1;
          continue;
        }
        row.start(target + i * stride);
        for (int64_t tap = 0, at = start; tap < across.kernel; ++tap, at += across.dilation)
          is_inside&& across.contains(at) ? row.copy(source + at * channels, length) : row.pad(length);
      }
    }
  }
}

template <typename Quantized>
int64_t sum_of(const std::byte* row, int64_t depth) {
  const auto* quantized = reinterpret_cast<const Quantized*>(row);
  return static_cast<int32_t>(std::accumulate(quantized, quantized + depth, uint32_t{0}));
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void gather_rows(const LayerRun& job, const uint8_t* input, RowForm form, int64_t first_pixel, int64_t count,
                 std::byte* rows) {
  const Cpu& cpu = job.machine.cpu;
  (form == RowForm::kWide ? PITH_SIMD(cpu, gather<int16_t>) : PITH_SIMD(cpu, gather<uint8_t>))(
      job, input, form, first_pixel, count, rows);
}

int64_t sum_of_row(const Cpu& cpu, RowForm form, const std::byte* row, int64_t depth) {
  if (form == RowForm::kWide) return PITH_SIMD(cpu, sum_of<int16_t>)(row, depth);
  return (form == RowForm::kSigned ? PITH_SIMD(cpu, sum_of<int8_t>) : PITH_SIMD(cpu, sum_of<uint8_t>))(row, depth);
}

#if !PITH_X86
void flip_signs(int64_t count, const uint8_t* input, uint8_t* output) {
  const uint8x16_t top = vdupq_n_u8(0x80);
  auto left = static_cast<size_t>(count);
  constexpr size_t kVectors = 8;
  HWY_UNROLL(1)
  for (; left >= 16 * kVectors; left -= 16 * kVectors, input += 16 * kVectors, output += 16 * kVectors) {
    uint8x16_t values[kVectors];
    for (size_t i = 0; i < kVectors; ++i) values[i] = vld1q_u8(input + 16 * i);
    for (size_t i = 0; i < kVectors; ++i) vst1q_u8(output + 16 * i, veorq_u8(values[i], top));
  }
  HWY_UNROLL(1)
  for (; left >= 8; left -= 8, input += 8, output += 8) vst1_u8(output, veor_u8(vld1_u8(input), vget_low_u8(top)));
  for (size_t i = 0; i < left % 8; ++i) output[i] = input[i] ^ 0x80;
}
#endif

}  // namespace pith::kernels
#endif
