#include "runtime/ops/pixelwise.h"

namespace pith::runtime {

bool pixelwise_bands(const Call& call, Bands& bands) {
  const Tensor& x = call.input(0);
  if (x.type != Element::kFloat32 || call.output().type != x.type || call.output().shape != x.shape) return false;
  bands.window.batch = x.shape[0];
  for (const int axis : {1, 2}) bands.window.axes[axis] = {x.shape[axis], x.shape[axis]};
  return true;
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
