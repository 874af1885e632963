#include "kernels/dense/deformable.h"
#include "runtime/ops/window.h"

namespace pith::runtime {
namespace {

enum Input : uint8_t { kX, kWeights, kBias, kOffsets, kMask };

Shape kernel_of(const Call& call) { return call.input(kWeights).shape.slice(1, call.input(kWeights).rank() - 1); }

Status check(Call& call) {
  const auto& conv = call.as<format::DeformConv>();
  PITH_TRY(call.require(conv.groups() >= 1 && conv.offset_groups() >= 1, "needs at least one group"));
  return check_window(call, conv.window());
}

Status infer(Call& call) {
  const auto& conv = call.as<format::DeformConv>();
  const Shape& weights = call.input(kWeights).shape;
  PITH_TRY(call.require(weights.rank >= 3 && weights.back() != 0, "its weights cannot have shape {}", {weights}));
  Shape& result = call.output().shape;
  PITH_TRY(infer_sliding(call, *conv.window(), kernel_of(call), false, result));
  const Dim inputs = result.back();
  const auto divides = [](int parts, Dim size) { return !is_known(size) || size % parts == 0; };
  PITH_TRY(call.require(!conflict(inputs, call.product(weights.back(), conv.groups())) &&
                            divides(conv.groups(), weights[0]) && divides(conv.offset_groups(), inputs),
                        "{} channels do not fit weights of shape {} in {} groups, with {} groups of offsets",
                        {inputs, weights, conv.groups(), conv.offset_groups()}));
  const Dim samples = call.product(call.product(kernel_of(call)), conv.offset_groups());
  for (const Input input : {kOffsets, kMask}) {
    if (call.optional(input) == nullptr) continue;
    result.back() = call.product(samples, input == kOffsets ? weights.rank - 2 : 1);
    PITH_TRY(call.require(!conflict(call.input(input).shape, result), "needs {} of shape {}, channels last, not {}",
                          {input == kOffsets ? "offsets" : "a mask", result, call.input(input).shape}));
  }
  result.back() = weights[0];
  return call.require(call.optional(kBias) == nullptr || !conflict(call.input(kBias).shape, Shape{weights[0]}),
                      "its bias does not fit {} outputs", {weights[0]});
}

Status prepare(Call& call) {
  const auto& conv = call.as<format::DeformConv>();
  const auto& layer = call.kept<kernels::Deformable>() = {resolve_sliding(call, *conv.window(), kernel_of(call)).window,
                                                          kernel_of(call).rank,
                                                          call.input(kX).shape.back(),
                                                          call.output().shape.back(),
                                                          conv.groups(),
                                                          conv.offset_groups()};
  call.scratch_bytes = kernels::deformable_scratch_bytes(*call.machine, layer);
  return Status::kOk;
}

Status run(Call& call) {
  kernels::convolve_deformably(
      *call.machine, call.kept<kernels::Deformable>(),
      {call.input(kX).as<float>(), call.input(kWeights).as<float>(), call.optional_floats(kBias),
       call.input(kOffsets).as<float>(), call.optional_floats(kMask), call.output().as<float>()},
      call.scratch);
  return Status::kOk;
}

}  // namespace

extern const Op kDeformConvOp = {.operands = {kFloat, kFloat, kFloat | kOptional, kFloat, kFloat | kOptional},
                                 .state_bytes = sizeof(kernels::Deformable),
                                 .check = check,
                                 .infer = infer,
                                 .prepare = prepare,
                                 .run = run};

}  // namespace pith::runtime
