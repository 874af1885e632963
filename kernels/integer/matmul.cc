// Both factors are new at every run and both have zero points, so they are widened to 16 bits less their zero points,
// which is cheap and leaves nothing to correct. Two neighbours along the depth form a 32-bit pair, and the tile is that
// of a float GEMM with pairs in place of floats: one pair of a row, times a vector of pairs from NR columns.
//
// b becomes panels [columns / NR][pairs][NR]. A block of a's rows becomes [rows][pairs], and meets each panel in turn.
#include "kernels/integer/matmul.h"

#include <cstring>

#include "kernels/tensor/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/matmul.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/quantization-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

constexpr hn::Repartition<int16_t, Tag> kWords;
constexpr int kMr = 4;
constexpr int64_t kNr = 2 * kLanes;
constexpr int64_t kMostPairs = 16384;  // So many pairs of products cannot overflow int32.

template <typename D>
HWY_INLINE hn::Vec<D> centered(D tag, const Quantization& from, const uint8_t* values) {
  using Lane = hn::TFromD<D>;
  const auto wide = hn::PromoteTo(tag, hn::LoadU(hn::Rebind<uint8_t, D>(), values));
  return hn::Xor(wide, hn::Set(tag, static_cast<Lane>(from.offset()))) -
         hn::Set(tag, static_cast<Lane>(from.zero_point + from.offset()));
}

// An odd depth is completed with a zero. It writes whole vectors, so what follows is spoiled.
void widen_rows(const Quantization& from, int64_t rows, int64_t depth, const uint8_t* input, int32_t* output) {
  for (int64_t row = 0; row < rows; ++row, input += depth, output += divide_up(depth, 2)) {
    HWY_UNROLL(1)
    for (int64_t k = 0; k < depth; k += 2 * kLanes) {
      const auto inside = hn::FirstN(kWords, static_cast<size_t>(std::min(depth - k, 2 * kLanes)));
      hn::StoreU(hn::BitCast(kIntegers, hn::IfThenElseZero(inside, centered(kWords, from, input + k))), kIntegers,
                 output + k / 2);
    }
  }
}

// `rows` has room for NR widened rows.
void pack_panels(const Cpu& cpu, const IntegerMatMul& product, const uint8_t* b, int32_t* rows, int32_t* panels) {
  const int64_t pairs = divide_up(product.depth, 2);
  for (int64_t left = 0; left < product.columns && pairs > 0; left += kNr, panels += pairs * kNr) {
    if (product.transposes_b) {
      widen_rows(product.b, std::min(kNr, product.columns - left), product.depth, b + left * product.depth, rows);
      transpose(cpu, kNr, pairs, reinterpret_cast<const float*>(rows), pairs, reinterpret_cast<float*>(panels), kNr);
      continue;
    }
    for (int64_t k = 0; k < product.depth; k += 2) {
      for (int64_t n = 0; n < kNr; n += kLanes) {
        const uint8_t* from = b + k * product.columns + left + n;
        Integers pair = hn::And(centered(kIntegers, product.b, from), hn::Set(kIntegers, 0xFFFF));
        if (k + 1 < product.depth)
          pair = hn::Or(pair, hn::ShiftLeft<16>(centered(kIntegers, product.b, from + product.columns)));
        hn::StoreU(pair, kIntegers, panels + k / 2 * kNr + n);
      }
    }
  }
}

// Calls finish(row, column, sums) for each vector of an MR by NR tile.
template <typename Finish>
HWY_INLINE void multiply_tile(int64_t pairs, const int32_t* rows, int64_t stride, const int32_t* panel,
                              const Finish& finish) {
  Integers sums[kMr][2];
  Integers other_sums[kMr][2];  // Only Arm uses these.
  for (int m = 0; m < kMr; ++m) sums[m][0] = sums[m][1] = other_sums[m][0] = other_sums[m][1] = hn::Zero(kIntegers);
  HWY_UNROLL(1)
  for (int64_t k = 0; k < pairs; ++k) {
    HWY_UNROLL(4)
    for (int m = 0; m < kMr; ++m) {
      const auto left = hn::BitCast(kWords, hn::Set(kIntegers, rows[m * stride + k]));
      HWY_UNROLL(2)
      for (int n = 0; n < 2; ++n) {
        const auto right = hn::BitCast(kWords, hn::LoadU(kIntegers, panel + k * kNr + n * kLanes));
        sums[m][n] = hn::ReorderWidenMulAccumulate(kIntegers, left, right, sums[m][n], other_sums[m][n]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int m = 0; m < kMr; ++m) {
    HWY_UNROLL(2)
    for (int n = 0; n < 2; ++n) finish(m, n * kLanes, hn::RearrangeToOddPlusEven(sums[m][n], other_sums[m][n]));
  }
}

// Gives whole tiles of floats, or of the bits of plain sums, in rows that are `stride` apart.
void multiply_rows(const IntegerMatMul& product, int64_t count, const int32_t* rows, const int32_t* panels,
                   int64_t stride, float* results) {
  const int64_t pairs = divide_up(product.depth, 2);
  const bool is_plain = product.to.type == Element::kInt32;
  const int64_t most_pairs = is_plain ? pairs + 1 : kMostPairs;
  const Vec scale = splat(product.a.scale * product.b.scale);
  for (int64_t k = 0; k == 0 || k < pairs; k += most_pairs) {
    for (int64_t left = 0; left < product.columns; left += kNr) {
      for (int64_t top = 0; top < count; top += kMr) {
        multiply_tile(std::min(most_pairs, pairs - k), rows + top * pairs + k, pairs, panels + left * pairs + k * kNr,
                      [&](int64_t m, int64_t n, Integers sums) HWY_ATTR {
                        float* to = results + (top + m) * stride + left + n;
                        const Vec part = is_plain ? hn::BitCast(kTag, sums) : hn::ConvertTo(kTag, sums) * scale;
                        store(k == 0 ? part : part + load(to), to);
                      });
      }
    }
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

namespace {

constexpr int64_t kBlockRows = 32;  // A multiple of MR, and no less than NR. A panel is read from the cache 8 times.

struct Layout {
  Layout(const Cpu& cpu, const IntegerMatMul& product)
      : pairs(divide_up(product.depth, 2)), stride(round_up(product.columns, 2 * cpu.lanes())) {}

  [[nodiscard]] int64_t thread_bytes() const {
    return padded_bytes<int32_t>(pairs * stride) + padded_bytes<int32_t>(kBlockRows * pairs) +
           padded_bytes<float>(kBlockRows * stride);
  }

  int64_t pairs;
  int64_t stride;
};

}  // namespace

int64_t integer_matmul_scratch_bytes(const Machine& machine, const IntegerMatMul& product) {
  return machine.threads->count() * Layout(machine.cpu, product).thread_bytes();
}

void integer_matmul(const Machine& machine, const IntegerMatMul& product, const uint8_t* a, const uint8_t* b,
                    void* output, std::byte* scratch) {
  const Cpu& cpu = machine.cpu;
  const Layout layout(cpu, product);
  const int64_t blocks = divide_up(product.rows, kBlockRows);
  const int64_t strips = std::min(blocks, divide_up(machine.threads->count(), product.batches.count()));
  machine.for_tasks(product.batches.count() * strips, [&](int thread, int64_t task) {
    std::byte* own = scratch + thread * layout.thread_bytes();
    auto* panels = take<int32_t>(own, layout.pairs * layout.stride);
    auto* rows = take<int32_t>(own, kBlockRows * layout.pairs);
    auto* results = take<float>(own, kBlockRows * layout.stride);
    const Walk<3>::Offsets at = product.batches.offsets_of(task / strips);
    PITH_SIMD(cpu, pack_panels)(cpu, product, b + at[1], rows, panels);
    for (int64_t top = task % strips * kBlockRows; top < product.rows && !machine.is_stopped();
         top += strips * kBlockRows) {
      const int64_t count = std::min(kBlockRows, product.rows - top);
      PITH_SIMD(cpu, widen_rows)(product.a, count, product.depth, a + at[0] + top * product.depth, rows);
      PITH_SIMD(cpu, multiply_rows)(product, count, rows, panels, layout.stride, results);
      const int64_t run = layout.stride == product.columns ? count : 1;
      for (int64_t row = 0; row < count; row += run) {
        write_results(cpu, product.to, run * product.columns, results + row * layout.stride, output,
                      at[2] + (top + row) * product.columns);
      }
    }
  });
}

}  // namespace pith::kernels
#endif
