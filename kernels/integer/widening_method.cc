// Integer layers that run on a float method, between a Dequantize and a Quantize of a few lines at a time.
#include "kernels/dense/methods.h"
#include "kernels/integer/methods.h"
#include "kernels/integer/widening.h"
#include "kernels/layer/costs.h"
#include "kernels/pruned/method.h"

namespace pith::kernels {
namespace {

Widening widening_of(const Method& inner, const Cpu& cpu, const Layer& layer) {
  Threads alone;
  return {layer.window, layer.shape.inputs(), layer.shape.outputs, inner.scratch_bytes({cpu, &alone}, layer)};
}

void run_widened(const Method& inner, const LayerRun& job) {
  widening_of(inner, job.machine.cpu, job.layer)
      .run(job.machine,
           {static_cast<const uint8_t*>(job.input), job.from, job.output, job.layer.output, job.scratch,
            job.layer.table},
           [&](const Widening::Piece& piece) {
             inner.run({piece.machine,
                        job.layer.over(piece.window),
                        job.packed,
                        piece.input,
                        {},
                        nullptr,
                        piece.output,
                        piece.scratch});
           });
}

template <const Method& kInner>
constexpr Method widened(const char* name, double (*cost)(const Cpu&, const Layer&)) {
  return {
      .name = name,
      .supports =
          [](const Cpu& cpu, const Layer& layer) {
            return layer.output.type != Element::kInt32 && kInner.supports(cpu, layer);
          },
      .cost = cost,
      .packed_bytes = [](const Cpu& cpu, const Layer& layer) { return kInner.packed_bytes(cpu, layer); },
      .pack = [](const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* workspace,
                 std::byte* packed) { kInner.pack(cpu, layer, weights, workspace, packed); },
      .scratch_bytes =
          [](const Machine& machine, const Layer& layer) {
            return widening_of(kInner, machine.cpu, layer).scratch_bytes(machine);
          },
      .run = [](const LayerRun& job) { run_widened(kInner, job); },
      .is_sound = [](const Layer& layer,
                     const std::byte* packed) { return kInner.is_sound == nullptr || kInner.is_sound(layer, packed); }};
}

double sparse_cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kConversion = 3;  // For each vector on the way in or out.
  if (layer.forces_sparse) return 0;
  const auto elements =
      static_cast<double>(layer.window.output_pixels() * (layer.shape.inputs() + layer.shape.outputs));
  return kPrunedMethod.cost(cpu, layer) / costs_of(cpu).sparse_margin + kConversion * elements / cpu.lanes();
}

}  // namespace

constinit const Method kIntegerDepthwiseMethod = widened<kDepthwiseMethod>("int8 depthwise", direct_cost);
constinit const Method kIntegerSparseMethod = widened<kPrunedMethod>("int8 sparse", sparse_cost);

}  // namespace pith::kernels
