// softmax(scale * queries * keys + mask) * values, a few queries at a time, so that the scores never leave the cache.
#pragma once

#include "kernels/base/threads.h"
#include "kernels/base/walk.h"

namespace pith::kernels {

// The schema's Attention says what each part means. No size is zero.
struct Attention {
  enum Operand : uint8_t { kQueries, kKeys, kValues, kMask, kAdmitted, kRanges, kSinks, kOutput, kOperands };
  enum class NanRows : uint8_t { kStay, kZeroIfMasked, kZero };
  using Heads = Walk<kOperands>;

  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;  // Of a query and of a key.
  int64_t width = 0;  // Of a value.
  float scale = 1;
  float cap = 0;
  float filler = 0;
  NanRows nan_rows = NanRows::kStay;
  bool keys_are_rows = true;  // Otherwise they are the columns of their matrix.

  // Strides count elements, and are zero along an axis that is broadcast. Those of columns are zero or one.
  Heads::Offsets row_strides = {};
  Heads::Offsets column_strides = {};
  Heads heads;

  // Null where an operand is absent. Nothing past a key or a value is read.
  std::array<void*, kOperands> data = {};
};

// It does not depend on the data, or on the strides that are not zero.
int64_t attention_scratch_bytes(const Machine& machine, const Attention& attention);

void attend(const Machine& machine, const Attention& attention, std::byte* scratch);

}  // namespace pith::kernels
