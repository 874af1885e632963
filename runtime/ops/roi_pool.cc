#include "kernels/tensor/roi_pool.h"

#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

constexpr int64_t kBoxNumbers = 5;

Status check(Call& call) {
  const auto& how = call.as<format::RoiPool>();
  return call.require(how.height() >= 1 && how.width() >= 1, "its output size is out of range");
}

Status infer(Call& call) {
  const auto& how = call.as<format::RoiPool>();
  const Shape& x = call.input(0).shape;
  const Shape& boxes = call.input(1).shape;
  PITH_TRY(call.require(x.rank == 4, "cannot take regions of {}", {x}));
  PITH_TRY(call.require(boxes.rank == 2 && !conflict(boxes[1], kBoxNumbers),
                        "its boxes have shape {}, but must be rows of an image and two corners", {boxes}));
  call.output().shape = {boxes[0], how.height(), how.width(), x[3]};
  return Status::kOk;
}

Status run(Call& call) {
  const auto& table = call.as<format::RoiPool>();
  const Shape& x = call.input(0).shape;
  const kernels::RoiPool how = {{x[1], x[2]}, {table.height(), table.width()}, x[3], table.scale()};
  for (int64_t i = 0; i < call.output().shape[0]; ++i) {
    const float* box = call.input(1).as<float>() + kBoxNumbers * i;
    PITH_TRY(call.require(box[0] >= 0 && static_cast<double>(box[0]) < static_cast<double>(x[0]),
                          "box {} is in none of the {} images", {i, x[0]}));
    const float* image = call.input(0).as<float>() + static_cast<int64_t>(box[0]) * x.stride(0);
    const bool is_sound = kernels::pool_region(*call.machine, how, image, box + 1,
                                               call.output().as<float>() + i * call.output().shape.stride(0));
    PITH_TRY(call.require(is_sound, "box {} is too large, or not finite", {i}));
  }
  return Status::kOk;
}

}  // namespace

extern const Op kRoiPoolOp = {.operands = {kFloat, kFloat}, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
