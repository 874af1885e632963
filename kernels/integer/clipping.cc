// Also surveys the weights, since that is mostly a count of their remainders.
#include "kernels/integer/clipping.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/clipping.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Each 128 bits of these words are an octet.
HWY_INLINE Words load_weights(const WeightRow& row, int64_t first, int64_t depth) {
  const Words weights =
      load_unsigned_words(row.values + first, row.offset) - hn::Set(WordTag(), static_cast<int16_t>(row.zero));
  if (HWY_LIKELY(first + kWordLanes <= depth)) return weights;
  return hn::IfThenElseZero(hn::FirstN(WordTag(), static_cast<size_t>(depth - first)), weights);
}

// Cuts magnitudes so that those of a 16-bit sum add up to at most 128. The earlier ones come first.
HWY_INLINE Words within_budget(Words magnitudes, Span span) {
  const Integers pairs = hn::BitCast(kIntegers, magnitudes);
  Words spent = hn::BitCast(WordTag(), hn::ShiftLeft<16>(pairs));
  if (span == Span::kFourProducts) {
    const Integers both = pairs + hn::BitCast(kIntegers, hn::Reverse2(WordTag(), magnitudes));
    spent += hn::BitCast(WordTag(), hn::ShiftLeftBytes<8>(kIntegers, both));
  }
  return hn::Min(magnitudes, hn::Max(hn::Set(WordTag(), 128) - spent, hn::Zero(WordTag())));
}

HWY_INLINE Words clipped(Words weights, Span span) {
  const Words zero = hn::Zero(WordTag());
  return within_budget(hn::Min(hn::Max(weights, zero), hn::Set(WordTag(), 127)), span) -
         within_budget(hn::Max(zero - weights, zero), span);
}

// A bit for each quad that is not all zeros.
HWY_INLINE uint8_t nonzero_quads(Words weights) {
  constexpr hn::Repartition<uint64_t, Tag> kQuads;
  uint8_t bits[8] = {};
  hn::StoreMaskBits(kQuads, hn::Ne(hn::BitCast(kQuads, weights), hn::Zero(kQuads)), bits);
  return bits[0];
}

// Calls visit(quads, the bits of those that count) until nothing is left of the weights but their clipped part.
template <typename Visit>
HWY_INLINE void for_remainders(Words weights, Words kept, const Visit& visit) {
  Words rest = weights - kept;
  do {
    const Words part = clipped(rest, Span::kTwoProducts);
    visit(part, nonzero_quads(part));
    rest -= part;
  } while (HWY_UNLIKELY(nonzero_quads(rest) != 0));
}

void survey_row(const WeightRow& row, int64_t depth, bool counts_remainders, WeightFacts& facts) {
  Words low = hn::Zero(WordTag());
  Words high = low;
  Integers positive = hn::Zero(kIntegers);
  Integers all = positive;
  std::array<int64_t, 2> remainders = {};
  for (int64_t first = 0; first < depth; first += kWordLanes) {
    const Words weights = load_weights(row, first, depth);
    low = hn::Min(low, weights);
    high = hn::Max(high, weights);
    positive += sum_of_halves(hn::Max(weights, hn::Zero(WordTag())));
    all += sum_of_halves(weights);
    for (int i = 0; counts_remainders && i < 2; ++i) {
      for_remainders(weights, clipped(weights, static_cast<Span>(i)),
                     [&](Words, uint8_t bits) HWY_ATTR { remainders[i] += static_cast<int64_t>(hwy::PopCount(bits)); });
    }
  }
  const int32_t least = hn::ReduceMin(WordTag(), low);
  const int32_t most = hn::ReduceMax(WordTag(), high);
  if (least + row.zero - 128 < -64 || most + row.zero - 128 > 64) facts.has_seven_bits = 0;
  if (!PITH_X86 && least + row.zero == 0) facts.has_lowest = 1;
  facts.largest = std::max<int64_t>({facts.largest, most, -least});
  facts.heaviest_output = std::max<int64_t>(
      {facts.heaviest_output, hn::ReduceSum(kIntegers, positive), hn::ReduceSum(kIntegers, positive - all)});
  for (int i = 0; i < 2; ++i) facts.remainders[i] += remainders[i];
}

std::span<Remainder> clip_rows(const NarrowMatrix& matrix, int64_t first_output, int64_t outputs, Span span,
                               int8_t* octets, std::span<Remainder> list) {
  constexpr hn::Rebind<int8_t, WordTag> kNarrow;
  const int64_t depth = matrix.columns;
  WeightRow rows[16];
  for (int64_t i = 0; i < outputs; ++i) rows[i] = WeightRow(matrix, first_output + i);
  int8_t bytes[kWordLanes];
  for (int64_t first = 0; first < depth; first += kWordLanes) {
    for (int64_t output = 0; output < outputs; ++output) {
      const Words weights = load_weights(rows[output], first, depth);
      const Words kept = clipped(weights, span);
      hn::StoreU(hn::DemoteTo(kNarrow, kept), kNarrow, bytes);
      const int64_t row = output % kClippedRows;
      int8_t* target = octets + (output - row) * round_up(depth, kOctet) + row * kOctet;
      for (int64_t i = 0; i < kWordLanes && first + i < depth; i += kOctet)
        std::memcpy(target + (first + i) * kClippedRows, bytes + i, kOctet);
      for_remainders(weights, kept, [&](Words part, uint32_t bits) HWY_ATTR {
        hn::StoreU(hn::DemoteTo(kNarrow, part), kNarrow, bytes);
        for (; bits != 0 && !list.empty(); bits &= bits - 1, list = list.subspan(1)) {
          const auto quad = static_cast<int64_t>(hwy::Num0BitsBelowLS1Bit_Nonzero32(bits));
          list[0].place = static_cast<uint32_t>((first / 4 + quad) * 16 + output);
          std::memcpy(list[0].weights.data(), bytes + 4 * quad, 4);
        }
      });
    }
  }
  return list;
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

WeightFacts survey(const Cpu& cpu, const FilterShape& shape, const NarrowMatrix& weights, const float* bias) {
  constexpr int64_t kDeepest = 1 << 23;  // The sum of an output's weights then fits 32 bits.
  if (shape.depth() > kDeepest) return {};
  WeightFacts facts = {.is_known = 1, .has_seven_bits = 1};
  for (int64_t output = 0; output < shape.outputs; ++output) {
    const WeightRow row(weights, output);
    PITH_SIMD(cpu, survey_row)(row, shape.depth(), may_clip(cpu), facts);
    if (PITH_X86) continue;
    if (row.zero != 128) facts.has_zero_points = 1;
    const float scale = std::abs(weights.scales[output]);
    const float size = bias != nullptr ? std::abs(bias[output]) : 0;
    if (!std::isfinite(scale + size) || scale == 0) {
      facts.largest_scale = HUGE_VALF;
    } else if (!row.is_all_zeros(shape.depth())) {
      facts.largest_scale = std::max(facts.largest_scale, scale);
      facts.largest_bias = std::max(facts.largest_bias, size / scale);
    }
  }
  return facts;
}

std::span<Remainder> clip_group(const Cpu& cpu, const NarrowMatrix& weights, int64_t first, int64_t outputs, Span span,
                                int8_t* octets, std::span<Remainder> list) {
  return PITH_SIMD(cpu, clip_rows)(weights, first, outputs, span, octets, list);
}

}  // namespace pith::kernels
#endif
