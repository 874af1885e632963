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

// The common casts go through four-byte lanes: floats for the float types, and int32 for the integers and bool. These
// functions take whole vectors, and give false for a type or a value that they leave to the plain loops.
constexpr hn::RebindToSigned<Tag> kWords;
using Words = hn::Vec<decltype(kWords)>;
constexpr hn::Rebind<hwy::float16_t, Tag> kHalves;
constexpr bool kHasFloat16 = HWY_TARGET != HWY_SSE2;

template <typename Visit>
HWY_INLINE bool for_vectors(int64_t count, const Visit& visit) {
  HWY_UNROLL(1)
  for (int64_t i = 0; i < count; i += kLanes) visit(i);
  return true;
}

bool load_lanes(int64_t count, Element type, const void* from, bool as_floats, float* to) {
  const auto give = [=](Words x, int64_t i)
                        HWY_ATTR { store(as_floats ? hn::ConvertTo(kTag, x) : hn::BitCast(kTag, x), to + i); };
  const auto widen = [=]<typename T>(T, int32_t most) HWY_ATTR {
    return for_vectors(count, [=](int64_t i) HWY_ATTR {
      const Words x = hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<T, Tag>(), static_cast<const T*>(from) + i));
      give(std::is_same_v<T, uint8_t> ? hn::Min(x, hn::Set(kWords, most)) : x, i);
    });
  };
  const auto* words = static_cast<const int32_t*>(from);
  switch (type) {
    case Element::kBool:
    case Element::kUint8: return widen(uint8_t{}, type == Element::kBool ? 1 : UINT8_MAX);
    case Element::kInt8: return widen(int8_t{}, 0);
    case Element::kInt16: return widen(int16_t{}, 0);
    case Element::kInt32: return for_vectors(count, [=](int64_t i) HWY_ATTR { give(hn::LoadU(kWords, words + i), i); });
    case Element::kInt64: {
      Words excess = hn::Zero(kWords);
      for_vectors(count, [&](int64_t i) HWY_ATTR {
        Words low;
        Words high;
        hn::LoadInterleaved2(kWords, words + 2 * i, low, high);
        excess = hn::Or(excess, hn::Xor(high, hn::BroadcastSignBit(low)));
        give(low, i);
      });
      return hn::AllTrue(kWords, hn::Eq(excess, hn::Zero(kWords)));
    }
    case Element::kFloat32: {
      auto fits = hn::FirstN(kTag, kLanes);
      for_vectors(count, [&](int64_t i) HWY_ATTR {
        const Vec x = load(static_cast<const float*>(from) + i);
        fits = hn::And(fits, hn::Lt(hn::Abs(x), splat(0x1p31F)));
        store(hn::BitCast(kTag, hn::ConvertInRangeTo(kWords, x)), to + i);
      });
      return hn::AllTrue(kTag, fits);
    }
    case Element::kFloat16:
      return kHasFloat16 && as_floats && for_vectors(count, [=](int64_t i) HWY_ATTR {
               store(hn::PromoteTo(kTag, hn::LoadU(kHalves, static_cast<const hwy::float16_t*>(from) + i)), to + i);
             });
    default: return false;
  }
}

bool store_lanes(int64_t count, const float* from, Element type, void* to) {
  constexpr hn::Rebind<uint8_t, Tag> kBytes;
  const auto words = [=](int64_t i) HWY_ATTR { return hn::BitCast(kWords, load(from + i)); };
  switch (type) {
    case Element::kBool:
    case Element::kUint8:
    case Element::kInt8:
      return for_vectors(count, [=](int64_t i) HWY_ATTR {
        const Words x = type == Element::kBool
                            ? hn::IfThenZeroElse(hn::Eq(words(i), hn::Zero(kWords)), hn::Set(kWords, 1))
                            : hn::And(words(i), hn::Set(kWords, UINT8_MAX));
        hn::StoreU(hn::DemoteTo(kBytes, x), kBytes, static_cast<uint8_t*>(to) + i);
      });
    case Element::kInt64:
      return for_vectors(count, [=](int64_t i) HWY_ATTR {
        hn::StoreInterleaved2(words(i), hn::BroadcastSignBit(words(i)), kWords, static_cast<int32_t*>(to) + 2 * i);
      });
    case Element::kFloat16:
      return kHasFloat16 && for_vectors(count, [=](int64_t i) HWY_ATTR {
               hn::StoreU(hn::DemoteTo(kHalves, load(from + i)), kHalves, static_cast<hwy::float16_t*>(to) + i);
             });
    default: return false;
  }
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

constexpr int64_t kCastAtOnce = 1024;  // Elements.

bool cast_vectors(const Cpu& cpu, int64_t count, Element from_type, const void* from, Element to_type, void* to) {
  using enum Element;
  const bool as_floats = to_type == kFloat32 || to_type == kFloat16;
  if (from_type == kFloat32 && as_floats)
    return PITH_SIMD(cpu, store_lanes)(count, static_cast<const float*>(from), to_type, to);
  if (to_type == kFloat64 || (from_type == kFloat32 && to_type == kBool)) return false;
  if (to_type == kFloat32 || to_type == kInt32)
    return PITH_SIMD(cpu, load_lanes)(count, from_type, from, as_floats, static_cast<float*>(to));
  alignas(kAlignment) float lanes[kCastAtOnce];
  return PITH_SIMD(cpu, load_lanes)(count, from_type, from, as_floats, lanes) &&
         PITH_SIMD(cpu, store_lanes)(count, lanes, to_type, to);
}

}  // namespace

void cast(const Machine& machine, int64_t count, Element from_type, const void* from, Element to_type, void* to) {
  const auto source = [&](int64_t i) -> const void* {
    return static_cast<const std::byte*>(from) + i * element_size(from_type);
  };
  const auto target = [&](int64_t i) -> void* { return static_cast<std::byte*>(to) + i * element_size(to_type); };
  machine.threads->for_ranges(count, 1, [&](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += kCastAtOnce) {
      const int64_t size = std::min(kCastAtOnce, end - i);
      int64_t done = size & -int64_t{machine.cpu.lanes()};
      if (done > 0 && !cast_vectors(machine.cpu, done, from_type, source(i), to_type, target(i))) done = 0;
      if (done < size) cast_scalar(size - done, from_type, source(i + done), to_type, target(i + done));
    }
  });
}

}  // namespace pith::kernels
#endif
