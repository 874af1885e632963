#include "kernels/dense/deconvolution.h"

#include <numeric>

#include "kernels/tensor/copy.h"

namespace pith::kernels {
namespace {

// Taps this far apart reach the same outputs.
int64_t tap_period(const WindowAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }
int64_t phase_count(const WindowAxis& axis) { return std::min(axis.kernel, tap_period(axis)); }

struct Phase {
  FilterShape shape;
  Window window;                        // Of the ordinary convolution, whose taps are in reverse order.
  std::array<int64_t, 3> last_tap;      // Which of the original taps is its first.
  std::array<int64_t, 3> first_output;  // Its outputs lie a stride apart from here.
  int64_t packed_offset;
};

// The packed weights begin with the bias, for the outputs that no tap reaches.
int64_t bias_floats(const FilterShape& shape) { return round_up(shape.outputs, kAlignment / int64_t{sizeof(float)}); }

// Calls visit(phase) for each, and returns the size of the packed weights.
template <typename Visit>
int64_t for_phases(const Cpu& cpu, const FilterShape& shape, const Window& window, const Visit& visit) {
  const int64_t phases = phase_count(window.axes[0]) * phase_count(window.axes[1]) * phase_count(window.axes[2]);
  Phase phase = {shape, window, {}, {}, bias_floats(shape)};
  for (int64_t number = 0; number < phases; ++number) {
    int64_t rest = number;
    for (size_t i = 3; i-- > 0;) {
      const WindowAxis& axis = window.axes[i];
      const int64_t first_tap = rest % phase_count(axis);
      rest /= phase_count(axis);
      const int64_t taps = divide_up(axis.kernel - first_tap, tap_period(axis));
      const int64_t dilation = axis.dilation / std::gcd(axis.stride, axis.dilation);
      const int64_t origin = axis.position(0, first_tap);
      const int64_t skipped = divide_up(-origin, axis.stride);
      phase.shape.kernel[i] = taps;
      phase.last_tap[i] = first_tap + (taps - 1) * tap_period(axis);
      phase.first_output[i] = origin + skipped * axis.stride;
      const int64_t outputs = std::max<int64_t>(0, divide_up(axis.output - phase.first_output[i], axis.stride));
      phase.window.axes[i] = {axis.input, outputs, taps, 1, dilation, (taps - 1) * dilation - skipped};
    }
    visit(phase);
    phase.packed_offset += round_up(dense_method(phase.shape).packed_floats(cpu, phase.shape), kAlignment / 4);
  }
  return phase.packed_offset;
}

// Spreads a phase's dense result over the output.
void place(const Convolution& job, const Phase& phase, const float* result) {
  CopyWalk walk;
  walk.add_outer(job.shape.outputs, {1, 1});
  int64_t from = job.shape.outputs;
  int64_t to = from;
  float* target = job.output;
  for (size_t i = 3; i-- > 0;) {
    walk.add_outer(phase.window.axes[i].output, {from, to * job.window.axes[i].stride});
    target += phase.first_output[i] * to;
    from *= phase.window.axes[i].output;
    to *= job.window.axes[i].output;
  }
  walk.add_outer(job.window.batch, {from, to});
  strided_copy(job.machine, walk, sizeof(float), result, target);
}

}  // namespace

int64_t deconvolution_packed_floats(const Cpu& cpu, const FilterShape& shape, const Window& window) {
  return for_phases(cpu, shape, window, [](const Phase&) {});
}

void pack_deconvolution(const Cpu& cpu, const FilterShape& shape, const Window& window, const float* weights,
                        const float* bias, float* workspace, float* packed) {
  for (int64_t i = 0; i < shape.outputs; ++i) packed[i] = bias != nullptr ? bias[i] : 0;
  Threads one_thread;
  for_phases(cpu, shape, window, [&](const Phase& phase) {
    CopyWalk walk;
    walk.add_outer(shape.group_inputs, {1, 1});
    int64_t from = shape.group_inputs;
    int64_t to = from;
    const float* source = weights;
    for (size_t i = 3; i-- > 0;) {
      walk.add_outer(phase.shape.kernel[i], {-from * tap_period(window.axes[i]), to});
      source += phase.last_tap[i] * from;
      from *= shape.kernel[i];
      to *= phase.shape.kernel[i];
    }
    walk.add_outer(shape.outputs, {from, to});
    strided_copy({cpu, &one_thread}, walk, sizeof(float), source, workspace);
    dense_method(phase.shape).pack(cpu, phase.shape, workspace, bias, packed + phase.packed_offset);
  });
}

int64_t deconvolution_scratch_bytes(const Machine& machine, const FilterShape& shape, const Window& window) {
  int64_t most = 0;
  for_phases(machine.cpu, shape, window, [&](const Phase& phase) {
    most = std::max(most, padded_bytes<float>(phase.window.output_pixels() * shape.outputs) +
                              dense_method(phase.shape).scratch_bytes(machine, phase.shape, phase.window));
  });
  return most;
}

void deconvolve(const Convolution& job) {
  const int64_t channels = job.shape.outputs;
  if (std::ranges::any_of(job.window.axes, [](const WindowAxis& axis) { return phase_count(axis) < axis.stride; })) {
    activate(job.machine.cpu, job.epilogue.activation, {1, channels, 0}, job.packed, nullptr, job.output);
    for (int64_t pixel = 1; pixel < job.window.output_pixels(); ++pixel) {
      std::copy_n(job.output, channels, job.output + pixel * channels);
    }
  }
  for_phases(job.machine.cpu, job.shape, job.window, [&](const Phase& phase) {
    if (phase.window.output_pixels() == 0) return;
    std::byte* scratch = job.scratch;
    auto* result = take<float>(scratch, phase.window.output_pixels() * channels);
    dense_method(phase.shape)
        .run({job.machine, phase.shape, phase.window, job.packed + phase.packed_offset, job.input, job.epilogue, result,
              scratch});
    place(job, phase, result);
  });
}

}  // namespace pith::kernels
