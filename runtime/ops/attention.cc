#include "kernels/dense/attention.h"

#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

// An operand as a batch of matrices.
struct Matrices {
  explicit Matrices(const Tensor* tensor, bool transposed = false) {
    const Shape shape = tensor != nullptr ? tensor->shape : Shape{};
    batch = shape.slice(0, std::max(shape.rank - 2, 0));
    if (shape.rank >= 2) rows = shape[shape.rank - 2];
    if (shape.rank >= 1) columns = shape.back();
    if (transposed) std::swap(rows, columns);
  }

  Shape batch;
  Dim rows = 1;
  Dim columns = 1;
};

struct Operands {
  explicit Operands(const Call& call)
      : queries(call.optional(0)),
        keys(call.optional(1), call.as<format::Attention>().transpose_keys()),
        values(call.optional(2)),
        mask(call.optional(3)) {}

  Matrices queries;
  Matrices keys;  // [depth, keys]
  Matrices values;
  Matrices mask;
};

Status infer(Call& call) {
  const auto [queries, keys, values, mask] = Operands(call);
  Shape scores;
  PITH_TRY(broadcast(call, {queries.rows, keys.columns}, {mask.rows, mask.columns}, scores));
  if (std::min({call.input(0).rank(), call.input(1).rank(), call.input(2).rank()}) < 2 ||
      conflict(queries.columns, keys.rows) || conflict(scores[1], values.rows)) {
    return call.fail("queries {}, keys {} and values {} do not fit together",
                     {call.input(0).shape, call.input(1).shape, call.input(2).shape});
  }
  Shape& result = call.output().shape = queries.batch;
  for (const Shape& batch : {keys.batch, mask.batch, values.batch})
    PITH_TRY(broadcast(call, Shape(result), batch, result));
  result.push_back(scores[0]);
  result.push_back(values.columns);
  return call.require(queries.columns != 0, "its queries have no depth");
}

Status prepare(Call& call) {
  const auto [queries, keys, values, mask] = Operands(call);
  const Matrices output(&call.output());
  const bool transposed = call.as<format::Attention>().transpose_keys();
  const auto size = [](const Matrices& operand) { return operand.rows * operand.columns; };
  PITH_TRY(call.require(Shape{values.rows, std::max<Dim>(keys.rows, 64)}.is_possible(), "it has too many keys"));
  const auto& job = call.kept<kernels::Attention>() = {
      .queries = output.rows,
      .keys = values.rows,
      .depth = keys.rows,
      .width = values.columns,
      .scale = call.as<format::Attention>().scale(),
      .query_stride = queries.rows == 1 ? 0 : queries.columns,
      .key_stride = keys.columns == 1 ? 0
                    : transposed      ? keys.rows
                                      : 1,
      .key_depth_stride = transposed ? 1 : keys.columns,
      .mask_query_stride = mask.rows == 1 ? 0 : mask.columns,
      .mask_key_stride = mask.columns == 1 ? 0 : 1,
      .heads = broadcast_walk<5>({&queries.batch, &keys.batch, &values.batch, &mask.batch, &output.batch}, output.batch,
                                 {size(queries), size(keys), size(values), size(mask), size(output)})};
  call.scratch_bytes = kernels::attention_scratch_bytes(*call.machine, job);
  return Status::kOk;
}

Status run(Call& call) {
  const auto& job = call.kept<kernels::Attention>();
  if (job.keys == 0) {
    std::fill_n(call.output().as<float>(), call.output().count(), 0.0F);
    return Status::kOk;
  }
  kernels::attend(
      *call.machine, job,
      {call.input(0).as<float>(), call.input(1).as<float>(), call.input(2).as<float>(), call.optional_floats(3)},
      call.output().as<float>(), call.scratch);
  return Status::kOk;
}

}  // namespace

extern const Op kAttentionOp = {.operands = {kFloat, kFloat, kFloat, kFloat | kOptional},
                                .state_bytes = sizeof(kernels::Attention),
                                .infer = infer,
                                .prepare = prepare,
                                .run = run};

}  // namespace pith::runtime
