#include "kernels/tensor/binary.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  call.output().type = call.input(1).type;
  return call.require(call.input(1).type == call.input(2).type, "cannot choose between {} and {}",
                      {call.input(1).type, call.input(2).type});
}

Status infer(Call& call) {
  Shape& result = call.output().shape;
  PITH_TRY(broadcast(call, call.input(1).shape, call.input(2).shape, result));
  return broadcast(call, call.input(0).shape, result, result);
}

Status run(Call& call) {
  const Tensor& y = call.output();
  const auto walk = broadcast_walk<4>({&call.input(0).shape, &call.input(1).shape, &call.input(2).shape, &y.shape},
                                      y.shape, {1, 1, 1, 1});
  kernels::select(*call.machine, walk, y.element_bytes(), call.input(0).as<uint8_t>(), call.input(1).data,
                  call.input(2).data, y.data);
  return Status::kOk;
}

}  // namespace

extern const Op kSelectOp = {.operands = {type_bit(Element::kBool), kAnyType, kAnyType},
                             .check = check,
                             .infer = infer,
                             .run = run,
                             .reach = broadcast_reach};

}  // namespace pith::runtime
