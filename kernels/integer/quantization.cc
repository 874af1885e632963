#include "kernels/integer/quantization.h"

#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/quantization.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

void divide_and_write(const Quantization& to, int64_t count, const float* input, uint8_t* output) {
  write_all(QuantizedWriter(to), count, output,
            [input, scale = to.scale](int64_t i) HWY_ATTR { return load(input + i) / splat(scale); });
}

void multiply_and_write(const Quantization& to, int64_t count, const float* input, uint8_t* output) {
  write_all(QuantizedWriter(to), count, output,
            [input, factor = 1 / to.scale](int64_t i) HWY_ATTR { return load(input + i) * splat(factor); });
}

void read_all(const Quantization& from, int64_t count, const uint8_t* input, float* output) {
  const QuantizedReader read(from);
  const Vec scale = splat(from.scale);
  int64_t i = 0;
  HWY_UNROLL(2)
  for (; i + kLanes <= count; i += kLanes) store(read(input + i) * scale, output + i);
  if (i < count) store_up_to(read(input + i) * scale, output + i, count - i);
}

// From zero to the extremes. A NaN makes both ends NaN.
Bounds find_range(int64_t count, const float* input) {
  constexpr int kChains = 4;  // Hides the latency of Min and Max.
  Vec low[kChains];
  Vec high[kChains];
  Vec nans = splat(0);
  for (int k = 0; k < kChains; ++k) low[k] = high[k] = splat(0);
  const auto take_in = [&](int k, Vec x) HWY_ATTR {
    low[k] = hn::Min(low[k], x);
    high[k] = hn::Max(high[k], x);
    nans = hn::Or(nans, hn::VecFromMask(kTag, hn::IsNaN(x)));
  };
  int64_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    HWY_UNROLL(4)
    for (int k = 0; k < kChains; ++k) take_in(k, load(input + i + k * kLanes));
  }
  for (; i < count; i += kLanes) take_in(0, first_lanes(load(input + i), count - i, splat(0)));
  if (!hn::AllFalse(kTag, hn::IsNaN(nans))) return {NAN, NAN};
  return {hn::ReduceMin(kTag, hn::Min(hn::Min(low[0], low[1]), hn::Min(low[2], low[3]))),
          hn::ReduceMax(kTag, hn::Max(hn::Max(high[0], high[1]), hn::Max(high[2], high[3])))};
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void quantize(const Cpu& cpu, const Quantization& to, int64_t count, const float* input, uint8_t* output) {
  PITH_SIMD(cpu, divide_and_write)(to, count, input, output);
}

void quantize_quickly(const Cpu& cpu, const Quantization& to, int64_t count, const float* input, uint8_t* output) {
  PITH_SIMD(cpu, multiply_and_write)(to, count, input, output);
}

void dequantize(const Cpu& cpu, const Quantization& from, int64_t count, const uint8_t* input, float* output) {
  PITH_SIMD(cpu, read_all)(from, count, input, output);
}

void write_results(const Cpu& cpu, const Quantization& to, int64_t count, const float* results, void* output,
                   int64_t start) {
  if (to.is_quantized()) return quantize_quickly(cpu, to, count, results, static_cast<uint8_t*>(output) + start);
  std::memcpy(static_cast<float*>(output) + start, results, static_cast<size_t>(count) * sizeof(float));
}

Quantization spanning_quantization(const Cpu& cpu, int64_t count, const float* input) {
  const Bounds range = PITH_SIMD(cpu, find_range)(count, input);
  Quantization result = {Element::kUint8, range.high == range.low ? 1 : (range.high - range.low) / 255};
  const float distance[kSlack / sizeof(float)] = {-range.low};
  uint8_t zero_point = 0;
  quantize(cpu, result, 1, distance, &zero_point);
  result.zero_point = zero_point;
  return result;
}

}  // namespace pith::kernels
#endif
