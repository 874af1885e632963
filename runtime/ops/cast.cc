#include "kernels/tensor/cast.h"
#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  call.output().type = static_cast<Element>(call.as<format::Cast>().to());
  return call.require(call.output().element_bytes() > 0, "its target type is unknown");
}

Status run(Call& call) {
  const Tensor& x = call.input(0);
  kernels::cast(*call.machine, x.count(), x.type, x.data, call.output().type, call.output().data);
  return Status::kOk;
}

}  // namespace

extern const Op kCastOp = {.operands = {kAnyType}, .check = check, .run = run};

}  // namespace pith::runtime
