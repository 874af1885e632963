#include "kernels/tensor/roi_align.h"

#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

Status check(Call& call) {
  const auto& how = call.as<format::RoiAlign>();
  return call.require(how.height() >= 1 && how.width() >= 1 && how.samples() >= 0 && how.samples() <= 1024,
                      "its output size or sampling ratio is out of range");
}

Status infer(Call& call) {
  const auto& how = call.as<format::RoiAlign>();
  const Shape& x = call.input(0).shape;
  const Shape& images = call.input(2).shape;
  PITH_TRY(call.require(x.rank == 4 && x[1] != 0 && x[2] != 0, "cannot take regions of {}", {x}));
  PITH_TRY(call.require(images.rank == 1 && !conflict(call.input(1).shape, {images[0], 4}),
                        "boxes of shape {} do not fit batch indices of shape {}", {call.input(1).shape, images}));
  call.output().shape = {call.input(1).shape[0], how.height(), how.width(), x[3]};
  return Status::kOk;
}

Status run(Call& call) {
  const auto& table = call.as<format::RoiAlign>();
  const Shape& x = call.input(0).shape;
  const kernels::RoiAlign how = {
      {x[1], x[2]},   {table.height(), table.width()}, x[3], table.samples(), table.scale(), table.half_pixel(),
      table.maximum()};
  for (int64_t i = 0; i < call.output().shape[0]; ++i) {
    const int64_t image = call.input(2).integers()[i];
    PITH_TRY(call.require(image >= 0 && image < x[0], "box {} is in image {} of {}", {i, image, x[0]}));
    const bool is_sound = kernels::align_region(*call.machine, how, call.input(0).as<float>() + image * x.stride(0),
                                                call.input(1).as<float>() + 4 * i,
                                                call.output().as<float>() + i * call.output().shape.stride(0));
    PITH_TRY(call.require(is_sound, "box {} is too large, or not finite", {i}));
  }
  return Status::kOk;
}

}  // namespace

extern const Op kRoiAlignOp = {.operands = {kFloat, kFloat, kIndex}, .check = check, .infer = infer, .run = run};

}  // namespace pith::runtime
