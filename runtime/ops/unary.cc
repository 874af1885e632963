#include "runtime/ops/activation.h"

namespace pith::runtime {
namespace {

Status check(Call& call) { return check_activation(call, &call.as<format::Unary>()); }

Status run(Call& call) {
  const Tensor& x = call.input(0);
  kernels::unary(*call.machine, activation_of(&call.as<format::Unary>()), x.type, x.count(), x.data,
                 call.output().data);
  return Status::kOk;
}

}  // namespace

extern const Op kUnaryOp = {.operands = {kFloat | type_bit(Element::kFloat64) | kMayOverwrite},
                            .check = check,
                            .run = run,
                            .reach = broadcast_reach};

}  // namespace pith::runtime
