// Quantize, Dequantize and Requantize.
#include "runtime/ops/activation.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {
namespace {

Status infer(Call& call) {
  call.output().shape = call.input(0).shape;
  PITH_TRY(check_count(call, 1));
  return check_count(call, 2);
}

Status check_quantize(Call& call) {
  call.output().type = call.input(2).type;
  return Status::kOk;
}

Status run_quantize(Call& call) {
  const kernels::Quantization to = quantization_of(call.output().type, call.optional(1), call.optional(2));
  call.machine->threads->for_ranges(call.output().count(), 1, [&](int, int64_t begin, int64_t end) {
    kernels::quantize(call.machine->cpu, to, end - begin, call.input(0).as<float>() + begin,
                      call.output().as<uint8_t>() + begin);
  });
  return Status::kOk;
}

Status check_dequantize(Call& call) {
  call.output().type = Element::kFloat32;
  return Status::kOk;
}

Status run_dequantize(Call& call) {
  const kernels::Quantization from = quantization_of(call.input(0).type, call.optional(1), call.optional(2));
  call.machine->threads->for_ranges(call.output().count(), 1, [&](int, int64_t begin, int64_t end) {
    kernels::dequantize(call.machine->cpu, from, end - begin, call.input(0).as<uint8_t>() + begin,
                        call.output().as<float>() + begin);
  });
  return Status::kOk;
}

Status check_requantize(Call& call) {
  const auto& rule = call.as<format::Requantize>();
  PITH_TRY(check_quantization(call, rule.a(), type_bit(call.input(0).type)));
  if (call.optional(1) != nullptr) PITH_TRY(check_quantization(call, rule.b(), type_bit(call.input(1).type)));
  PITH_TRY(check_quantization(call, rule.to(), kQuantized));
  call.output().type = quantization_of(rule.to()).type;
  return check_activation(call, rule.activation());
}

Status infer_requantize(Call& call) {
  call.output().shape = call.input(0).shape;
  if (call.optional(1) == nullptr || !conflict(call.input(0).shape, call.input(1).shape)) return Status::kOk;
  return call.fail("cannot add {} to {}", {call.input(1).shape, call.input(0).shape});
}

Status run_requantize(Call& call) {
  const auto& rule = call.as<format::Requantize>();
  const bool adds = call.optional(1) != nullptr;
  kernels::requantize(*call.machine,
                      {quantization_of(rule.a()), quantization_of(adds ? rule.b() : nullptr),
                       quantization_of(rule.to()), activation_of(rule.activation())},
                      call.output().count(), call.input(0).as<uint8_t>(), adds ? call.input(1).as<uint8_t>() : nullptr,
                      call.output().as<uint8_t>());
  return Status::kOk;
}

}  // namespace

extern const Op kQuantizeOp = {
    .operands = {kFloat, kFloat, kQuantized}, .check = check_quantize, .infer = infer, .run = run_quantize};
extern const Op kDequantizeOp = {.operands = {kQuantized, kFloat, kQuantized | kLikeFirst},
                                 .check = check_dequantize,
                                 .infer = infer,
                                 .run = run_dequantize};
extern const Op kRequantizeOp = {.operands = {kQuantized | kMayOverwrite, kQuantized | kMayOverwrite | kOptional},
                                 .check = check_requantize,
                                 .infer = infer_requantize,
                                 .run = run_requantize};

}  // namespace pith::runtime
