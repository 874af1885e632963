#include "kernels/integer/requantize.h"
#include "runtime/ops/activation.h"
#include "runtime/ops/axes.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {
namespace {

enum Input : size_t { kA, kB, kAddend };

Status check(Call& call) {
  const auto& rule = call.as<format::Requantize>();
  PITH_TRY(call.require(rule.kind() <= format::BinaryKind::PRelu, "its function is unknown"));
  PITH_TRY(check_quantization(call, rule.a(), type_bit(call.input(kA).type)));
  if (call.optional(kB) != nullptr) PITH_TRY(check_quantization(call, rule.b(), type_bit(call.input(kB).type)));
  PITH_TRY(call.require(call.optional(kB) != nullptr || call.optional(kAddend) == nullptr, "input 1 is missing"));
  PITH_TRY(check_quantization(call, rule.to(), kQuantized));
  call.output().type = quantization_of(rule.to()).type;
  return check_activation(call, rule.activation());
}

const Shape& second_shape(const Call& call) { return call.input(call.optional(kB) != nullptr ? kB : kA).shape; }

Status infer(Call& call) {
  if (call.optional(kAddend) != nullptr && conflict(call.input(kAddend).shape, second_shape(call)))
    return call.fail("its addend {} is not shaped like {}", {call.input(kAddend).shape, second_shape(call)});
  return broadcast(call, call.input(kA).shape, second_shape(call), call.output().shape);
}

Status prepare(Call& call) {
  const Shape& result = call.output().shape;
  call.kept<kernels::BinaryWalk>() =
      broadcast_walk<3>({&call.input(kA).shape, &second_shape(call), &result}, result, {1, 1, 1});
  return Status::kOk;
}

Status run(Call& call) {
  const auto& rule = call.as<format::Requantize>();
  const Tensor* b = call.optional(kB);
  kernels::requantize(
      *call.machine,
      {quantization_of(rule.a()), quantization_of(b != nullptr ? rule.b() : nullptr), quantization_of(rule.to()),
       activation_of(rule.activation()), static_cast<kernels::BinaryKind>(rule.kind())},
      call.kept<kernels::BinaryWalk>(), call.input(kA).data, b != nullptr ? b->data : nullptr,
      call.optional_floats(kAddend), call.output().as<uint8_t>());
  return Status::kOk;
}

constexpr uint32_t kOperand = kQuantized | kFloat | kMayOverwrite;

}  // namespace

extern const Op kRequantizeOp = {.operands = {kOperand, kOperand | kOptional, kFloat | kOptional},
                                 .state_bytes = sizeof(kernels::BinaryWalk),
                                 .check = check,
                                 .infer = infer,
                                 .prepare = prepare,
                                 .run = run,
                                 .reach = broadcast_reach};

}  // namespace pith::runtime
