#include "kernels/narrow/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow/panels.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kWidth = 2 * kLanes;
constexpr int64_t kFloatsBytes = kWidth * int64_t{sizeof(float)};

// Goes through one panel, a block and then a step at a time.
template <NarrowType kType>
class PanelReader {
 public:
  HWY_INLINE PanelReader(const NarrowPanels& panels, const std::byte* panel)
      : has_zero_points_(panels.has_zero_points), next_(panel) {}

  HWY_INLINE void read_floats(Vec (&floats)[2]) {
    for (int v = 0; v < 2; ++v) floats[v] = load(reinterpret_cast<const float*>(next_) + v * kLanes);
    next_ += kFloatsBytes;
  }

  HWY_INLINE void start_block(Vec (&scales)[2]) {
    read_floats(scales);
    if (has_zero_points_) read_floats(zero_points_);
  }

  // Calls visit(step, which of a pair, which vector, value - zero point) for the steps of a block.
  template <typename Visit>
  HWY_INLINE void read_steps(int64_t step, int64_t end, const Visit& visit) {
    constexpr int64_t kAhead = 1024;  // Bytes. The hardware's own prefetcher stops at the end of each page.
    HWY_UNROLL(1)
    for (; step + 2 <= end; step += 2, next_ += kPairBytes) {
      for (int64_t line = 0; line < kPairBytes; line += 64) hwy::Prefetch(next_ + kAhead + line);
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) visit(step + i / 2, i / 2, i % 2, value(i / 2, i % 2));
    }
    if (step == end) return;
    for (int v = 0; v < 2; ++v) visit(step, 0, v, value(0, v));
    next_ += kType == NarrowType::kInt4 ? kPairBytes : kPairBytes / 2;
  }

 private:
  static constexpr int64_t kPairBytes = 2 * kWidth * bits_of(kType) / 8;

  [[nodiscard]] HWY_INLINE Vec value(int second, int vector) const {
    constexpr hn::Rebind<int32_t, Tag> kIntegers;
    const int64_t index = (kType == NarrowType::kInt4 ? 0 : second * kWidth) + vector * kLanes;
    if constexpr (kType == NarrowType::kFloat16) {
      return hn::PromoteTo(
          kTag, hn::LoadU(hn::Rebind<hwy::float16_t, Tag>(), reinterpret_cast<const hwy::float16_t*>(next_) + index));
    } else if constexpr (kType == NarrowType::kBfloat16) {
      const auto halves = hn::LoadU(hn::Rebind<uint16_t, Tag>(), reinterpret_cast<const uint16_t*>(next_) + index);
      return hn::BitCast(kTag, hn::ShiftLeft<16>(hn::PromoteTo(kIntegers, halves)));
    } else {
      auto whole = hn::PromoteTo(kIntegers,
                                 hn::LoadU(hn::Rebind<int8_t, Tag>(), reinterpret_cast<const int8_t*>(next_) + index));
      if constexpr (kType == NarrowType::kInt4)
        whole = second != 0 ? hn::ShiftRight<4>(whole) : hn::ShiftRight<28>(hn::ShiftLeft<28>(whole));
      return hn::ConvertTo(kTag, whole) - zero_points_[vector];
    }
  }

  bool has_zero_points_;
  const std::byte* next_;
  Vec zero_points_[2] = {hn::Zero(kTag), hn::Zero(kTag)};
};

template <NarrowType kType>
void widen_panel(const NarrowPanels& shared, const std::byte* panel, int64_t columns, float* floats) {
  const NarrowPanels panels = shared;  // A copy, which the stores cannot alias.
  PanelReader<kType> reader(panels, panel);
  Vec scales[2];
  reader.read_floats(scales);
  for (int v = 0; v < 2; ++v) store(scales[v], floats + v * kLanes);
  for (int64_t first = 0; first < panels.depth; first += panels.block_depth) {
    reader.start_block(scales);
    reader.read_steps(first, std::min(panels.depth, first + panels.block_depth),
                      [&](int64_t step, int, int v, Vec value)
                          HWY_ATTR { store(value * scales[v], floats + (step + 1) * columns + v * kLanes); });
  }
}

template <NarrowType kType>
void multiply_panel(const NarrowPanels& panels, const std::byte* panel, int64_t outputs, const float* input,
                    float* output) {
  PanelReader<kType> reader(panels, panel);
  Vec totals[2];
  reader.read_floats(totals);
  for (int64_t first = 0; first < panels.depth; first += panels.block_depth) {
    Vec scales[2];
    Vec sums[2][2] = {{hn::Zero(kTag), hn::Zero(kTag)}, {hn::Zero(kTag), hn::Zero(kTag)}};
    reader.start_block(scales);
    reader.read_steps(first, std::min(panels.depth, first + panels.block_depth),
                      [&](int64_t step, int second, int v, Vec value)
                          HWY_ATTR { sums[second][v] = hn::MulAdd(splat(input[step]), value, sums[second][v]); });
    for (int v = 0; v < 2; ++v) totals[v] = hn::MulAdd(sums[0][v] + sums[1][v], scales[v], totals[v]);
  }
  for (int v = 0; v < 2 && v * kLanes < outputs; ++v) store_up_to(totals[v], output + v * kLanes, outputs - v * kLanes);
}

// SSE2 has no instruction for float16, and the method leaves those weights to the others.
#define PITH_FOR_TYPE(type, function)                                    \
  ((type) == NarrowType::kInt8         ? function<NarrowType::kInt8>     \
   : (type) == NarrowType::kInt4       ? function<NarrowType::kInt4>     \
   : (type) == NarrowType::kBfloat16   ? function<NarrowType::kBfloat16> \
   : function < HWY_TARGET == HWY_SSE2 ? NarrowType::kBfloat16           \
                                       : NarrowType::kFloat16 >)

void widen_panels(const NarrowPanels& panels, const std::byte* packed, int64_t outputs, int64_t columns,
                  float* floats) {
  const int64_t output_bytes = panels.output_bytes();
  for (int64_t first = 0; first < round_up(outputs, columns); first += kWidth) {
    PITH_FOR_TYPE(panels.type, widen_panel)
    (panels, packed + first * output_bytes, columns,
     floats + (first - first % columns) * (panels.depth + 1) + first % columns);
  }
}

void multiply_panels(const NarrowPanels& panels, const std::byte* packed, int64_t outputs, const float* input,
                     float* output) {
  const int64_t output_bytes = panels.output_bytes();
  for (int64_t first = 0; first < outputs; first += kWidth)
    PITH_FOR_TYPE(panels.type, multiply_panel)(panels, packed + first * output_bytes, outputs - first, input,
                                               output + first);
}

#undef PITH_FOR_TYPE

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

// Copies one output's values for some steps into its column of a panel.
void pack_values(const NarrowMatrix& matrix, int64_t first, int64_t steps, int64_t width, std::byte* column) {
  const int bits = bits_of(matrix.type);
  const std::byte* values = matrix.values + first * bits / 8;
  if (bits == 16) {
    for (int64_t i = 0; i < steps; ++i) std::memcpy(column + 2 * i * width, values + 2 * i, 2);
  } else if (bits == 8 || (bits == 4 && first % 2 == 0)) {
    for (int64_t i = 0; i < divide_up(steps * bits, 8); ++i) column[i * width] = values[i];
  } else {
    for (int64_t i = 0; i < steps; ++i)
      column[i / 2 * width] |=
          static_cast<std::byte>((read_signed_bits(matrix.values, (first + i) * bits, bits) & 15) << i % 2 * 4);
  }
}

}  // namespace

void NarrowPanels::pack(const Weights& weights, int64_t outputs, int64_t padded_outputs, std::byte* packed) const {
  const NarrowMatrix& matrix = weights.narrow;
  const int64_t value_bytes = bits_of(type) == 16 ? 2 : 1;
  for (int64_t output = 0; output < padded_outputs; ++output) {
    const int64_t column = output % width;
    std::byte* next = packed + (output - column) * output_bytes();
    if (column == 0) std::memset(next, 0, static_cast<size_t>(width * output_bytes()));
    if (output >= outputs) continue;
    const auto put = [&](float number) {
      std::memcpy(next + column * sizeof(float), &number, sizeof(float));
      next += width * sizeof(float);
    };
    put(weights.bias != nullptr ? weights.bias[output] : 0);
    for (int64_t step = 0, block = matrix.block_of(output); step < depth; step += block_depth, ++block) {
      const int64_t steps = std::min(block_depth, depth - step);
      put(matrix.scales[block]);
      if (has_zero_points) put(matrix.zero_points[block]);
      pack_values(matrix, output * depth + step, steps, width, next + column * value_bytes);
      next += width * divide_up(steps * bits_of(type), 8);
    }
  }
}

void NarrowPanels::widen(const Cpu& cpu, const std::byte* packed, int64_t outputs, int64_t columns,
                         float* floats) const {
  PITH_SIMD(cpu, widen_panels)(*this, packed, outputs, columns, floats);
}

void NarrowPanels::multiply_row(const Cpu& cpu, const std::byte* packed, int64_t outputs, const float* input,
                                float* output) const {
  PITH_SIMD(cpu, multiply_panels)(*this, packed, outputs, input, output);
}

}  // namespace pith::kernels
#endif
