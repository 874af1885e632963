// TopK and Suppress.
#include "kernels/tensor/ranking.h"

#include "kernels/tensor/extremes.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Status check_top(Call& call) {
  call.outputs.back()->type = Element::kInt64;
  return call.require(call.outputs.size() == 2, "must have two outputs");
}

Status infer_top(Call& call) {
  Shape& result = call.output().shape = call.input(0).shape;
  int axis = 0;
  PITH_TRY(resolve_axis(call, call.as<format::TopK>().axis(), result.rank, axis));
  PITH_TRY(call.require(call.input(1).count() == 1, "k must be a single number"));
  const int64_t k = call.input(1).integers()[0];
  PITH_TRY(call.require(!call.knows(k) || (k >= 0 && (k <= result[axis] || !is_known(result[axis]))),
                        "cannot take the top {} of axis {} of {}", {k, axis, result}));
  result[axis] = call.size_from(k);
  call.output(1).shape = result;
  return Status::kOk;
}

kernels::AxisView top_view(const Call& call) {
  return view_along(call.input(0).shape, positive_axis(call.as<format::TopK>().axis(), call.input(0).rank()));
}

Status prepare_top(Call& call) {
  call.scratch_bytes = kernels::top_k_scratch_bytes(top_view(call).length);
  return Status::kOk;
}

Status run_top(Call& call) {
  kernels::top_k(call.machine->cpu, call.input(0).type, top_view(call), call.input(1).integers()[0],
                 call.as<format::TopK>().largest(), call.input(0).data, call.output().data,
                 call.output(1).as<int64_t>(), call.scratch);
  return Status::kOk;
}

Status check_suppress(Call& call) {
  call.output().type = Element::kInt64;
  return Status::kOk;
}

Status infer_suppress(Call& call) {
  const Shape& boxes = call.input(0).shape;
  const Shape& scores = call.input(1).shape;
  PITH_TRY(call.require(
      scores.rank == 3 && !conflict(boxes, {scores[0], scores[2], call.as<format::Suppress>().rotated() ? 6 : 4}),
      "boxes of shape {} do not fit scores of shape {}", {boxes, scores}));
  for (const Tensor* limit : call.inputs.subspan(2))
    PITH_TRY(call.require(!limit->shape.is_static() || limit->count() == 1, "its limits must be single numbers"));
  if (call.symbols != nullptr) call.output().shape = {call.symbols->fresh(), 3};
  return Status::kOk;
}

Status run_suppress(Call& call) {
  PITH_TRY(infer_suppress(call));
  const Shape& scores = call.input(1).shape;
  const kernels::Suppression rule = {*call.input(2).as<int64_t>(), *call.input(3).as<float>(),
                                     *call.input(4).as<float>(), call.as<format::Suppress>().centered(),
                                     call.as<format::Suppress>().rotated()};
  const int64_t lists = scores.count() == 0 ? 0 : scores[0] * scores[1];
  std::byte* memory = nullptr;
  PITH_TRY(
      call.workspace(0,
                     kernels::padded_bytes<int64_t>(scores[2]) +
                         kernels::padded_bytes<int64_t>(3 * lists * std::clamp<int64_t>(rule.most_boxes, 0, scores[2])),
                     memory));
  auto* order = kernels::take<int64_t>(memory, scores[2]);
  auto* rows = reinterpret_cast<std::array<int64_t, 3>*>(memory);
  int64_t count = 0;
  for (int64_t list = 0; list < lists; ++list) {
    const int64_t image = list / scores[1];
    const int64_t kept = kernels::suppress(*call.machine, rule, scores[2],
                                           call.input(0).as<float>() + image * scores[2] * rule.box_floats(),
                                           call.input(1).as<float>() + list * scores[2], order);
    for (int64_t i = 0; i < kept; ++i) rows[count++] = {image, list % scores[1], order[i]};
  }
  PITH_TRY(call.size_output(0, {count, 3}));
  std::copy_n(rows, count, call.output().as<std::array<int64_t, 3>>());
  return Status::kOk;
}

}  // namespace

extern const Op kTopKOp = {.operands = {kNumber, kIndex | kDecidesShape},
                           .most_outputs = 2,
                           .check = check_top,
                           .infer = infer_top,
                           .prepare = prepare_top,
                           .run = run_top};
extern const Op kSuppressOp = {.operands = {kFloat, kFloat, kIndex, kFloat, kFloat},
                               .traits = kSizesItself,
                               .check = check_suppress,
                               .infer = infer_suppress,
                               .run = run_suppress};

}  // namespace pith::runtime
