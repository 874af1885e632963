#include "runtime/ops/pixelwise.h"

namespace pith::runtime {
namespace {

// A window of one tap over the output. False unless that is of floats.
bool output_bands(const Call& call, Bands& bands) {
  const Tensor& y = call.output();
  bands.window.batch = y.shape[0];
  for (const int axis : {1, 2}) bands.window.axes[axis] = {y.shape[axis], y.shape[axis]};
  return y.type == Element::kFloat32;
}

}  // namespace

bool gathering_bands(const Call& call, Bands& bands) {
  bands.reads_whole = true;
  return output_bands(call, bands);
}

bool pixelwise_bands(const Call& call, Bands& bands) {
  return output_bands(call, bands) && call.input(0).type == Element::kFloat32 &&
         call.input(0).shape == call.output().shape;
}

BandOperand band_input(const Call& call, const Band& band, size_t input) {
  const Tensor& tensor = call.input(input);
  const Shape& whole = call.output().shape;
  BandOperand operand = {tensor.shape, band.input};
  int64_t offset = 0;
  for (const int axis : {0, 1}) {
    const int own = axis - (whole.rank - tensor.rank());
    if (own < 0 || tensor.shape[own] == 1) continue;
    offset += band.offset / whole.stride(axis) % whole[axis] * tensor.shape.stride(own);
    operand.shape[own] = axis == 0 ? 1 : band.window.axes[1].output;
  }
  if (input > 0) operand.data = tensor.as<std::byte>() + offset * tensor.element_bytes();
  return operand;
}

}  // namespace pith::runtime
