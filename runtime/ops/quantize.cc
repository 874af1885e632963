// Quantize, Dequantize and QuantizeDynamically.
#include "kernels/integer/planes.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {
namespace {

Status infer(Call& call, bool transposes, bool to_last) {
  Shape& shape = call.output().shape = call.input(0).shape;
  if (transposes) {
    PITH_TRY(call.require(shape.rank >= 3, "cannot move the channels of {}", {shape}));
    std::rotate(shape.dims.begin() + 1, shape.dims.begin() + (to_last ? 2 : shape.rank - 1),
                shape.dims.begin() + shape.rank);
  }
  PITH_TRY(check_count(call, 1));
  return check_count(call, 2);
}

kernels::Planes planes_of(const Shape& shape) { return {shape[0], shape[1], shape.stride(1)}; }

void quantize_all(const Call& call, const kernels::Quantization& to) {
  call.machine->threads->for_ranges(call.output().count(), 1, [&](int, int64_t begin, int64_t end) {
    kernels::quantize(call.machine->cpu, to, end - begin, call.input(0).as<float>() + begin,
                      call.output().as<uint8_t>() + begin);
  });
}

Status check_quantize(Call& call) {
  call.output().type = call.input(2).type;
  return Status::kOk;
}

Status run_quantize(Call& call) {
  const kernels::Quantization to = quantization_of(call.output().type, call.optional(1), call.optional(2));
  if (call.as<format::Quantize>().transposes()) {
    kernels::quantize_planes(*call.machine, to, planes_of(call.input(0).shape), call.input(0).as<float>(),
                             call.output().as<uint8_t>());
  } else {
    quantize_all(call, to);
  }
  return Status::kOk;
}

Status check_dequantize(Call& call) {
  call.output().type = Element::kFloat32;
  return Status::kOk;
}

Status run_dequantize(Call& call) {
  const kernels::Quantization from = quantization_of(call.input(0).type, call.optional(1), call.optional(2));
  if (call.as<format::Dequantize>().transposes()) {
    kernels::dequantize_to_planes(*call.machine, from, planes_of(call.output().shape), call.input(0).as<uint8_t>(),
                                  call.output().as<float>());
    return Status::kOk;
  }
  call.machine->threads->for_ranges(call.output().count(), 1, [&](int, int64_t begin, int64_t end) {
    kernels::dequantize(call.machine->cpu, from, end - begin, call.input(0).as<uint8_t>() + begin,
                        call.output().as<float>() + begin);
  });
  return Status::kOk;
}

Status check_dynamic(Call& call) {
  PITH_TRY(call.require(call.outputs.size() == 3, "cannot have {} outputs", {call.outputs.size()}));
  call.output(0).type = call.output(2).type = Element::kUint8;
  return Status::kOk;
}

Status infer_dynamic(Call& call) {
  call.output(0).shape = call.input(0).shape;
  call.output(1).shape = call.output(2).shape = {};
  return Status::kOk;
}

Status run_dynamic(Call& call) {
  const Tensor& x = call.input(0);
  const kernels::Quantization to = kernels::spanning_quantization(call.machine->cpu, x.count(), x.as<float>());
  quantize_all(call, to);
  *call.output(1).as<float>() = to.scale;
  *call.output(2).as<uint8_t>() = static_cast<uint8_t>(to.zero_point);
  return Status::kOk;
}

template <typename Table>
std::optional<Reach> reach(const Call& call, size_t input, Lines output) {
  return call.as<Table>().transposes() ? std::nullopt : first_input_reach(call, input, output);
}

}  // namespace

extern const Op kQuantizeOp = {
    .operands = {kFloat, kFloat, kQuantized},
    .check = check_quantize,
    .infer = [](Call& call) { return infer(call, call.as<format::Quantize>().transposes(), true); },
    .run = run_quantize,
    .reach = reach<format::Quantize>};
extern const Op kDequantizeOp = {
    .operands = {kQuantized, kFloat, kQuantized | kLikeFirst},
    .check = check_dequantize,
    .infer = [](Call& call) { return infer(call, call.as<format::Dequantize>().transposes(), false); },
    .run = run_dequantize,
    .reach = reach<format::Dequantize>};
extern const Op kQuantizeDynamicallyOp = {
    .operands = {kFloat}, .most_outputs = 3, .check = check_dynamic, .infer = infer_dynamic, .run = run_dynamic};

}  // namespace pith::runtime
