// Passes an integer layer's results through its table.
#include "kernels/integer/methods.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer/table.cc"
#include <hwy/foreach_target.h>

#include "kernels/integer/lookup-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

// It touches nothing outside the block, which another thread may be writing.
void look_up_rows(const uint8_t* entries, int32_t offset, Block block, uint8_t* results) {
  constexpr auto kBytes = ByteTable::kBytes;
  constexpr int64_t kWidth = 4 * kLanes;
  const ByteTable table(entries, offset);
  for (int64_t row = 0; row < block.rows; ++row, results += block.stride) {
    int64_t i = 0;
    HWY_UNROLL(1)
    for (; i + kWidth <= block.columns; i += kWidth)
      hn::StoreU(table(hn::LoadU(kBytes, results + i)), kBytes, results + i);
    const auto rest = static_cast<size_t>(block.columns - i);
    if (rest > 0) hn::StoreN(table(hn::LoadN(kBytes, results + i, rest)), kBytes, results + i, rest);
  }
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

void apply_table(const Cpu& cpu, const Quantization& to, const uint8_t* table, Block block, uint8_t* results) {
  if (table == nullptr) return;
  if (block.columns == block.stride) block = {1, block.rows * block.columns, 0};
  PITH_SIMD(cpu, look_up_rows)(table, to.offset(), block, results);
}

}  // namespace pith::kernels
#endif
