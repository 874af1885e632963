// Determinant and Invert.
#include "kernels/tensor/elimination.h"

#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

template <bool kInverts>
Status infer(Call& call) {
  const Shape& x = call.input(0).shape;
  PITH_TRY(call.require(x.rank >= 2 && !conflict(x.back(), x[x.rank - 2]), "needs square matrices, not {}", {x}));
  call.output().shape = kInverts ? x : x.slice(0, x.rank - 2);
  return Status::kOk;
}

Status prepare(Call& call) {
  const int64_t size = call.input(0).shape.back();
  call.scratch_bytes = kernels::padded_bytes<double>(size * size);
  return Status::kOk;
}

template <bool kInverts>
Status run(Call& call) {
  const Shape& x = call.input(0).shape;
  const int64_t size = x.back();
  auto* matrix = reinterpret_cast<double*>(call.scratch);
  for (int64_t i = 0, count = x.count(0, x.rank - 2); i < count; ++i) {
    std::copy_n(call.input(0).as<double>() + i * size * size, size * size, matrix);
    if constexpr (kInverts) {
      kernels::invert(*call.machine, size, matrix, call.output().as<double>() + i * size * size);
    } else {
      call.output().as<double>()[i] = kernels::determinant(*call.machine, size, matrix);
    }
  }
  return Status::kOk;
}

constexpr uint32_t kDouble = type_bit(Element::kFloat64);

}  // namespace

extern const Op kDeterminantOp = {.operands = {kDouble}, .infer = infer<false>, .prepare = prepare, .run = run<false>};
extern const Op kInvertOp = {.operands = {kDouble}, .infer = infer<true>, .prepare = prepare, .run = run<true>};

}  // namespace pith::runtime
