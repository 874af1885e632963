#include "kernels/integer/product.h"

#include <cstring>

#include "kernels/xnnpack/integer_microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/product.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/levels-inl.h"
#include "kernels/platform/vnni-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kColumns = 2 * kLanes;

// Pairs of 16-bit products, which unlike pairs of 8-bit ones cannot saturate.
struct Pairs {
  static constexpr int kRows = kLanes == 16 ? 7 : 6;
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
  [[maybe_unused]] static constexpr int kRows = kLanes == 16 ? 7 : 5;

  template <typename Lanes>
  static HWY_INLINE void add(Lanes x, Lanes weights, Lanes& sums) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(Pairs::kWords, hn::BitCast(hn::Repartition<uint8_t, Tag>(), x),
                                                  hn::BitCast(hn::Repartition<int8_t, Tag>(), weights));
    sums += hn::WidenMulPairwiseAdd(kIntegers, pairs, hn::Set(Pairs::kWords, 1));
    keep_in_register(sums);
  }
};

template <int kRows>
HWY_INLINE void write_tile(const IntegerProduct& job, const LevelWriter& write, const Integers (&sums)[kRows][2],
                           const float* scales, int64_t rows, int64_t columns, int64_t offset) {
  const bool quantizes = job.to.is_quantized();
  const Vec factor = splat(quantizes ? 1 / job.to.scale : 1);
  const Vec scale[] = {load(scales) * splat(job.scale) * factor, load(scales + kLanes) * splat(job.scale) * factor};
  const Vec bias[] = {load(scales + kColumns) * factor, load(scales + kColumns + kLanes) * factor};
  const auto value = [&](Integers sum, int64_t half)
                         HWY_ATTR { return hn::MulAdd(hn::ConvertTo(kTag, sum), scale[half], bias[half]); };
  const int64_t stride = job.output_stride;
  if (HWY_LIKELY(quantizes && columns >= kColumns)) {
    uint8_t* output = static_cast<uint8_t*>(job.output) + offset;
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      if (r < rows) write(value(sums[r][0], 0), value(sums[r][1], 1), output + r * stride);
    }
    return;
  }
  alignas(kAlignment) int32_t spilled[kRows][kColumns];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    hn::Store(sums[r][0], kIntegers, spilled[r]);
    hn::Store(sums[r][1], kIntegers, spilled[r] + kLanes);
  }
  for (int64_t half = 0; half * kLanes < std::min(columns, kColumns); ++half) {
    HWY_UNROLL(1)
    for (int64_t r = 0, at = offset + half * kLanes; r < rows; ++r, at += stride) {
      const Integers sum = hn::Load(kIntegers, spilled[r] + half * kLanes);
      if (quantizes) {
        write(value(sum, half), static_cast<uint8_t*>(job.output) + at, columns - half * kLanes);
      } else {
        const Vec bits = job.to.type == Element::kInt32
                             ? hn::BitCast(kTag, sum)
                             : clamp(value(sum, half), splat(job.bounds.low), splat(job.bounds.high));
        store_up_to(bits, static_cast<float*>(job.output) + at, columns - half * kLanes);
      }
    }
  }
}

template <typename Products, int kRows>
HWY_NOINLINE void multiply_tile(const IntegerProduct& job, const LevelWriter& write, int64_t first_row, int64_t rows,
                                uintptr_t ahead, uintptr_t ahead_step) {
  const int64_t row_bytes = 4 * divide_up(job.depth, Products::kStep);
  const std::byte* ends[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r)
    ends[r] = job.input + (first_row + std::min<int64_t>(r, rows - 1)) * job.input_stride + row_bytes;
  const std::byte* weights = job.panels;
  for (int64_t first = 0; first < job.outputs; first += kColumns) {
    Integers sums[kRows][2];
    for (int half = 0; half < 2; ++half, weights += 4 * kLanes) {
      const Integers start = Quads::read(weights) * hn::Set(kIntegers, job.zero);
      for (auto& row : sums) row[half] = start;
    }
    HWY_UNROLL(1)
    for (int64_t at = -row_bytes; at != 0; at += 4, weights += kColumns * Products::kStep) {
      const Integers left = Products::read(weights);
      const Integers right = Products::read(weights + kLanes * Products::kStep);
      fetch_to_second_level(ahead += ahead_step);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        int32_t group = 0;
        std::memcpy(&group, ends[r] + at, sizeof(group));
        const Integers x = hn::Set(kIntegers, group);
        Products::add(x, left, sums[r][0]);
        Products::add(x, right, sums[r][1]);
        keep_order();
      }
    }
    write_tile(job, write, sums, reinterpret_cast<const float*>(weights), rows, job.outputs - first,
               first_row * job.output_stride + first);
    weights += 8 * kColumns;
  }
}

template <typename Products>
void multiply(const IntegerProduct& job) {
  constexpr int kMostRows = Products::kRows;
  const LevelWriter write(job.to, job.bounds);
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

IntegerKernel own_kernel([[maybe_unused]] bool has_dot_product, [[maybe_unused]] bool has_small_weights) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (has_dot_product) return {Quads::kRows, kColumns, Quads::kStep, RowForm::kUnsigned, false, multiply<Quads>};
  if (has_small_weights)
    return {SmallQuads::kRows, kColumns, Quads::kStep, RowForm::kUnsigned, false, multiply<SmallQuads>};
#endif
  return {Pairs::kRows, kColumns, Pairs::kStep, RowForm::kWide, false, multiply<Pairs>};
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

IntegerKernel integer_kernel(const Cpu& cpu, Element output_type, bool has_small_weights) {
  // A float cannot hold every sum.
  const IntegerKernel* tuned = output_type != Element::kInt32 ? xnnpack_integer_kernel(cpu) : nullptr;
  return tuned != nullptr ? *tuned : PITH_SIMD(cpu, own_kernel)(cpu.has_dot_product, has_small_weights);
}

}  // namespace pith::kernels
#endif
