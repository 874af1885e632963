#include "runtime/ops/cache.h"

namespace pith::runtime {
namespace {

enum AppendInput : uint8_t { kPast, kRows, kRowStarts, kRowEnds, kLength };

Status infer_append(Call& call) {
  const Shape& past = call.input(kPast).shape;
  Shape& result = call.output().shape = call.input(kRows).shape;
  if (result.rank == 4 && past.rank == 4) result[2] = past[2];
  if (result.rank != 4 || conflict(result, past))
    return call.fail("cannot append {} to a cache of shape {}", {call.input(kRows).shape, past});
  for (const AppendInput list : {kRowStarts, kRowEnds}) {
    const Dim count = call.product(call.input(list).shape);
    PITH_TRY(call.require(count == 1 || !conflict(count, result[0]), "it has {} lengths for a batch of {}",
                          {count, result[0]}));
  }
  PITH_TRY(call.require(call.input(kLength).count() == 1, "its total length has shape {}, but must be a single value",
                        {call.input(kLength).shape}));
  const int64_t length = *call.input(kLength).as<int64_t>();
  result[2] =
      call.knows(length) && is_known(past[2]) ? std::max(call.size_from(length), past[2]) : call.symbols->fresh();
  return Status::kOk;
}

int64_t of_batch(const Tensor& list, int64_t index) { return list.as<int64_t>()[list.count() == 1 ? 0 : index]; }

Status run_append(Call& call) {
  const Tensor& past = call.input(kPast);
  const Tensor& rows = call.input(kRows);
  Tensor& present = call.output();
  const Dim length = present.shape[2];
  const Dim size = present.shape[3];
  for (int64_t i = 0; i < present.shape[0]; ++i) {
    const int64_t start = of_batch(call.input(kRowStarts), i);
    const int64_t end = of_batch(call.input(kRowEnds), i);
    PITH_TRY(call.require(start >= 0 && start <= past.shape[2] && end > 0 && end <= length,
                          "its seqlens_k does not fit its past of {} and its total_sequence_length of {}",
                          {past.shape[2], *call.input(kLength).as<int64_t>()}));
  }
  // In place, what the past has after the new rows stays, and a rehearsal changes none of it.
  const bool is_in_place = present.owner != nullptr;
  if (is_in_place) PITH_TRY(grow_in_place(call, 2));
  const Dim held = is_in_place ? past.shape[2] : 0;
  const Dim untouched = call.is_rehearsal() ? held : 0;
  for (int64_t head = 0; head < present.shape.count(0, 2); ++head) {
    const int64_t start = of_batch(call.input(kRowStarts), head / present.shape[1]);
    const int64_t end = std::min(start + rows.shape[2], length);
    float* target = present.as<float>() + head * present.layout()[2] * size;
    if (!is_in_place) std::copy_n(past.as<float>() + head * past.shape[2] * size, start * size, target);
    if (const int64_t first = std::max(start, untouched); first < end) {
      std::copy_n(rows.as<float>() + (head * rows.shape[2] + first - start) * size, (end - first) * size,
                  target + first * size);
    }
    std::fill(target + std::max(end, held) * size, target + length * size, 0.0F);
  }
  return Status::kOk;
}

}  // namespace

extern const Op kAppendOp = {.operands = {kFloat | kNeedsNoSlack, kFloat, kIndex, kIndex, kIndex | kDecidesShape},
                             .infer = infer_append,
                             .run = run_append,
                             .growing_axis = [](const Call&) { return 2; }};

}  // namespace pith::runtime
