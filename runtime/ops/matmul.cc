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

// b may be a cache, whose strides can change at any run.
kernels::MatMul describe_product(const Call& call) {
  const Shape& a = call.input(0).shape;
  const Shape& b = call.input(1).shape;
  const Shape layout = call.input(1).layout();
  const Shape& output = call.output().shape;
  kernels::MatMul product = {call.input(0).type,
                             a[a.rank - 2],
                             a.back(),
                             output.back(),
                             call.as<format::MatMul>().transpose_b(),
                             layout.back(),
                             {}};
  if (batch_of(b).count() == 1) {
    product.rows *= batch_of(output).count();  // One b serves every row, and is packed once.
    return product;
  }
  for (int back = 3; back <= output.rank; ++back) {
    const auto stride = [&](const Shape& sizes, const Shape& room) {
      return back <= sizes.rank && sizes[sizes.rank - back] != 1 ? room.stride(sizes.rank - back) : 0;
    };
    product.batches.add_outer(output[output.rank - back], {stride(a, a), stride(b, layout), stride(output, output)});
  }
  return product;
}

Status prepare(Call& call) {
  call.scratch_bytes = kernels::matmul_scratch_bytes(*call.machine, describe_product(call));
  return Status::kOk;
}

Status run(Call& call) {
  kernels::matmul(*call.machine, describe_product(call), call.input(0).data, call.input(1).data, call.output().data,
                  call.scratch);
  return Status::kOk;
}

}  // namespace

extern const Op kMatMulOp = {
    .operands = {kNumber, kNumber | kLikeFirst | kMayHaveRoom}, .infer = infer, .prepare = prepare, .run = run};

}  // namespace pith::runtime
