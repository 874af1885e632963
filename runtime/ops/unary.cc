#include "runtime/ops/activation.h"
#include "runtime/ops/pixelwise.h"

namespace pith::runtime {
namespace {

Status check(Call& call) { return check_activation(call, &call.as<format::Unary>()); }

Status run(Call& call) {
  const Tensor& x = call.input(0);
  kernels::unary(*call.machine, activation_of(&call.as<format::Unary>()), x.type, x.count(), x.data,
                 call.output().data);
  return Status::kOk;
}

void run_band(const Call& call, const Band& band) {
  kernels::unary(band.machine, activation_of(&call.as<format::Unary>()), Element::kFloat32,
                 band_input(call, band, 0).shape.count(), band.input, band.output);
}

}  // namespace

extern const Op kUnaryOp = {.operands = {kFloat | type_bit(Element::kFloat64) | kMayOverwrite},
                            .check = check,
                            .run = run,
                            .bands = pixelwise_bands,
                            .run_band = run_band,
                            .reach = broadcast_reach};

}  // namespace pith::runtime
