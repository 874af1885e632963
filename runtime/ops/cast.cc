#include "runtime/ops/cast.h"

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

void cast_elements(int64_t count, Element from_type, const void* from, Element to_type, void* to) {
  kernels::Threads alone;
  kernels::cast({{}, &alone}, count, from_type, from, to_type, to);
}

extern const Op kCastOp = {.operands = {kAnyType}, .check = check, .run = run, .reach = broadcast_reach};

}  // namespace pith::runtime
