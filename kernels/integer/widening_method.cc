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

double conversion_cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kConversion = 4;  // For each vector on the way in or out.
  const int64_t inputs = layer.shape.inputs() * layer.window.axes[1].stride * layer.window.axes[2].stride;
  return kConversion * static_cast<double>(layer.window.output_pixels()) *
         static_cast<double>(inputs + layer.shape.outputs) / cpu.lanes();
}

// A dense layer's float tile has empty lanes too. Its weights also grow fourfold, so it has to win clearly.
double handicap(const Cpu& cpu, const Layer& layer) {
  constexpr double kMargin = 1.25;
  const int64_t outputs = layer.shape.group_outputs();
  return kMargin * static_cast<double>(round_up(outputs, cpu.lanes())) / static_cast<double>(outputs);
}

template <const Method& kInner>
constexpr Method widened(const char* name, const char* family) {
  return {.name = name,
          .supports =
              [](const Cpu& cpu, const Layer& layer) {
                return layer.output.type != Element::kInt32 && kInner.supports(cpu, layer);
              },
          .cost =
              [](const Cpu& cpu, const Layer& layer) {
                if (&kInner == &kPrunedMethod && layer.forces_sparse) return 0.0;
                return kInner.cost(cpu, layer) * (&kInner == &kGemmMethod ? handicap(cpu, layer) : 1) +
                       conversion_cost(cpu, layer);
              },
          .packed_bytes = [](const Cpu& cpu, const Layer& layer) { return kInner.packed_bytes(cpu, layer); },
          .pack = [](const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* workspace,
                     std::byte* packed) { kInner.pack(cpu, layer, weights, workspace, packed); },
          .scratch_bytes =
              [](const Machine& machine, const Layer& layer) {
                return widening_of(kInner, machine.cpu, layer).scratch_bytes(machine);
              },
          .run = [](const LayerRun& job) { run_widened(kInner, job); },
          .suits_bands = true,
          .is_sound =
              [](const Cpu& cpu, const Layer& layer, const std::byte* packed) {
                return kInner.is_sound == nullptr || kInner.is_sound(cpu, layer, packed);
              },
          .family = family};
}

}  // namespace

constinit const Method kWidenedDepthwiseMethod = widened<kDepthwiseMethod>("int8 depthwise in float", "int8 depthwise");
constinit const Method kWidenedGemmMethod = widened<kGemmMethod>("int8 in float", "int8");
constinit const Method kWidenedSparseMethod = widened<kPrunedMethod>("int8 sparse in float", "int8 sparse");

}  // namespace pith::kernels
