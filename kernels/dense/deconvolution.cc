#include "kernels/dense/deconvolution.h"

#include "kernels/dense/phases.h"

namespace pith::kernels {
namespace {

// Calls visit(phase, where its weights are), and returns the size of the packed weights. They begin with the bias, for
// the outputs that no tap reaches.
template <typename Visit>
int64_t for_phases(const Cpu& cpu, const FilterShape& shape, const Window& window, const Visit& visit) {
  constexpr int64_t kAligned = kAlignment / int64_t{sizeof(float)};
  int64_t offset = round_up(shape.outputs, kAligned);
  for (int64_t number = 0; number < phase_count(window); ++number) {
    const Phase phase(shape, window, number);
    visit(phase, offset);
    offset += round_up(dense_method(phase.shape).packed_floats(cpu, phase.shape), kAligned);
  }
  return offset;
}

}  // namespace

int64_t deconvolution_packed_floats(const Cpu& cpu, const FilterShape& shape, const Window& window) {
  return for_phases(cpu, shape, window, [](const Phase&, int64_t) {});
}

void pack_deconvolution(const Cpu& cpu, const FilterShape& shape, const Window& window, const float* weights,
                        const float* bias, float* workspace, float* packed) {
  for (int64_t i = 0; i < shape.outputs; ++i) packed[i] = bias != nullptr ? bias[i] : 0;
  for_phases(cpu, shape, window, [&](const Phase& phase, int64_t offset) {
    phase.take_weights(cpu, sizeof(float), weights, workspace);
    dense_method(phase.shape).pack(cpu, phase.shape, workspace, bias, packed + offset);
  });
}

int64_t deconvolution_scratch_bytes(const Machine& machine, const FilterShape& shape, const Window& window) {
  int64_t most = 0;
  for_phases(machine.cpu, shape, window, [&](const Phase& phase, int64_t) {
    most = std::max(most, padded_bytes<float>(phase.window.output_pixels() * shape.outputs) +
                              dense_method(phase.shape).scratch_bytes(machine, phase.shape, phase.window));
  });
  return most;
}

void deconvolve(const Convolution& job) {
  const int64_t channels = job.shape.outputs;
  if (!reaches_every_output(job.window)) {
    activate(job.machine.cpu, job.epilogue.activation, {1, channels, 0}, job.packed, nullptr, job.output);
    for (int64_t pixel = 1; pixel < job.window.output_pixels(); ++pixel) {
      std::copy_n(job.output, channels, job.output + pixel * channels);
    }
  }
  for_phases(job.machine.cpu, job.shape, job.window, [&](const Phase& phase, int64_t offset) {
    if (phase.window.output_pixels() == 0) return;
    std::byte* scratch = job.scratch;
    auto* result = take<float>(scratch, phase.window.output_pixels() * channels);
    dense_method(phase.shape)
        .run({job.machine, phase.shape, phase.window, job.packed + offset, job.input, job.epilogue, result, scratch});
    phase.place(job.machine, sizeof(float), result, job.output);
  });
}

}  // namespace pith::kernels
