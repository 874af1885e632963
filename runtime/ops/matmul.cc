#include "kernels/dense/matmul.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Shape batch_of(const Shape& matrices) { return matrices.slice(0, matrices.rank - 2); }

Status infer(Call& call) {
  const Shape& a = call.input(0).shape;
  const Shape& b = call.input(1).shape;
  const bool transposed = call.as<format::MatMul>().transpose_b();
  if (a.rank < 2 || b.rank < 2 || conflict(a.back(), b[b.rank - (transposed ? 1 : 2)])) {
    return call.fail("cannot multiply {} by {}{}", {a, transposed ? "the transpose of " : "", b});
  }
  Shape& result = call.output().shape;
  PITH_TRY(broadcast(call, batch_of(a), batch_of(b), result));
  result.push_back(a[a.rank - 2]);
  result.push_back(b[b.rank - (transposed ? 2 : 1)]);
  return Status::kOk;
}

Status prepare(Call& call) {
  const Shape& a = call.input(0).shape;
  const Shape a_batch = batch_of(a);
  const Shape b_batch = batch_of(call.input(1).shape);
  const Shape batch = batch_of(call.output().shape);
  const int64_t depth = a.back();
  const int64_t columns = call.output().shape.back();
  auto& product = call.kept<kernels::MatMul>() = {
      call.input(0).type, a[a.rank - 2], depth, columns, call.as<format::MatMul>().transpose_b(), {}};
  if (b_batch.count() == 1) {
    product.rows *= batch.count();  // One b serves every row, and is packed once.
  } else {
    product.batches = broadcast_walk<3>({&a_batch, &b_batch, &batch}, batch,
                                        {product.rows * depth, depth * columns, product.rows * columns});
  }
  call.scratch_bytes = kernels::matmul_scratch_bytes(*call.machine, product);
  return Status::kOk;
}

Status run(Call& call) {
  kernels::matmul(*call.machine, call.kept<kernels::MatMul>(), call.input(0).data, call.input(1).data,
                  call.output().data, call.scratch);
  return Status::kOk;
}

}  // namespace

extern const Op kMatMulOp = {.operands = {kNumber, kNumber | kLikeFirst},
                             .state_bytes = sizeof(kernels::MatMul),
                             .infer = infer,
                             .prepare = prepare,
                             .run = run};

}  // namespace pith::runtime
