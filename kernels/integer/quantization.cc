#include "kernels/integer/quantization.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/quantization.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

template <typename Steps>
HWY_INLINE void write_all(QuantizedWriter write, int64_t count, uint8_t* output, Steps steps) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes)
    write({steps(i), steps(i + kLanes), steps(i + 2 * kLanes), steps(i + 3 * kLanes)}, output + i);
  HWY_UNROLL(1)
  for (; i < count; i += kLanes) write(steps(i), output + i, count - i);
}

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

void add_and_clamp(const Requantization& rule, int64_t count, const uint8_t* a, const uint8_t* b, uint8_t* output) {
  const QuantizedWriter write(rule.to, Epilogue{rule.activation}.bounds());
  const QuantizedReader read_a(rule.a);
  const QuantizedReader read_b(rule.b);
  const float a_factor = rule.a.scale / rule.to.scale;
  const float b_factor = rule.b.scale / rule.to.scale;
  if (b == nullptr)
    return write_all(write, count, output, [=](int64_t i) HWY_ATTR { return read_a(a + i) * splat(a_factor); });
  write_all(write, count, output, [=](int64_t i) HWY_ATTR {
    return hn::MulAdd(read_a(a + i), splat(a_factor), read_b(b + i) * splat(b_factor));
  });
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

void requantize(const Machine& machine, const Requantization& rule, int64_t count, const uint8_t* a, const uint8_t* b,
                uint8_t* output) {
  const Cpu& cpu = machine.cpu;
  machine.threads->for_ranges(count, 1, [&](int, int64_t begin, int64_t end) {
    if (Epilogue{rule.activation}.is_just_bounds()) {
      PITH_SIMD(cpu, add_and_clamp)(rule, end - begin, a + begin, b != nullptr ? b + begin : nullptr, output + begin);
      return;
    }
    constexpr int64_t kPiece = 512;
    alignas(kAlignment) float values[2][kPiece] = {};
    for (int64_t at = begin; at < end; at += kPiece) {
      const int64_t size = std::min(kPiece, end - at);
      dequantize(cpu, rule.a, size, a + at, values[0]);
      if (b != nullptr) dequantize(cpu, rule.b, size, b + at, values[1]);
      activate(cpu, rule.activation, {1, size, 0}, values[0], b != nullptr ? values[1] : nullptr, values[0]);
      quantize_quickly(cpu, rule.to, size, values[0], output + at);
    }
  });
}

}  // namespace pith::kernels
#endif
