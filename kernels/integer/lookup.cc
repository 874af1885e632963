#include "kernels/integer/lookup.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/lookup.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/lookup-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

void look_up_all(const uint8_t* entries, int32_t offset, int64_t count, const uint8_t* input, uint8_t* output) {
  constexpr int64_t kStep = 4 * kLanes;
  const ByteTable table(entries, offset);
  uint8_t tail[kStep];
  HWY_UNROLL(1)
  for (int64_t i = 0; i < count; i += kStep)
    hn::StoreU(table(hn::LoadU(ByteTable::kBytes, input + i)), ByteTable::kBytes,
               i + kStep <= count ? output + i : tail);
  if (const int64_t rest = count % kStep; rest > 0) std::memcpy(output + count - rest, tail, static_cast<size_t>(rest));
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void look_up(const Cpu& cpu, const uint8_t* table, int32_t offset, int64_t count, const uint8_t* input,
             uint8_t* output) {
  PITH_SIMD(cpu, look_up_all)(table, offset, count, input, output);
}

// Plain loads, because a gather instruction is slower than these on many CPUs.
void look_up_floats(const uint8_t* table, int32_t offset, int64_t count, const uint8_t* input, float* output) {
  constexpr int kHalf = kTableEntries / 2;
  float entries[kTableEntries];  // By the bits of the index, whatever its sign.
  for (const int at : {0, kHalf}) std::memcpy(entries + at, table + (at ^ offset) * sizeof(float), sizeof(entries) / 2);
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const float four[] = {entries[input[i]], entries[input[i + 1]], entries[input[i + 2]], entries[input[i + 3]]};
    std::memcpy(output + i, four, sizeof(four));
  }
  for (; i < count; ++i) output[i] = entries[input[i]];
}

}  // namespace pith::kernels
#endif
