// A transposed convolution, float or integer, as an ordinary convolution for each of its phases. The packed weights are
// the bias, for the outputs that no tap reaches, and then each phase's.
#include "kernels/dense/methods.h"
#include "kernels/dense/panels.h"
#include "kernels/integer/methods.h"
#include "kernels/layer/costs.h"
#include "kernels/layer/phases.h"

namespace pith::kernels {
namespace {

using MethodOfPhase = const Method& (*)(const Cpu&, const Layer&);

const Method& float_method(const Cpu& cpu, const Layer& part) {
  return kDepthwiseMethod.supports(cpu, part) ? kDepthwiseMethod : kGemmMethod;
}

const Method& integer_method(const Cpu& /*cpu*/, const Layer& /*part*/) { return kIntegerGemmMethod; }

// Steps through a layer's phases.
class Parts {
 public:
  Parts(const Cpu& cpu, const Layer& whole, MethodOfPhase method_of)
      : layer(whole), cpu_(cpu), whole_(whole), method_of_(method_of), end_(padded_bytes<float>(whole.shape.outputs)) {
    layer.is_transposed = false;
  }

  bool next() {
    offset = end_;
    if (++number_ == phase_count(whole_.window)) return false;
    const Phase own = phase();
    layer.shape = own.shape;
    layer.window = own.window;
    method = &method_of_(cpu_, layer);
    end_ += round_up(method->packed_bytes(cpu_, layer), kAlignment);
    return true;
  }

  [[nodiscard]] Phase phase() const { return {whole_.shape, whole_.window, number_}; }
  [[nodiscard]] bool is_empty() const { return layer.window.output_pixels() == 0; }
  [[nodiscard]] int64_t result_bytes() const {
    return padded_bytes<std::byte>(layer.window.output_pixels() * layer.shape.outputs *
                                   element_size(layer.output.type));
  }

  Layer layer;
  const Method* method = nullptr;
  int64_t offset = 0;  // Of its packed weights. After the last phase, their end.

 private:
  const Cpu& cpu_;
  const Layer& whole_;
  MethodOfPhase method_of_;
  int64_t number_ = -1;
  int64_t end_;
};

template <MethodOfPhase kMethodOf>
int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  Parts parts(cpu, layer, kMethodOf);
  while (parts.next()) continue;
  return parts.offset;
}

template <MethodOfPhase kMethodOf>
void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* workspace, std::byte* packed) {
  for (int64_t i = 0; i < layer.shape.outputs; ++i)
    reinterpret_cast<float*>(packed)[i] = weights.bias != nullptr ? weights.bias[i] : 0;
  Weights taken = weights;
  taken.floats = reinterpret_cast<const float*>(workspace);
  taken.narrow.values = workspace;
  for (Parts part(cpu, layer, kMethodOf); part.next();) {
    if (part.method->reads_narrow) {
      part.phase().take_weights(cpu, 1, weights.narrow.values, workspace);
    } else {
      part.phase().take_weights(cpu, sizeof(float), weights.floats, workspace);
    }
    part.method->pack(cpu, part.layer, taken, nullptr, packed + part.offset);
  }
}

// Whether the phases write straight into the output, a line at a time. Otherwise each is made whole and then spread
// out, which reads its weights only once, and fills its tiles however short the lines are.
bool runs_by_lines(const Cpu& cpu, const Layer& layer) {
  constexpr int64_t kShortestLine = 24;  // Input pixels: four tiles.
  const auto& [deep, down, across] = layer.window.axes;
  const bool has_small_weights =
      !outgrow_cache(cpu, layer.shape.outputs * layer.shape.depth() * int64_t{sizeof(float)});
  return !layer.shape.is_depthwise() && deep.input == 1 && deep.output == 1 && deep.kernel == 1 && deep.pad == 0 &&
         across.input >= kShortestLine && (has_small_weights || down.input == 1);
}

template <MethodOfPhase kMethodOf>
int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  int64_t most = 0;
  for (Parts part(machine.cpu, layer, kMethodOf); part.next();) {
    if (part.is_empty()) continue;
    const bool is_spread = !part.method->writes_with_room || !runs_by_lines(machine.cpu, layer);
    most = std::max(most, (is_spread ? part.result_bytes() : 0) + part.method->scratch_bytes(machine, part.layer));
  }
  return most;
}

template <MethodOfPhase kMethodOf>
void run_phases(const LayerRun& job) {
  for (Parts part(job.machine.cpu, job.layer, kMethodOf); part.next();) {
    if (part.is_empty()) continue;
    part.method->run({job.machine, part.layer, job.packed + part.offset, job.input, job.from, nullptr, job.scratch,
                      job.scratch + part.result_bytes()});
    part.phase().place(job.machine, element_size(job.layer.output.type), job.scratch, job.output);
  }
}

// Each phase's lines of that number, of one image. They lie together in the output, and read the same input.
void run_lines(const LayerRun& job, const Machine& machine, int64_t image, int64_t line, std::byte* scratch) {
  const auto& [deep, down, across] = job.layer.window.axes;
  const int64_t outputs = job.layer.shape.outputs;
  for (Parts part(machine.cpu, job.layer, float_method); part.next();) {
    Window& window = part.layer.window;
    if (part.is_empty() || line >= window.axes[1].output) continue;
    const WindowAxis::Part lines = window.axes[1].part(line, 1);
    window.batch = 1;
    window.axes[1] = lines.axis;
    const std::array<int64_t, 3> first = part.phase().first_output();
    const int64_t from = (image * down.input + lines.top) * across.input * job.layer.shape.inputs();
    const int64_t to = ((image * down.output + first[1] + line * down.stride) * across.output + first[2]) * outputs;
    part.method->run({.machine = machine,
                      .layer = part.layer,
                      .packed = job.packed + part.offset,
                      .input = static_cast<const float*>(job.input) + from,
                      .residual = nullptr,
                      .output = static_cast<float*>(job.output) + to,
                      .scratch = scratch,
                      .output_room = across.stride * outputs});
  }
}

void run_by_lines(const LayerRun& job) {
  const int64_t lines = divide_up(job.layer.window.axes[1].output, job.layer.window.axes[1].stride);
  const int64_t batch = job.layer.window.batch;
  if (lines == 1) {
    for (int64_t image = 0; image < batch; ++image) run_lines(job, job.machine, image, 0, job.scratch);
    return;
  }
  const int64_t thread_bytes = scratch_bytes<float_method>(job.machine, job.layer) / job.machine.threads->count();
  job.machine.for_tasks(batch * lines, [&](int thread, int64_t task) {
    Threads alone;
    run_lines(job, job.machine.with(alone), task / lines, task % lines, job.scratch + thread * thread_bytes);
  });
}

void run_floats(const LayerRun& run) {
  const Convolution job = Convolution::of(run);
  const int64_t channels = job.shape.outputs;
  if (!reaches_every_output(job.window)) {
    activate(job.machine.cpu, job.epilogue.activation, {1, channels, 0}, job.packed, nullptr, job.output);
    for (int64_t pixel = 1; pixel < job.window.output_pixels(); ++pixel)
      std::copy_n(job.output, channels, job.output + pixel * channels);
  }
  (runs_by_lines(job.machine.cpu, run.layer) ? run_by_lines : run_phases<float_method>)(run);
}

}  // namespace

const Method kTransposedMethod = {"",
                                  [](const Cpu&, const Layer& layer) { return layer.is_transposed; },
                                  direct_cost,
                                  packed_bytes<float_method>,
                                  pack<float_method>,
                                  scratch_bytes<float_method>,
                                  run_floats};

const Method kIntegerTransposedMethod = {
    .name = "int8",
    .supports = [](const Cpu&,
                   const Layer& layer) { return layer.is_transposed && reaches_every_output(layer.window); },
    .cost = direct_cost,
    .packed_bytes = packed_bytes<integer_method>,
    .pack = pack<integer_method>,
    .scratch_bytes = scratch_bytes<integer_method>,
    .run = run_phases<integer_method>,
    .reads_narrow = true};

}  // namespace pith::kernels
