#include "kernels/tensor/picture_filter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/picture_filter.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr hn::Full128<float> kPixelTag;

void sum_byte_rows(const WeightedRows& given, int64_t count, bool adds, float* sums) {
  const WeightedRows rows = given;  // Stores cannot alias a copy.
  constexpr hn::Rebind<uint8_t, Tag> kBytes;
  constexpr hn::Rebind<int32_t, Tag> kIntegers;
  int64_t i = 0;
  HWY_UNROLL(1)
  for (; i + kLanes <= count; i += kLanes) {
    Vec sum = adds ? load(sums + i) : hn::Zero(kTag);
    for (int r = 0; r < kRowsAtOnce; ++r) {
      const Vec bytes = hn::ConvertTo(kTag, hn::PromoteTo(kIntegers, hn::LoadU(kBytes, rows.rows[r] + i)));
      sum = hn::MulAdd(bytes, splat(rows.weights[r]), sum);
    }
    store(sum, sums + i);
  }
  HWY_UNROLL(1)
  for (; i < count; ++i) {
    float sum = adds ? sums[i] : 0;
    for (int r = 0; r < kRowsAtOnce; ++r) sum += rows.weights[r] * static_cast<float>(rows.rows[r][i]);
    sums[i] = sum;
  }
}

void sum_pixel_columns(const float* row, int pixel_floats, const RowTaps* taps, const float* weights, int64_t count,
                       float* outputs) {
  for (int64_t x = 0; x < count; ++x) {
    const float* pixel = row + taps[x].first;
    auto sum = hn::Zero(kPixelTag);
    HWY_UNROLL(1)
    for (const float* end = weights + taps[x].count; weights != end; ++weights, pixel += pixel_floats)
      sum = hn::MulAdd(hn::LoadU(kPixelTag, pixel), hn::Set(kPixelTag, *weights), sum);
    hn::StoreU(sum, kPixelTag, outputs + 4 * x);
  }
}

void mix_pixel_colours(const ColourMatrix& given, float least, float most, int64_t count, float* pixels) {
  const ColourMatrix matrix = given;
  HWY_UNROLL(1)
  for (float* pixel = pixels; pixel != pixels + 4 * count; pixel += 4) {
    auto sum = hn::LoadU(kPixelTag, matrix.bias);
    for (int i = 0; i < 4; ++i)
      sum = hn::MulAdd(hn::LoadU(kPixelTag, matrix.rows[i]), hn::Set(kPixelTag, pixel[i]), sum);
    hn::StoreU(hn::Clamp(sum, hn::Set(kPixelTag, least), hn::Set(kPixelTag, most)), kPixelTag, pixel);
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void sum_rows(const Cpu& cpu, const WeightedRows& rows, int64_t count, bool adds, float* sums) {
  PITH_SIMD(cpu, sum_byte_rows)(rows, count, adds, sums);
}

void sum_columns(const Cpu& cpu, const float* row, int pixel_floats, const RowTaps* taps, const float* weights,
                 int64_t count, float* outputs) {
  PITH_SIMD(cpu, sum_pixel_columns)(row, pixel_floats, taps, weights, count, outputs);
}

void mix_colours(const Cpu& cpu, const ColourMatrix& matrix, float least, float most, int64_t count, float* pixels) {
  PITH_SIMD(cpu, mix_pixel_colours)(matrix, least, most, count, pixels);
}

}  // namespace pith::kernels
#endif
