// For each group, the products of a row's bytes and an output's values are summed as integers, and then
//
//   result += weights' scale * (row's scale * sum - zero point * row's total)
//
// Instructions that want one operand unsigned get the weights plus an offset, which flipping their top bit adds.
// A single row reads the panel as it is, and is bound by memory. For more, the panel is first unpacked into the L1
// cache, and tiles of four rows then spend nothing on nibbles. Both ways give the same bits.
#include "kernels/narrow/rounded_product.h"

#include "kernels/xnnpack/nibble_microkernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow/rounded_product.cc"
#include <hwy/foreach_target.h>

#include "kernels/narrow/panels-inl.h"
#include "kernels/platform/byte_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

#if PITH_HAS_BYTE_PRODUCTS

// A group starts at -offset * its sum, within the mask.
HWY_NOINLINE void round_groups(const NarrowPanels& panels, const float* row, RoundedGroup* groups, uint32_t offset,
                               uint32_t mask) {
  constexpr int kVectors = NarrowPanels::kLongestGroup / kLanes;
  constexpr float kSmallest = 1e-35F;  // The reciprocal of less could overflow.
  const int64_t depth = panels.depth;
  const int64_t group = panels.group;
  for (int64_t first = 0; first < depth; first += group, ++groups) {
    const float* elements = row + first;
    float ragged[NarrowPanels::kLongestGroup];
    if (const int64_t count = std::min(group, depth - first); HWY_UNLIKELY(count < NarrowPanels::kLongestGroup)) {
      std::ranges::fill(ragged, 0.0F);
      std::memcpy(ragged, elements, static_cast<size_t>(count) * sizeof(float));
      elements = ragged;
    }
    // As integers, sizes keep their order, and NaN is the largest.
    Words sizes = hn::Zero(kWordTag);
    for (int v = 0; v < kVectors; ++v)
      sizes = hn::Max(sizes, hn::BitCast(kWordTag, hn::Abs(load(elements + v * kLanes))));
    const Vec largest = at_least(hn::BitCast(kTag, hn::MaxOfLanes(kWordTag, sizes)), splat(kSmallest));
    const Vec factor = splat(127) / largest;
    Words sums = hn::Zero(kWordTag);
    for (int v = 0; v < kVectors; ++v) {
      const Words whole = hn::NearestInt(load(elements + v * kLanes) * factor);
      constexpr hn::Rebind<int8_t, Tag> kBytes;
      hn::StoreU(hn::DemoteTo(kBytes, whole), kBytes, groups->values + v * kLanes);
      sums += whole;
    }
    const auto sum = static_cast<uint32_t>(hn::GetLane(hn::SumOfLanes(kWordTag, sums)));
    groups->start = static_cast<int32_t>((0U - offset * sum) & mask);
    groups->scale = hn::GetLane(hn::MulAdd(largest, splat(1.0F / 127), largest * hn::Zero(kTag)));
    groups->total = groups->scale * static_cast<float>(static_cast<int32_t>(sum));
  }
}

template <int kOffset, bool kStartsInHalves>
void round_row(const NarrowPanels& panels, const float* row, RoundedGroup* groups) {
  round_groups(panels, row, groups, kOffset, kStartsInHalves ? 0xFFFFU : ~0U);
}

// Reads words of kBits-bit values as vectors of four steps, with kOffset added.
template <int kBits, int kOffset>
struct QuadReader {
  static constexpr int kQuads = 8 / kBits;

  static HWY_INLINE Words read(const std::byte* words, int quad) {
    Words values = load_words(words);
    if constexpr (kOffset != 0)
      values ^= hn::Set(kWordTag, static_cast<int32_t>(kBits == 4 ? 0x88888888U : 0x80808080U));
    if constexpr (kBits == 8) return values;
    return (quad == 0 ? values : hn::ShiftRight<4>(values)) & hn::Set(kWordTag, 0x0F0F0F0F);
  }
};

template <typename Reader>
void unpack_panel(const NarrowPanels& shared, const std::byte* next, std::byte* room) {
  const NarrowPanels panels = shared;  // A copy, which the stores cannot alias.
  auto* to = reinterpret_cast<float*>(room);
  const auto copy_numbers = [&](const ListForm& form) HWY_ATTR {
    Vec numbers[2];
    take_numbers(form, next, numbers);
    for (int v = 0; v < 2; ++v, to += kLanes) store(numbers[v], to);
  };
  copy_numbers(kFloatList);
  for (int64_t step = 0, depth = panels.padded_depth(); step < depth;) {
    copy_numbers(panels.form.scales);
    if (panels.form.zero_points.bytes > 0) copy_numbers(panels.form.zero_points);
    const int64_t end = std::min(depth, step + panels.form.block_depth);
    HWY_UNROLL(1)
    for (; step < end; step += 4 * Reader::kQuads, next += 2 * kVectorBytes) {
      fetch_words_ahead(next);
      for (int i = 0; i < 2 * Reader::kQuads; ++i, to += kLanes)
        store(hn::BitCast(kTag, Reader::read(next + i % 2 * kVectorBytes, i / 2)), to);
    }
  }
}

// Adds 16 steps of a group.
template <typename Products, typename Reader, int kRows>
HWY_INLINE void add_half_group(const std::byte* half, const RoundedGroup* const (&rows)[kRows], int first,
                               typename Products::Sums (&sums)[kRows][2]) {
  HWY_UNROLL(4)
  for (int quad = 0; quad < 4; ++quad) {
    const std::byte* words = half + quad / Reader::kQuads * 2 * kVectorBytes;
    if (kRows == 1 && quad % Reader::kQuads == 0) fetch_words_ahead(words);
    const Words weights[] = {Reader::read(words, quad % Reader::kQuads),
                             Reader::read(words + kVectorBytes, quad % Reader::kQuads)};
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      int32_t four = 0;
      std::memcpy(&four, rows[r]->values + first + 4 * quad, sizeof(four));
      for (int v = 0; v < 2; ++v) Products::add(weights[v], hn::Set(kWordTag, four), sums[r][v]);
      if constexpr (kRows > 1) keep_order();
    }
  }
}

// Goes through a panel a group at a time.
template <typename Products, typename Reader>
class GroupWalk {
 public:
  HWY_INLINE GroupWalk(const NarrowPanels& panels, ListForm scales, ListForm zero_points, const std::byte* panel)
      : scales_(scales),
        zero_points_(zero_points),
        depth_(panels.depth),
        block_depth_(panels.form.block_depth),
        group_(panels.group),
        words_(panel + 4 * kPanelWidth) {}

  // Moves to the first group or the next one, if there is one.
  HWY_INLINE bool advance() {
    if (done_ >= depth_) return false;
    if (done_ > 0) words_ += group_ * (kHalfBytes / 16);
    if (done_ == block_end_) {
      numbers_ = words_;
      words_ += (scales_.bytes + zero_points_.bytes) * kPanelWidth;
      block_end_ += block_depth_;
    }
    done_ += group_;
    return true;
  }

  // Adds its products with a group of each row. They are those of the panel that lies `offset` bytes further.
  template <int kRows>
  HWY_INLINE void add(int64_t offset, const RoundedGroup* const (&rows)[kRows], Vec (*totals)[2]) const {
    typename Products::Sums sums[kRows][2];
    for (int r = 0; r < kRows; ++r) sums[r][0] = sums[r][1] = Products::start(rows[r]->start);
    add_half_group<Products, Reader>(words_ + offset, rows, 0, sums);
    if (HWY_LIKELY(group_ > 16)) add_half_group<Products, Reader>(words_ + offset + kHalfBytes, rows, 16, sums);

    const std::byte* list = numbers_ + offset;
    Vec scales[2];
    take_numbers(scales_, list, scales);
    HWY_UNROLL(8)
    for (int i = 0; i < 2 * kRows; ++i) {
      const Vec sum = hn::ConvertTo(kTag, Products::total(sums[i / 2][i % 2])) * splat(rows[i / 2]->scale);
      totals[i / 2][i % 2] = hn::MulAdd(sum, scales[i % 2], totals[i / 2][i % 2]);
    }
    if (zero_points_.bytes == 0) return;
    Vec zero_points[2];
    take_numbers(kRows > 1 ? kFloatList : zero_points_, list, zero_points);
    HWY_UNROLL(8)
    for (int i = 0; i < 2 * kRows; ++i) {
      Vec& total = totals[i / 2][i % 2];
      total = hn::NegMulAdd(zero_points[i % 2] * scales[i % 2], splat(rows[i / 2]->total), total);
    }
  }

 private:
  static constexpr int64_t kHalfBytes = 8 * kVectorBytes / Reader::kQuads;

  ListForm scales_;
  ListForm zero_points_;
  int64_t depth_;
  int64_t block_depth_;
  int64_t group_;
  const std::byte* words_;
  const std::byte* numbers_ = nullptr;
  int64_t done_ = 0;  // Steps, with the present group's.
  int64_t block_end_ = 0;
};

template <typename Products, typename Reader>
void multiply_rounded_row(const NarrowPanels& panels, const PanelStreams& streams, const RoundedGroup* input) {
  StreamTotals totals(streams);
  GroupWalk<Products, Reader> walk(panels, panels.form.scales, panels.form.zero_points, streams.panel);
  for (const RoundedGroup* row[] = {input}; walk.advance(); ++row[0]) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < streams.count; ++i) walk.add(i * streams.panel_stride, row, &totals[i]);
  }
  totals.finish();
}

template <typename Products>
void multiply_rounded_tile(const NarrowPanels& panels, const RoundedTile& tile) {
  const RoundedGroup* rows[kRoundedTileRows];
  Vec totals[kRoundedTileRows][2];
  for (int r = 0; r < kRoundedTileRows; ++r) {
    const std::byte* biases = tile.panel;
    take_numbers(kFloatList, biases, totals[r]);
    rows[r] = tile.input + r * tile.groups;
  }
  GroupWalk<Products, QuadReader<8, 0>> walk(panels, kFloatList,
                                             panels.form.zero_points.bytes > 0 ? kFloatList : ListForm{}, tile.panel);
  for (uintptr_t ahead = tile.ahead; walk.advance(); ahead += 64) {
    fetch_to_second_level(ahead);
    walk.add(0, rows, totals);
    for (const RoundedGroup*& row : rows) ++row;
  }
  HWY_UNROLL(1)
  for (int r = 0; r < kRoundedTileRows; ++r) store_outputs(totals[r], tile.output + r * tile.stride, tile.outputs);
}

template <typename Products, int kBits, int kOffset, bool kStartsInHalves = false>
constexpr RoundedKernels kRoundedKernelsOf = {
    round_row<kOffset, kStartsInHalves>, multiply_rounded_row<Products, QuadReader<kBits, kOffset>>,
    unpack_panel<QuadReader<kBits, kOffset>>, multiply_rounded_tile<Products>};

RoundedKernels own_rounded_kernels(const Cpu& cpu, NarrowType type) {
  const bool has_nibbles = bits_of(type) <= 4;
#if HWY_ARCH_X86
  if (cpu.has_dot_product && has_nibbles) return kRoundedKernelsOf<bytes::DotProducts, 4, 8>;
  if (cpu.has_dot_product) return kRoundedKernelsOf<bytes::DotProducts, 8, 128>;
#else
  if (takes_nibble_microkernels(cpu, type)) {
    RoundedKernels kernels = {round_row<0, false>};
    set_nibble_microkernels(cpu, kernels);
    return kernels;
  }
#if HWY_ARCH_ARM_A64
  if (cpu.has_dot_product) return kRoundedKernelsOf<bytes::DotProducts, 8, 0>;
#endif
#endif
  if (has_nibbles) return kRoundedKernelsOf<bytes::NibbleProducts, 4, 8, bytes::kNibblesStartInHalves>;
  return kRoundedKernelsOf<bytes::ByteProducts, 8, 0>;
}

#else

RoundedKernels own_rounded_kernels(const Cpu& /*cpu*/, NarrowType /*type*/) { return {}; }

#endif

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

RoundedKernels rounded_kernels(const Cpu& cpu, NarrowType type) {
  return PITH_SIMD(cpu, own_rounded_kernels)(cpu, type);
}

}  // namespace pith::kernels
#endif
