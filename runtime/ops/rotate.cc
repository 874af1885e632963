#include "kernels/dense/rotary.h"
#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Status infer_rotate(Call& call) {
  const Shape& x = call.output().shape = call.input(0).shape;
  const Shape& table = call.input(1).shape;
  const auto serves = [](Dim size, Dim wanted) { return size == 1 || !conflict(size, wanted); };
  if (x.rank != 4 || table.rank != 3 || conflict(table, call.input(2).shape) || !serves(table[0], x[0]) ||
      !serves(table[1], x[2])) {
    return call.fail("cannot rotate {} by cosines {} and sines {}", {x, table, call.input(2).shape});
  }
  return call.require(!is_known(table[2]) || !is_known(x[3]) || 2 * table[2] <= x[3],
                      "it would rotate more values than a head has");
}

Status run_rotate(Call& call) {
  const Shape& x = call.input(0).shape;
  const Shape& table = call.input(1).shape;
  const bool interleaved = call.as<format::Rotate>().interleaved();
  call.machine->threads->for_ranges(x[0] * x[1], x[2] * x[3], [&](int, int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head) {
      const int64_t first_angle = table[0] == 1 ? 0 : head / x[1] * table[1];
      for (int64_t i = 0; i < x[2]; ++i) {
        const int64_t angles = (first_angle + (table[1] == 1 ? 0 : i)) * table[2];
        const int64_t row = (head * x[2] + i) * x[3];
        kernels::rotate_pairs(x[3], table[2], interleaved, call.input(0).as<float>() + row,
                              call.input(1).as<float>() + angles, call.input(2).as<float>() + angles,
                              call.output().as<float>() + row);
      }
    }
  });
  return Status::kOk;
}

}  // namespace

extern const Op kRotateOp = {.operands = {kFloat, kFloat, kFloat}, .infer = infer_rotate, .run = run_rotate};

}  // namespace pith::runtime
