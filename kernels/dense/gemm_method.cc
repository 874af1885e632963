// Convolution as a matrix product on XNNPACK's microkernels: any rank, stride, dilation and grouping.
#include "kernels/dense/gemm.h"
#include "kernels/dense/methods.h"
#include "kernels/layer/costs.h"
#include "kernels/narrow/streams.h"

namespace pith::kernels {
namespace {

// Half of an AVX-512 vector of outputs takes 0.55 of the time in AVX2's tile (Ice Lake). A filter of one line keeps
// whole vectors, since other kernels read its panels too.
Panels group_panels(Cpu cpu, const FilterShape& shape) {
  if (cpu.isa == Isa::kAvx512 && 2 * shape.group_outputs() <= cpu.lanes() && shape.taps() > shape.kernel[2])
    cpu.isa = Isa::kAvx2;
  return {cpu, shape.group_outputs(), shape.depth()};
}

bool supports(const Cpu& /*cpu*/, const Layer& layer) { return !layer.is_transposed; }

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  return layer.shape.groups * group_panels(cpu, layer.shape).bytes();
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const Panels panels = group_panels(cpu, layer.shape);
  for (int64_t group = 0; group < layer.shape.groups; ++group) {
    const int64_t first = group * panels.outputs;
    panels.pack(cpu, {weights.floats + first * panels.depth, panels.depth, 1},
                weights.bias != nullptr ? weights.bias + first : nullptr,
                reinterpret_cast<float*>(packed) + group * panels.floats());
  }
}

// With no input channels there is only the bias, and the microkernels cannot run zero steps.
void write_bias(const Convolution& job, const Panels& panels) {
  const int64_t pixels = job.window.output_pixels();
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t group = 0; group < job.shape.groups; ++group) {
      std::copy_n(job.packed + group * panels.floats(), panels.outputs,
                  job.output + pixel * job.output_stride + group * panels.outputs);
    }
  }
  activate(job.machine.cpu, job.epilogue.activation, {pixels, job.shape.outputs, job.output_stride}, job.output,
           job.epilogue.residual, job.output);
}

void run(const LayerRun& layer_run) {
  const Convolution job = Convolution::of(layer_run);
  const Panels panels = group_panels(job.machine.cpu, job.shape);
  if (panels.depth == 0) return write_bias(job, panels);
  const bool is_one_row = job.window.output_pixels() == 1 && job.window.is_pointwise() && job.shape.groups == 1;
  const bool is_far = outgrow_cache(job.machine.cpu, panels.bytes());
  if (is_one_row && job.parts.empty() && (is_far || streams_near_panels(panels.outputs, panels.kernels.columns())))
    return stream_float_panels(job, panels.kernels.columns());
  run_gemm_layer(job, panels, {layer_run.packed, panels.offset(sizeof(float)), is_far});
}

bool reads_parts(const Cpu& /*cpu*/, const Layer& layer, InputParts parts) {
  constexpr int64_t kShortestSegment = 16;  // Channels. Each segment reloads a pointer for every row of a tile.
  const int64_t length = common_segment(parts);
  return layer.window.is_pointwise() && layer.shape.groups == 1 && length >= kShortestSegment &&
         layer.shape.group_inputs <= length * GemmRows::kMostSegments;
}

}  // namespace

const Method kGemmMethod = {.name = "gemm",
                            .supports = supports,
                            .cost = direct_cost,
                            .packed_bytes = packed_bytes,
                            .pack = pack,
                            .scratch_bytes = gemm_scratch_bytes,
                            .run = run,
                            .suits_bands = true,
                            .reads_parts = reads_parts,
                            .writes_with_room = true};

}  // namespace pith::kernels
