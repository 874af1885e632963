#include "kernels/integer/product.h"

#include <cstring>

#include "kernels/xnnpack/integer_microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/product.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/quantization-inl.h"
#include "kernels/platform/vnni-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kColumns = 2 * kLanes;
constexpr int kMostPanels = kRegisters / 16;  // At once.

// Pairs of 16-bit products, which unlike pairs of 8-bit ones cannot saturate.
struct Pairs {
  static constexpr int kRows = 6;
  static constexpr int64_t kStep = 2;
  static constexpr hn::Repartition<int16_t, Tag> kWords = {};

  static HWY_INLINE Integers read(const std::byte* weights) {
    constexpr hn::Rebind<int8_t, hn::Repartition<int16_t, Tag>> kBytes;
    return hn::BitCast(kIntegers, hn::PromoteTo(kWords, hn::LoadU(kBytes, reinterpret_cast<const int8_t*>(weights))));
  }
  static HWY_INLINE void add(Integers x, Integers weights, Integers& sums) {
    sums += hn::WidenMulPairwiseAdd(kIntegers, hn::BitCast(kWords, x), hn::BitCast(kWords, weights));
    keep_in_register(sums);
  }
};

struct Quads {
  [[maybe_unused]] static constexpr int kRows = Pairs::kRows;
  [[maybe_unused]] static constexpr int64_t kStep = 4;

  static HWY_INLINE Integers read(const std::byte* weights) {
    return hn::LoadU(kIntegers, reinterpret_cast<const int32_t*>(weights));
  }
  template <typename Lanes>
  static HWY_INLINE void add(Lanes x, Lanes weights, Lanes& sums) {
    add_quad_products(x, weights, sums);
  }
};

// Without VNNI, for weights so small that no pair of products can saturate. One more register goes to the ones.
struct SmallQuads : Quads {
  [[maybe_unused]] static constexpr int kRows = kRegisters == 32 ? 6 : 5;

  template <typename Lanes>
  static HWY_INLINE void add(Lanes x, Lanes weights, Lanes& sums) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(Pairs::kWords, hn::BitCast(hn::Repartition<uint8_t, Tag>(), x),
                                                  hn::BitCast(hn::Repartition<int8_t, Tag>(), weights));
    sums += hn::WidenMulPairwiseAdd(kIntegers, pairs, hn::Set(Pairs::kWords, 1));
    keep_in_register(sums);
  }
};

// For the edges, and for outputs that are not quantized values. `scales` are those of one panel.
HWY_NOINLINE void write_slowly(const IntegerProduct& job, const QuantizedWriter& write, const int32_t* sums,
                               const float* scales, int64_t rows, int64_t columns, int64_t offset) {
  const bool quantizes = job.to.is_quantized();
  const bool gives_sums = job.to.type == Element::kInt32;
  const Vec factor = splat(quantizes ? 1 / job.to.scale : 1);
  const Vec low = splat(job.bounds.low);
  const Vec high = splat(job.bounds.high);
  const int64_t stride = job.output_stride;
  void* output = job.output;
  for (int64_t first = 0; first < std::min(columns, kColumns); first += kLanes) {
    const Vec scale = load(scales + first) * splat(job.scale) * factor;
    const Vec bias = load(scales + kColumns + first) * factor;
    HWY_UNROLL(1)
    for (int64_t r = 0, at = offset + first; r < rows; ++r, at += stride) {
      const Integers sum = hn::Load(kIntegers, sums + r * kMostPanels * kColumns + first);
      const Vec value = hn::MulAdd(hn::ConvertTo(kTag, sum), scale, bias);
      if (quantizes) {
        write(value, static_cast<uint8_t*>(output) + at, columns - first);
      } else {
        store_up_to(gives_sums ? hn::BitCast(kTag, sum) : clamp(value, low, high), static_cast<float*>(output) + at,
                    columns - first);
      }
    }
  }
}

// A tile of rows, and where its work has got to.
template <int kRows>
struct RowTile {
  const std::byte* ends[kRows];
  int64_t rows;
  int64_t row_bytes;
  int64_t offset;  // In the output.
  uintptr_t ahead;
  uintptr_t ahead_step;
};

template <typename Products, int kPanels, int kRows>
HWY_INLINE void multiply_panels(const IntegerProduct& job, const QuantizedWriter& write, RowTile<kRows>& tile,
                                int64_t first) {
  constexpr int kVectors = 2 * kPanels;
  constexpr int64_t kStepBytes = kColumns * Products::kStep;
  const int64_t panel_bytes = tile.row_bytes / 4 * kStepBytes + 12 * kColumns;
  const std::byte* weights = job.panels + first / kColumns * panel_bytes;
  Integers sums[kRows][kVectors];
  for (int v = 0; v < kVectors; ++v) {
    const Integers start =
        Quads::read(weights + v / 2 * panel_bytes + v % 2 * 4 * kLanes) * hn::Set(kIntegers, job.zero_point);
    for (auto& row : sums) row[v] = start;
  }
  weights += 4 * kColumns;
  HWY_UNROLL(1)
  for (int64_t at = -tile.row_bytes; at != 0; at += 4, weights += kStepBytes) {
    Integers step[kVectors];
    for (int v = 0; v < kVectors; ++v) step[v] = Products::read(weights + v / 2 * panel_bytes + v % 2 * kStepBytes / 2);
    fetch_to_second_level(tile.ahead += kPanels * tile.ahead_step);
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      int32_t group = 0;
      std::memcpy(&group, tile.ends[r] + at, sizeof(group));
      const Integers x = hn::Set(kIntegers, group);
      for (int v = 0; v < kVectors; ++v) Products::add(x, step[v], sums[r][v]);
      keep_order();
    }
  }

  const auto scales = [&](int panel) { return reinterpret_cast<const float*>(weights + panel * panel_bytes); };
  if (HWY_LIKELY(job.to.is_quantized() && job.outputs - first >= kPanels * kColumns)) {
    const Vec factor = splat(1 / job.to.scale);
    Vec values[kRows][kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Vec scale = load(scales(v / 2) + v % 2 * kLanes) * splat(job.scale) * factor;
      const Vec bias = load(scales(v / 2) + kColumns + v % 2 * kLanes) * factor;
      for (int r = 0; r < kRows; ++r) values[r][v] = hn::MulAdd(hn::ConvertTo(kTag, sums[r][v]), scale, bias);
    }
    const QuantizedWriter own = write;  // A copy, which the stores cannot alias.
    const int64_t stride = job.output_stride;
    uint8_t* output = static_cast<uint8_t*>(job.output) + tile.offset + first;
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      if (r >= tile.rows) break;
      if constexpr (kPanels == 2) {
        own(values[r], output + r * stride);
      } else {
        own(values[r][0], values[r][1], output + r * stride);
      }
    }
    return;
  }
  alignas(kAlignment) int32_t spilled[kRows * kMostPanels * kColumns];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v)
      hn::Store(sums[r][v], kIntegers, spilled + r * kMostPanels * kColumns + v * kLanes);
  }
  for (int panel = 0; panel < kPanels; ++panel, first += kColumns)
    write_slowly(job, write, spilled + panel * kColumns, scales(panel), tile.rows, job.outputs - first,
                 tile.offset + first);
}

template <typename Products, int kRows>
HWY_NOINLINE void multiply_tile(const IntegerProduct& job, const QuantizedWriter& write, int64_t first_row,
                                int64_t rows, uintptr_t ahead, uintptr_t ahead_step) {
  RowTile<kRows> tile = {{},    rows,      4 * divide_up(job.depth, Products::kStep), first_row * job.output_stride,
                         ahead, ahead_step};
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r)
    tile.ends[r] = job.input + (first_row + std::min<int64_t>(r, rows - 1)) * job.input_stride + tile.row_bytes;
  for (int64_t first = 0; first < job.outputs; first += kMostPanels * kColumns) {
    if (kMostPanels > 1 && job.outputs - first > kColumns) {
      multiply_panels<Products, kMostPanels>(job, write, tile, first);
    } else {
      multiply_panels<Products, 1>(job, write, tile, first);
    }
  }
}

template <typename Products>
void multiply(const IntegerProduct& job) {
  constexpr int kMostRows = Products::kRows;
  const QuantizedWriter write(job.to, job.bounds);
  const int64_t tiles = divide_up(job.rows, kMostRows);
  const int64_t share = job.bytes_ahead / tiles;
  const int64_t step = job.bytes_ahead > 0 ? std::min<int64_t>(64, divide_up(kColumns * Products::kStep, tiles)) : 0;
  auto ahead = reinterpret_cast<uintptr_t>(job.panels) + static_cast<uintptr_t>(job.bytes_ahead);
  const int64_t short_tiles = tiles * kMostRows - job.rows;
  for (int64_t tile = 0, row = 0; row < job.rows; ++tile, ahead += static_cast<uintptr_t>(share)) {
    const int64_t rows = std::min<int64_t>(job.rows - row, tile < short_tiles ? kMostRows - 1 : kMostRows);
    const auto kernel = rows == kMostRows ? multiply_tile<Products, kMostRows>
                        : rows > 2        ? multiply_tile<Products, kMostRows - 1>
                                          : multiply_tile<Products, 2>;
    kernel(job, write, row, rows, ahead, static_cast<uintptr_t>(step));
    row += rows;
  }
}

IntegerKernel own_kernel([[maybe_unused]] bool has_dot_product, [[maybe_unused]] bool has_seven_bit_weights) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (has_dot_product) return {Quads::kRows, kColumns, Quads::kStep, RowForm::kUnsigned, false, multiply<Quads>};
  if (has_seven_bit_weights)
    return {SmallQuads::kRows, kColumns, Quads::kStep, RowForm::kUnsigned, false, multiply<SmallQuads>};
#endif
  return {Pairs::kRows, kColumns, Pairs::kStep, RowForm::kWide, false, multiply<Pairs>};
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

IntegerKernel integer_kernel(const Cpu& cpu, [[maybe_unused]] Element output_type, const WeightFacts& facts) {
#if !PITH_X86
  if (output_type != Element::kInt32) return dynamic_kernel(cpu, facts);  // A float cannot hold every sum.
#endif
  return PITH_SIMD(cpu, own_kernel)(cpu.has_dot_product, facts.has_seven_bits != 0);
}

}  // namespace pith::kernels
#endif
