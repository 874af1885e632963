#include "kernels/narrow/float_product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow/float_product.cc"
#include <hwy/foreach_target.h>

#include "kernels/narrow/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Each of these reads a vector of words, and calls visit(step, values) for each of their kSteps steps.

struct Float16Words {
  [[maybe_unused]] static constexpr int kSteps = 2;
  explicit Float16Words(const NarrowForm& /*form*/) {}

  template <typename Visit>
  HWY_INLINE void read(const std::byte* words, const Visit& visit) const {
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(words);
    for (int i = 0; i < 2; ++i)
      visit(i, hn::PromoteTo(kTag, hn::LoadU(hn::Rebind<hwy::float16_t, Tag>(), halves + i * kLanes)));
  }
};

struct Bfloat16Words {
  static constexpr int kSteps = 2;
  explicit Bfloat16Words(const NarrowForm& /*form*/) {}

  template <typename Visit>
  HWY_INLINE void read(const std::byte* words, const Visit& visit) const {
    const Words pairs = load_words(words);
    visit(0, hn::BitCast(kTag, hn::ShiftLeft<16>(pairs)));
    visit(1, hn::BitCast(kTag, pairs & hn::Set(kWordTag, -0x10000)));
  }
};

template <int kBits>
struct IntegerWords {
  static constexpr int kSteps = 32 / kBits;
  explicit IntegerWords(const NarrowForm& /*form*/) {}

  template <int kStep = 0, typename Visit>
  HWY_INLINE void read(const std::byte* words, const Visit& visit) const {
    constexpr int kLowestBit = kStep % 4 * 8 + kStep / 4 * 4;
    const Words at_top = hn::ShiftLeft<32 - kBits - kLowestBit>(load_words(words));
    visit(kStep, hn::ConvertTo(kTag, hn::ShiftRight<32 - kBits>(at_top)));
    if constexpr (kStep + 1 < kSteps) read<kStep + 1>(words, visit);
  }
};

#if HWY_TARGET != HWY_SSE2
// Looks up each byte of the floats in a table of its own, as a byte shuffle is far quicker than a gather.
class CodedWords {
 public:
  static constexpr int kSteps = 8;

  HWY_INLINE explicit CodedWords(const NarrowForm& form) {
    alignas(16) uint8_t planes[4][16];
    const auto* bytes = reinterpret_cast<const uint8_t*>(form.codebook);
    HWY_UNROLL(1)
    for (int i = 0; i < 64; ++i) planes[i % 4][i / 4 ^ 8] = bytes[i];
    for (int i = 0; i < 4; ++i) planes_[i] = hn::LoadDup128(kBytes, planes[i]);
  }

  template <typename Visit>
  HWY_INLINE void read(const std::byte* words, const Visit& visit) const {
    alignas(16) static constexpr uint8_t kByStep[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    constexpr hn::Repartition<uint16_t, Tag> kHalves;
    const auto both = hn::TableLookupBytes(hn::BitCast(kBytes, load_words(words)), hn::LoadDup128(kBytes, kByStep));
    HWY_UNROLL(2)
    for (int step = 0; step < kSteps; step += 4) {
      const auto codes = step == 0 ? both & hn::Set(kBytes, 15) : hn::ShiftRight<4>(both);
      hn::Vec<ByteTag> bytes[4];
      for (int i = 0; i < 4; ++i) bytes[i] = hn::TableLookupBytes(planes_[i], codes);
      const auto join = [&](int first, auto low, auto high) HWY_ATTR {
        visit(first, hn::BitCast(kTag, hn::InterleaveLower(kHalves, low, high)));
        visit(first + 1, hn::BitCast(kTag, hn::InterleaveUpper(kHalves, low, high)));
      };
      join(step, hn::ZipLower(kHalves, bytes[0], bytes[1]), hn::ZipLower(kHalves, bytes[2], bytes[3]));
      join(step + 2, hn::ZipUpper(kHalves, bytes[0], bytes[1]), hn::ZipUpper(kHalves, bytes[2], bytes[3]));
    }
  }

 private:
  using ByteTag = hn::Repartition<uint8_t, Tag>;
  static constexpr ByteTag kBytes = {};
  hn::Vec<ByteTag> planes_[4];
};
#endif

// Adds the products of some steps of one block, whose scales and zero points are at `numbers`.
template <bool kHasZeroPoints, typename Reader>
HWY_INLINE void add_steps(const Reader& reader, const NarrowForm& form, const std::byte* numbers,
                          const std::byte* words, const float* input, const float* end, Vec (&totals)[2]) {
  Vec scales[2];
  Vec zero_points[2];
  take_numbers(form.scales, numbers, scales);
  if constexpr (kHasZeroPoints) take_numbers(form.zero_points, numbers, zero_points);
  Vec sums[2][2] = {{hn::Zero(kTag), hn::Zero(kTag)}, {hn::Zero(kTag), hn::Zero(kTag)}};
  HWY_UNROLL(1)
  for (; input < end; input += Reader::kSteps, words += 2 * kVectorBytes) {
    fetch_words_ahead(words);
    HWY_UNROLL(2)
    for (int v = 0; v < 2; ++v) {
      reader.read(words + v * kVectorBytes, [&](int i, Vec values) HWY_ATTR {
        if constexpr (kHasZeroPoints) values -= zero_points[v];
        sums[v][i % 2] = hn::MulAdd(splat(input[i]), values, sums[v][i % 2]);
      });
    }
  }
  for (int v = 0; v < 2; ++v) totals[v] = hn::MulAdd(sums[v][0] + sums[v][1], scales[v], totals[v]);
}

template <typename Reader, bool kHasZeroPoints>
void multiply_float_row(const NarrowPanels& panels, const PanelStreams& streams, const float* input) {
  constexpr int64_t kTurnWords = 16;  // What a stream reads before the next has its turn.
  const NarrowForm form = panels.form;
  const Reader reader(form);
  StreamTotals totals(streams);
  const std::byte* next = streams.panel + 4 * kPanelWidth;
  for (int64_t step = 0; step < panels.depth;) {
    const std::byte* numbers = next;
    next += (form.scales.bytes + form.zero_points.bytes) * kPanelWidth;
    for (const int64_t end = std::min(panels.depth, step + form.block_depth); step < end;) {
      const int64_t words = std::min(kTurnWords, (end - step + Reader::kSteps - 1) / Reader::kSteps);
      const float* first = input + step;
      step += words * Reader::kSteps;
      HWY_UNROLL(1)
      for (int64_t i = 0, offset = 0; i < streams.count; ++i, offset += streams.panel_stride)
        add_steps<kHasZeroPoints>(reader, form, numbers + offset, next + offset, first, input + step, totals[i]);
      next += words * 2 * kVectorBytes;
    }
  }
  totals.finish();
}

template <typename Reader>
void widen_panel(const NarrowPanels& shared, const std::byte* next, float* floats, int64_t stride) {
  const NarrowPanels panels = shared;  // A copy, which the stores cannot alias.
  const Reader reader(panels.form);
  Vec biases[2];
  take_numbers(kFloatList, next, biases);
  for (int v = 0; v < 2; ++v) store(biases[v], floats + v * kLanes);
  float ragged[Reader::kSteps * kPanelWidth];  // Takes a last word, whose padding has no rows to go to.
  for (int64_t step = 0; step < panels.depth;) {
    Vec scales[2];
    Vec zero_points[2] = {hn::Zero(kTag), hn::Zero(kTag)};
    take_numbers(panels.form.scales, next, scales);
    if (panels.form.zero_points.bytes > 0) take_numbers(panels.form.zero_points, next, zero_points);
    const int64_t end = std::min(panels.depth, step + panels.form.block_depth);
    HWY_UNROLL(1)
    for (; step < end; step += Reader::kSteps, next += 2 * kVectorBytes) {
      fetch_words_ahead(next);
      const bool is_whole = step + Reader::kSteps <= end;
      float* rows = is_whole ? floats + (step + 1) * stride : ragged;
      const int64_t row_stride = is_whole ? stride : kPanelWidth;
      HWY_UNROLL(2)
      for (int v = 0; v < 2; ++v) {
        reader.read(next + v * kVectorBytes, [&](int i, Vec values) HWY_ATTR {
          store((values - zero_points[v]) * scales[v], rows + i * row_stride + v * kLanes);
        });
      }
    }
  }
  const int64_t rest = panels.depth % Reader::kSteps;
  HWY_UNROLL(1)
  for (int64_t i = 0; i < rest; ++i)
    std::copy_n(ragged + i * kPanelWidth, kPanelWidth, floats + (panels.depth - rest + 1 + i) * stride);
}

template <typename Reader, bool kHasZeroPoints = false>
constexpr FloatKernels kKernelsOf = {multiply_float_row<Reader, kHasZeroPoints>, widen_panel<Reader>};

FloatKernels own_float_kernels(const NarrowForm& form) {
  const bool has_zero_points = form.zero_points.bytes > 0;
#if HWY_TARGET != HWY_SSE2
  if (form.codebook != nullptr && !has_zero_points) return kKernelsOf<CodedWords>;
  if (form.type == NarrowType::kFloat16) return kKernelsOf<Float16Words>;
#endif
  if (form.codebook != nullptr || form.type == NarrowType::kFloat16) return {};
  if (form.type == NarrowType::kBfloat16) return kKernelsOf<Bfloat16Words>;
  if (form.type == NarrowType::kInt8)
    return has_zero_points ? kKernelsOf<IntegerWords<8>, true> : kKernelsOf<IntegerWords<8>>;
  return has_zero_points ? kKernelsOf<IntegerWords<4>, true> : kKernelsOf<IntegerWords<4>>;
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

FloatKernels float_kernels(const Cpu& cpu, const NarrowForm& form) { return PITH_SIMD(cpu, own_float_kernels)(form); }

}  // namespace pith::kernels
#endif
