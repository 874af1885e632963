#include "kernels/integer/layer.h"
#include "kernels/integer/widening.h"

namespace pith::kernels {
namespace {

int64_t packed_bytes(const Cpu& cpu, const IntegerLayer& layer) {
  return padded_bytes<float>(layer.float_method->packed_floats(cpu, layer.shape));
}

void pack(const Cpu& cpu, const IntegerLayer& layer, const IntegerWeights& weights, std::byte* workspace,
          std::byte* packed) {
  auto* values = reinterpret_cast<float*>(workspace);
  dequantize_weights(cpu, layer.shape, weights, values);
  layer.float_method->pack(cpu, layer.shape, values, weights.bias, reinterpret_cast<float*>(packed));
}

Widening widening_of(const Cpu& cpu, const IntegerLayer& layer) {
  Threads alone;
  return {layer.window, layer.shape.inputs(), layer.shape.outputs,
          layer.float_method->scratch_bytes({cpu, &alone}, layer.shape, layer.window)};
}

int64_t scratch_bytes(const Machine& machine, const IntegerLayer& layer) {
  return widening_of(machine.cpu, layer).scratch_bytes(machine);
}

void run(const IntegerConvolution& job) {
  const IntegerLayer& layer = job.layer;
  widening_of(job.machine.cpu, layer)
      .run(job.machine, {job.input, job.from, job.output, layer.to, job.scratch}, [&](const Widening::Piece& piece) {
        layer.float_method->run({piece.machine,
                                 layer.shape,
                                 piece.window,
                                 reinterpret_cast<const float*>(job.packed),
                                 piece.input,
                                 {layer.activation},
                                 piece.output,
                                 piece.scratch});
      });
}

}  // namespace

void dequantize_weights(const Cpu& cpu, const FilterShape& shape, const IntegerWeights& weights, float* values) {
  for (int64_t output = 0; output < shape.outputs; ++output) {
    const Levels levels = {weights.type, weights.scale(output),
                           weights.zero(output) + (weights.type == Element::kInt8 ? 0 : 128)};
    dequantize(cpu, levels, shape.depth(), weights.levels + output * shape.depth(), values + output * shape.depth());
  }
}

const IntegerMethod kWideningMethod = {packed_bytes, sizeof(float), pack, scratch_bytes, run};

}  // namespace pith::kernels
