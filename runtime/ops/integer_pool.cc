#include "kernels/integer/widening.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {

extern const Op kPoolOp;

namespace {

Call as_float(Call call) {
  call.attributes = call.as<format::IntegerPool>().pool();
  return call;
}

Status check(Call& call) {
  const auto& table = call.as<format::IntegerPool>();
  PITH_TRY(call.require(table.pool() != nullptr, "it holds no pool"));
  PITH_TRY(check_quantization(call, table.x(), type_bit(call.input(0).type)));
  PITH_TRY(check_quantization(call, table.to(), kQuantized));
  call.output().type = quantization_of(table.to()).type;
  Call inner = as_float(call);
  return kPoolOp.check(inner);
}

Status infer(Call& call) {
  Call inner = as_float(call);
  return kPoolOp.infer(inner);
}

kernels::Widening widening_of(const kernels::Pooling& pooling) {
  return {pooling.window, pooling.channels, pooling.channels, 0};
}

Status prepare(Call& call) {
  call.scratch_bytes =
      widening_of(call.kept<kernels::Pooling>() = pooling_of(as_float(call))).scratch_bytes(*call.machine);
  return Status::kOk;
}

Status run(Call& call) {
  const auto& table = call.as<format::IntegerPool>();
  const auto& pooling = call.kept<kernels::Pooling>();
  widening_of(pooling).run(*call.machine,
                           {call.input(0).as<uint8_t>(), quantization_of(table.x()), call.output().data,
                            quantization_of(table.to()), call.scratch},
                           [&](const kernels::Widening::Piece& piece) {
                             kernels::pool(piece.machine, pooling.part(piece.window), piece.input, piece.output);
                           });
  return Status::kOk;
}

}  // namespace

extern const Op kIntegerPoolOp = {.operands = {kQuantized},
                                  .state_bytes = sizeof(kernels::Pooling),
                                  .check = check,
                                  .infer = infer,
                                  .prepare = prepare,
                                  .run = run};

}  // namespace pith::runtime
