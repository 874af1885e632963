#include "kernels/integer/max_pool.h"
#include "kernels/integer/widening.h"
#include "runtime/ops/pool.h"
#include "runtime/ops/quantization.h"
#include "runtime/ops/window.h"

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

bool only_selects(const Call& call) {
  const auto& table = call.as<format::IntegerPool>();
  return table.pool()->kind() == format::PoolKind::Max && quantization_of(table.x()) == quantization_of(table.to());
}

Status prepare(Call& call) {
  const kernels::Pooling& pooling = call.kept<kernels::Pooling>() = pooling_of(as_float(call));
  call.scratch_bytes = only_selects(call) ? kernels::max_pool_scratch_bytes(*call.machine, pooling)
                                          : widening_of(pooling).scratch_bytes(*call.machine);
  return Status::kOk;
}

Status run(Call& call) {
  const auto& table = call.as<format::IntegerPool>();
  const auto& pooling = call.kept<kernels::Pooling>();
  if (only_selects(call)) {
    kernels::max_pool_bytes(*call.machine, pooling, quantization_of(table.x()).offset(), call.input(0).as<uint8_t>(),
                            call.output().as<uint8_t>(), call.scratch);
    return Status::kOk;
  }
  widening_of(pooling).run(*call.machine,
                           {call.input(0).as<uint8_t>(), quantization_of(table.x()), call.output().data,
                            quantization_of(table.to()), call.scratch},
                           [&](const kernels::Widening::Piece& piece) {
                             kernels::pool(piece.machine, pooling.part(piece.window), piece.input, piece.output);
                           });
  return Status::kOk;
}

std::optional<Reach> reach(const Call& call, size_t /*input*/, Lines output) {
  return window_reach(call, call.kept<kernels::Pooling>().window, output);
}

}  // namespace

extern const Op kIntegerPoolOp = {.operands = {kQuantized},
                                  .state_bytes = sizeof(kernels::Pooling),
                                  .check = check,
                                  .infer = infer,
                                  .prepare = prepare,
                                  .run = run,
                                  .reach = reach};

}  // namespace pith::runtime
