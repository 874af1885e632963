#include "kernels/tensor/softmax.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Status infer(Call& call) {
  call.output().shape = call.input(0).shape;
  int axis = 0;
  return resolve_axis(call, call.as<format::Softmax>().axis(), call.input(0).rank(), axis);
}

Status run(Call& call) {
  const auto& softmax = call.as<format::Softmax>();
  const Tensor& x = call.input(0);
  const kernels::AxisView view = view_along(x.shape, positive_axis(softmax.axis(), x.rank()));
  if (x.type == Element::kFloat64) {
    kernels::softmax(view, softmax.logarithm(), x.as<double>(), call.output().as<double>());
  } else {
    kernels::softmax(*call.machine, view, softmax.logarithm(), x.as<float>(), call.output().as<float>());
  }
  return Status::kOk;
}

std::optional<Reach> reach(const Call& call, size_t input, Lines output) {
  return reach_along(call, call.as<format::Softmax>().axis(), input, output);
}

}  // namespace

extern const Op kSoftmaxOp = {
    .operands = {kFloat | type_bit(Element::kFloat64) | kMayOverwrite}, .infer = infer, .run = run, .reach = reach};

}  // namespace pith::runtime
