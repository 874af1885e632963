// Looks a vector of bytes up in a table of 256. Highway includes this once for each instruction set.
//
// x64's shuffle reads a table of 16 by an index's low four bits, and gives zero if the index is negative. So each half
// of the table is held as 8 rows of differences, row i being the xor of the table's rows i and i - 1. The index less 16
// i is negative just for the rows past its own, so the xor of all 8 shuffles is its entry. The top bit picks the half.
#if defined(PITH_KERNELS_LOOKUP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PITH_KERNELS_LOOKUP_INL_H_
#undef PITH_KERNELS_LOOKUP_INL_H_
#else
#define PITH_KERNELS_LOOKUP_INL_H_
#endif

#include "kernels/base/simd-inl.h"
#include "kernels/integer/lookup.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {

class ByteTable {
 public:
  static constexpr hn::Repartition<uint8_t, Tag> kBytes = {};
  using Bytes = hn::Vec<hn::Repartition<uint8_t, Tag>>;

  // As for look_up().
  HWY_INLINE ByteTable(const uint8_t* table, int32_t offset) {
    constexpr hn::Full128<uint8_t> kRow;
    for (int at = 0; at < kTableEntries; at += 16) {
      auto row = hn::LoadU(kRow, table + (at ^ offset));
      if (kHoldsDifferences && at % 128 != 0) row = hn::Xor(row, hn::LoadU(kRow, table + (at ^ offset) - 16));
      hn::Store(row, kRow, rows_ + at);
    }
  }

  HWY_INLINE Bytes operator()(Bytes x) const {
#if HWY_ARCH_ARM_A64
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(rows_), x.raw);
    HWY_UNROLL(3)
    for (int at = 64; at < kTableEntries; at += 64)
      found = vqtbx4q_u8(found, vld1q_u8_x4(rows_ + at), (x - hn::Set(kBytes, static_cast<uint8_t>(at))).raw);
    return Bytes(found);
#elif HWY_ARCH_ARM_V7
    uint8x8_t found[2] = {};
    HWY_UNROLL(8)
    for (int at = 0; at < kTableEntries; at += 32, x = x - hn::Set(kBytes, 32)) {
      const uint8x8x4_t part = {
          {vld1_u8(rows_ + at), vld1_u8(rows_ + at + 8), vld1_u8(rows_ + at + 16), vld1_u8(rows_ + at + 24)}};
      found[0] = vtbx4_u8(found[0], part, vget_low_u8(x.raw));
      found[1] = vtbx4_u8(found[1], part, vget_high_u8(x.raw));
    }
    return Bytes(vcombine_u8(found[0], found[1]));
#elif HWY_TARGET == HWY_SSE2
    alignas(16) uint8_t bytes[16];
    hn::Store(x, kBytes, bytes);
    for (uint8_t& byte : bytes) byte = rows_[byte];
    return hn::Load(kBytes, bytes);
#else
    Bytes index = hn::And(x, hn::Set(kBytes, 127));
    Bytes lower = hn::Zero(kBytes);
    Bytes upper = hn::Zero(kBytes);
    HWY_UNROLL(8)
    for (int at = 0; at < 128; at += 16, index = index - hn::Set(kBytes, 16)) {
      lower = hn::Xor(lower, hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, rows_ + at), index));
      upper = hn::Xor(upper, hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, rows_ + 128 + at), index));
    }
    constexpr hn::Repartition<int8_t, Tag> kSigned;
    return hn::BitCast(kBytes, hn::IfNegativeThenElse(hn::BitCast(kSigned, x), hn::BitCast(kSigned, upper),
                                                      hn::BitCast(kSigned, lower)));
#endif
  }

 private:
  static constexpr bool kHoldsDifferences = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

  alignas(16) uint8_t rows_[kTableEntries];  // By the bits of the index, whatever its sign.
};

}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
