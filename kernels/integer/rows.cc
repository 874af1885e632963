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
template <typename Level>
class RowWriter {
 public:
  HWY_INLINE RowWriter(uint8_t flip, uint8_t zero) : flip_(flip), zero_(zero) {}

  HWY_INLINE void start(std::byte* row) { next_ = reinterpret_cast<Level*>(row); }
  HWY_INLINE void copy(const uint8_t* from, int64_t count) {
    append(count, [&](int64_t i) HWY_ATTR { return hn::LoadU(kBytes, from + i); });
  }
  HWY_INLINE void pad(int64_t count) {
    append(count, [&](int64_t) HWY_ATTR { return hn::Set(kBytes, zero_); });
  }

 private:
  static constexpr hn::Repartition<Level, Tag> kTarget = {};
  static constexpr hn::Rebind<uint8_t, hn::Repartition<Level, Tag>> kBytes = {};

  template <typename Read>
  HWY_INLINE void append(int64_t count, const Read& read) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < count; i += static_cast<int64_t>(hn::MaxLanes(kTarget))) {
      const auto levels = hn::Xor(read(i), hn::Set(kBytes, flip_));
      if constexpr (sizeof(Level) == 1) {
        hn::StoreU(levels, kTarget, next_ + i);
      } else {
        hn::StoreU(hn::PromoteTo(kTarget, levels), kTarget, next_ + i);
      }
    }
    next_ += count;
  }

  uint8_t flip_;
  uint8_t zero_;
  Level* next_ = nullptr;
};

template <typename Level>
void gather(const IntegerConvolution& job, const uint8_t* input, RowForm form, int64_t pixel, int64_t count,
            std::byte* rows) {
  const Window window = job.layer.window;
  const auto& [deep, down, across] = window.axes;
  const int64_t channels = job.layer.shape.inputs();
  const int64_t length = job.layer.shape.group_inputs;
  const int64_t stride = row_stride(form, job.layer.shape.depth());
  RowWriter<Level> row(static_cast<uint8_t>(job.from.offset() ^ (form == RowForm::kSigned ? 128 : 0)),
                       static_cast<uint8_t>(job.from.zero));
  if (window.is_pointwise()) {
    for (int64_t i = 0; i < count; ++i) {
      row.start(rows + i * stride);
      row.copy(input + (pixel + i) * channels, length);
    }
    return;
  }
  const bool taps_touch = length == channels && across.dilation == 1;
  Window::Line line = window.line(pixel / across.output);
  for (int64_t i = 0, x = pixel % across.output; i < count; ++i, ++x) {
    if (x == across.output) {
      x = 0;
      line = window.line((pixel + i) / across.output);
    }
    const bool is_one_piece =
        taps_touch && across.contains(across.position(x)) && across.contains(across.position(x, across.kernel - 1));
    row.start(rows + i * stride);
    for (int64_t z = 0; z < deep.kernel; ++z) {
      for (int64_t y = 0; y < down.kernel; ++y) {
        if (!deep.contains(deep.position(line.z, z)) || !down.contains(down.position(line.y, y))) {
          row.pad(across.kernel * length);
          continue;
        }
        const int64_t first = window.input_row(line, z, y);
        if (is_one_piece) row.copy(input + (first + across.position(x)) * channels, across.kernel * length);
        for (int64_t tap = 0; !is_one_piece && tap < across.kernel; ++tap) {
          const int64_t at = across.position(x, tap);
          across.contains(at) ? row.copy(input + (first + at) * channels, length) : row.pad(length);
        }
      }
    }
  }
}

template <typename Level>
int64_t sum_of(const std::byte* row, int64_t depth) {
  const auto* levels = reinterpret_cast<const Level*>(row);
  return static_cast<int32_t>(std::accumulate(levels, levels + depth, uint32_t{0}));
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void gather_rows(const IntegerConvolution& job, const uint8_t* input, RowForm form, int64_t first_pixel, int64_t count,
                 std::byte* rows) {
  const Cpu& cpu = job.machine.cpu;
  (form == RowForm::kWide ? PITH_SIMD(cpu, gather<int16_t>) : PITH_SIMD(cpu, gather<uint8_t>))(
      job, input, form, first_pixel, count, rows);
}

int64_t sum_of_row(const Cpu& cpu, RowForm form, const std::byte* row, int64_t depth) {
  if (form == RowForm::kWide) return PITH_SIMD(cpu, sum_of<int16_t>)(row, depth);
  return (form == RowForm::kSigned ? PITH_SIMD(cpu, sum_of<int8_t>) : PITH_SIMD(cpu, sum_of<uint8_t>))(row, depth);
}

}  // namespace pith::kernels
#endif
