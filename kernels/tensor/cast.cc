#include "kernels/tensor/cast.h"

#include <limits>
#include <type_traits>

#include "kernels/tensor/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/cast.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// Both return how many elements they converted. SSE2 has no instruction for float16, and converts none.
constexpr bool kHasFloat16 = HWY_TARGET != HWY_SSE2;
constexpr hn::Rebind<hwy::float16_t, Tag> kHalves;

int64_t widen_float16(int64_t count, const void* from, float* to) {
  int64_t i = 0;
  for (; kHasFloat16 && i + kLanes <= count; i += kLanes) {
    store(hn::PromoteTo(kTag, hn::LoadU(kHalves, static_cast<const hwy::float16_t*>(from) + i)), to + i);
  }
  return i;
}

int64_t narrow_to_float16(int64_t count, const float* from, void* to) {
  int64_t i = 0;
  for (; kHasFloat16 && i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(kHalves, load(from + i)), kHalves, static_cast<hwy::float16_t*>(to) + i);
  }
  return i;
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {
namespace {

template <typename To, typename From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (x > -0x1p63 && x < 0x1p63) return static_cast<To>(static_cast<int64_t>(x));
    if (std::is_same_v<To, uint64_t> && x > 0) return x < 0x1p64 ? static_cast<To>(x) : std::numeric_limits<To>::max();
    if (x > 0) return static_cast<To>(std::numeric_limits<int64_t>::max());
    return x < 0 ? static_cast<To>(std::numeric_limits<int64_t>::min()) : To{};
  } else {
    return static_cast<To>(x);
  }
}

template <typename From, typename To, typename Function>
void each(int64_t count, const void* from, void* to, Function function) {
  for (int64_t i = 0; i < count; ++i) static_cast<To*>(to)[i] = function(static_cast<const From*>(from)[i]);
}

// Every conversion passes through the wide type that holds its source exactly, so that it rounds only once.
template <typename Wide>
void narrow(int64_t count, const Wide* from, Element type, void* to) {
  const auto plain = [&]<typename To>(To) { each<Wide, To>(count, from, to, convert<To, Wide>); };
  switch (type) {
    case Element::kFloat32: plain(float{}); return;
    case Element::kFloat64: plain(double{}); return;
    case Element::kInt64: plain(int64_t{}); return;
    case Element::kBool:
      each<Wide, uint8_t>(count, from, to, [](Wide x) { return static_cast<uint8_t>(x != 0); });
      return;
    case Element::kFloat16:
      each<Wide, uint16_t>(count, from, to, [](Wide x) { return to_float16(static_cast<float>(x)); });
      return;
    case Element::kBfloat16:
      each<Wide, uint16_t>(count, from, to, [](Wide x) { return to_bfloat16(static_cast<float>(x)); });
      return;
    default: with_size(element_size(type), plain);
  }
}

template <typename From, typename Wide, typename Widen>
void through(int64_t count, const void* from, Element type, void* to, Widen widen) {
  constexpr int64_t kChunk = 256;
  Wide wide[kChunk];
  for (int64_t i = 0; i < count; i += kChunk) {
    const int64_t size = std::min(kChunk, count - i);
    each<From, Wide>(size, static_cast<const From*>(from) + i, wide, widen);
    narrow(size, wide, type, static_cast<std::byte*>(to) + i * element_size(type));
  }
}

void cast_scalar(int64_t count, Element from_type, const void* from, Element type, void* to) {
  const auto integer = [&]<typename T>(T) { through<T, int64_t>(count, from, type, to, convert<int64_t, T>); };
  switch (from_type) {
    case Element::kFloat32: narrow(count, static_cast<const float*>(from), type, to); return;
    case Element::kFloat64: narrow(count, static_cast<const double*>(from), type, to); return;
    case Element::kInt64: narrow(count, static_cast<const int64_t*>(from), type, to); return;
    case Element::kUint64: narrow(count, static_cast<const uint64_t*>(from), type, to); return;
    case Element::kFloat16: through<uint16_t, float>(count, from, type, to, from_float16); return;
    case Element::kBfloat16: through<uint16_t, float>(count, from, type, to, from_bfloat16); return;
    case Element::kBool:
      through<uint8_t, int64_t>(count, from, type, to, [](uint8_t x) { return x != 0 ? 1 : 0; });
      return;
    case Element::kUint8: integer(uint8_t{}); return;
    case Element::kInt8: integer(int8_t{}); return;
    case Element::kUint16: integer(uint16_t{}); return;
    case Element::kInt16: integer(int16_t{}); return;
    case Element::kUint32: integer(uint32_t{}); return;
    case Element::kInt32: integer(int32_t{}); return;
    case Element::kNeighbourMap: return;
  }
}

}  // namespace

void cast(const Machine& machine, int64_t count, Element from_type, const void* from, Element to_type, void* to) {
  const auto source = [&](int64_t i) -> const void* {
    return static_cast<const std::byte*>(from) + i * element_size(from_type);
  };
  const auto target = [&](int64_t i) -> void* { return static_cast<std::byte*>(to) + i * element_size(to_type); };
  machine.threads->for_ranges(count, 1, [&](int, int64_t begin, int64_t end) {
    if (from_type == Element::kFloat16 && to_type == Element::kFloat32) {
      begin += PITH_SIMD(machine.cpu, widen_float16)(end - begin, source(begin), static_cast<float*>(target(begin)));
    } else if (from_type == Element::kFloat32 && to_type == Element::kFloat16) {
      begin += PITH_SIMD(machine.cpu, narrow_to_float16)(end - begin, static_cast<const float*>(source(begin)),
                                                         target(begin));
    }
    cast_scalar(end - begin, from_type, source(begin), to_type, target(begin));
  });
}

}  // namespace pith::kernels
#endif
