#include "kernels/tensor/binary.h"
#include "runtime/ops/axes.h"
#include "runtime/ops/pixelwise.h"

namespace pith::runtime {
namespace {

using format::BinaryKind;

#define PITH_KIND(name) static_assert(int(BinaryKind::name) == int(kernels::BinaryKind::k##name));
PITH_BINARY_KINDS(PITH_KIND)
#undef PITH_KIND

Status check(Call& call) {
  const BinaryKind kind = call.as<format::Binary>().kind();
  const Element type = call.input(0).type;
  PITH_TRY(call.require(is_valid(kind), "its function is unknown"));
  if (kind >= BinaryKind::Equal && kind <= BinaryKind::LessOrEqual) call.output().type = Element::kBool;
  PITH_TRY(call.require(type != Element::kBool || (kind >= BinaryKind::And && kind <= BinaryKind::Xor),
                        "takes numbers, not {}", {type}));
  const bool takes_bits = kind >= BinaryKind::And && kind <= BinaryKind::ShiftRight;
  return call.require(!takes_bits || (type != Element::kFloat32 && type != Element::kFloat64), "takes integers, not {}",
                      {type});
}

Status infer(Call& call) { return broadcast(call, call.input(0).shape, call.input(1).shape, call.output().shape); }

Status prepare(Call& call) {
  const Shape& result = call.output().shape;
  call.kept<kernels::BinaryWalk>() =
      broadcast_walk<3>({&call.input(0).shape, &call.input(1).shape, &result}, result, {1, 1, 1});
  return Status::kOk;
}

Status run(Call& call) {
  const bool defined = kernels::binary(
      *call.machine, static_cast<kernels::BinaryKind>(call.as<format::Binary>().kind()), call.input(0).type,
      call.kept<kernels::BinaryWalk>(), call.input(0).data, call.input(1).data, call.output().data);
  return call.require(defined, "an integer is divided by zero");
}

void run_band(const Call& call, const Band& band) {
  const BandOperand a = band_input(call, band, 0);
  const BandOperand b = band_input(call, band, 1);
  static_cast<void>(kernels::binary(
      band.machine, static_cast<kernels::BinaryKind>(call.as<format::Binary>().kind()), Element::kFloat32,
      broadcast_walk<3>({&a.shape, &b.shape, &a.shape}, a.shape, {1, 1, 1}), a.data, b.data, band.output));
}

constexpr uint32_t kOperand = kNumber | type_bit(Element::kUint64) | type_bit(Element::kBool) | kMayOverwrite;

}  // namespace

extern const Op kBinaryOp = {.operands = {kOperand, kOperand | kLikeFirst},
                             .state_bytes = sizeof(kernels::BinaryWalk),
                             .check = check,
                             .infer = infer,
                             .prepare = prepare,
                             .run = run,
                             .bands = pixelwise_bands,
                             .run_band = run_band,
                             .reach = broadcast_reach};

}  // namespace pith::runtime
