#include "kernels/integer/reduce.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  const auto& table = call.as<format::IntegerReduce>();
  PITH_TRY(call.require(table.reduce() != nullptr && table.reduce()->kind() <= format::ReduceKind::Max,
                        "its function is unknown"));
  PITH_TRY(check_quantization(call, table.x(), type_bit(call.input(0).type)));
  PITH_TRY(check_quantization(call, table.to(), kQuantized | kFloat));
  call.output().type = quantization_of(table.to()).type;
  return Status::kOk;
}

Status infer(Call& call) {
  const auto& table = call.as<format::IntegerReduce>();
  const Shape& x = call.input(0).shape;
  PITH_TRY(call.require(table.begin() >= 0 && table.begin() <= table.end() && table.end() <= x.rank,
                        "axes {} to {} are out of range for {}", {table.begin(), table.end(), x}));
  Shape& result = call.output().shape = {};
  for (int axis = 0; axis < x.rank; ++axis) {
    const bool is_reduced = axis >= table.begin() && axis < table.end();
    if (!is_reduced || table.reduce()->keep_dims()) result.push_back(is_reduced ? 1 : x[axis]);
  }
  return Status::kOk;
}

Status run(Call& call) {
  const auto& table = call.as<format::IntegerReduce>();
  const Shape& x = call.input(0).shape;
  kernels::reduce_quantized(
      *call.machine,
      {static_cast<kernels::ReduceKind>(table.reduce()->kind()),
       {x.count(0, table.begin()), x.count(table.begin(), table.end()), x.count(table.end(), x.rank)},
       quantization_of(table.x()),
       quantization_of(table.to())},
      call.input(0).as<uint8_t>(), call.output().data);
  return Status::kOk;
}

}  // namespace

extern const Op kIntegerReduceOp = {.operands = {kQuantized}, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
