// What the kernels that read narrow panels share.
#if defined(PITH_KERNELS_NARROW_PANELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_NARROW_PANELS_INL_H_
#undef PITH_KERNELS_NARROW_PANELS_INL_H_
#else
#define PITH_KERNELS_NARROW_PANELS_INL_H_
#endif

#include "kernels/base/simd-inl.h"
#include "kernels/narrow/panels.h"
#include "kernels/narrow/streams.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

inline constexpr int64_t kPanelWidth = 2 * kLanes;
inline constexpr int64_t kVectorBytes = 4 * kLanes;

using WordTag = hn::Rebind<int32_t, Tag>;
using Words = hn::Vec<WordTag>;
inline constexpr WordTag kWordTag;

HWY_INLINE Words load_words(const std::byte* from) {
  return hn::LoadU(kWordTag, reinterpret_cast<const int32_t*>(from));
}

// Reads a panel's biases, or a block's scales or zero points, and moves past them.
HWY_INLINE void take_numbers(const ListForm& form, const std::byte*& next, Vec (&numbers)[2]) {
  if (form.bytes == 4) {
    for (int v = 0; v < 2; ++v) numbers[v] = load(reinterpret_cast<const float*>(next) + v * kLanes);
  } else {
    const Words mask = hn::Set(kWordTag, static_cast<int32_t>(0x80000000U | 0x7FFFU << form.shift));
    for (int v = 0; v < 2; ++v) {
      const auto codes = hn::LoadU(hn::Rebind<int16_t, Tag>(), reinterpret_cast<const int16_t*>(next) + v * kLanes);
      const Words bits = hn::ShiftLeftSame(hn::PromoteTo(kWordTag, codes), form.shift) & mask;
      numbers[v] = hn::BitCast(kTag, bits + hn::Set(kWordTag, static_cast<int32_t>(form.base)));
    }
  }
  next += form.bytes * kPanelWidth;
}

inline constexpr ListForm kFloatList = {4};

// For a kernel that streams weights from memory, at each word. The hardware's prefetcher stops at the end of a page.
HWY_INLINE void fetch_words_ahead(const std::byte* words) {
  constexpr uintptr_t kAhead = 512;  // Bytes. With four streams, Zen 3 is slower from 1024 on.
  for (uintptr_t line = 0; line < 2 * kVectorBytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside every object.
    hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(words) + kAhead + line));
  }
}

// Of the first `count` outputs of a panel.
HWY_INLINE void store_outputs(const Vec (&results)[2], float* to, int64_t count) {
  float all[kPanelWidth];
  const bool fits = count >= kPanelWidth;
  for (int v = 0; v < 2; ++v) store(results[v], (fits ? to : all) + v * kLanes);
  if (HWY_UNLIKELY(!fits)) std::memcpy(to, all, static_cast<size_t>(count) * sizeof(float));
}

// The results of one row for each stream. They start as the biases.
class StreamTotals {
 public:
  HWY_INLINE explicit StreamTotals(const PanelStreams& streams) : streams_(streams) {
    HWY_UNROLL(1)
    for (int64_t i = 0; i < streams.count; ++i) {
      const std::byte* biases = streams.panel + i * streams.panel_stride;
      take_numbers(kFloatList, biases, totals_[i]);
    }
  }

  HWY_INLINE Vec (&operator[](int64_t stream))[2] { return totals_[stream]; }

  HWY_INLINE void finish() const {
    HWY_UNROLL(1)
    for (int64_t i = 0, first = 0; i < streams_.count; ++i, first += streams_.output_stride)
      store_outputs(totals_[i], streams_.output + first, streams_.outputs - first);
  }

 private:
  const PanelStreams& streams_;
  Vec totals_[kStreams][2];
};

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
