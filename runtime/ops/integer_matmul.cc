#include "kernels/integer/matmul.h"
#include "runtime/ops/axes.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {
namespace {

enum Input : size_t { kA, kB, kScaleOfA, kZeroOfA, kScaleOfB, kZeroOfB };

Shape batch_of(const Shape& matrices) { return matrices.slice(0, matrices.rank - 2); }

Status check(Call& call) {
  const format::Levels* to = call.as<format::IntegerMatMul>().to();
  PITH_TRY(check_quantization(call, to, kQuantized | kFloat | type_bit(Element::kInt32)));
  call.output().type = quantization_of(to).type;
  return call.require(call.optional(kZeroOfB) == nullptr || call.input(kZeroOfB).type == call.input(kB).type,
                      "its second factor and that one's zero point differ in type");
}

Status infer(Call& call) {
  for (const Input input : {kScaleOfA, kZeroOfA, kScaleOfB, kZeroOfB}) PITH_TRY(check_count(call, input));
  const Shape& a = call.input(kA).shape;
  const Shape& b = call.input(kB).shape;
  const bool transposed = call.as<format::IntegerMatMul>().transpose_b();
  if (a.rank < 2 || b.rank < 2 || conflict(a.back(), b[b.rank - (transposed ? 1 : 2)]))
    return call.fail("cannot multiply {} by {}{}", {a, transposed ? "the transpose of " : "", b});
  Shape& result = call.output().shape;
  PITH_TRY(broadcast(call, batch_of(a), batch_of(b), result));
  result.push_back(a[a.rank - 2]);
  result.push_back(b[b.rank - (transposed ? 2 : 1)]);
  return Status::kOk;
}

Status load(Call&, Loading& loading) {
  loading.kernel = "int8";
  return Status::kOk;
}

Status prepare(Call& call) {
  const Shape& a = call.input(kA).shape;
  const Shape a_batch = batch_of(a);
  const Shape b_batch = batch_of(call.input(kB).shape);
  const Shape batch = batch_of(call.output().shape);
  auto& product = call.kept<kernels::IntegerMatMul>() = {a[a.rank - 2], a.back(), call.output().shape.back(),
                                                         call.as<format::IntegerMatMul>().transpose_b()};
  if (b_batch.count() == 1) {
    product.rows *= batch.count();  // One b serves every row, and is packed once.
  } else {
    product.batches = broadcast_walk<3>(
        {&a_batch, &b_batch, &batch}, batch,
        {product.rows * product.depth, product.depth * product.columns, product.rows * product.columns});
  }
  call.scratch_bytes = kernels::integer_matmul_scratch_bytes(*call.machine, product);
  return Status::kOk;
}

Status run(Call& call) {
  auto& product = call.kept<kernels::IntegerMatMul>();
  product.a = quantization_of(call.input(kA).type, call.optional(kScaleOfA), call.optional(kZeroOfA));
  product.b = quantization_of(call.input(kB).type, call.optional(kScaleOfB), call.optional(kZeroOfB));
  product.to = quantization_of(call.as<format::IntegerMatMul>().to());
  kernels::integer_matmul(*call.machine, product, call.input(kA).as<uint8_t>(), call.input(kB).as<uint8_t>(),
                          call.output().data, call.scratch);
  return Status::kOk;
}

}  // namespace

extern const Op kIntegerMatMulOp = {
    .operands = {kQuantized, kQuantized, kFloat | kOptional, kQuantized | kLikeFirst | kOptional, kFloat | kOptional,
                 kQuantized | kOptional},
    .state_bytes = sizeof(kernels::IntegerMatMul),
    .check = check,
    .infer = infer,
    .load = load,
    .prepare = prepare,
    .run = run};

}  // namespace pith::runtime
