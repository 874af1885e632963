#include "kernels/dense/phases.h"
#include "kernels/integer/layer.h"

namespace pith::kernels {
namespace {

// Calls visit(phase, its layer, where its weights are), and returns the size of them all.
template <typename Visit>
int64_t for_phases(const Cpu& cpu, const IntegerLayer& layer, const Visit& visit) {
  int64_t offset = 0;
  for (int64_t number = 0; number < phase_count(layer.window); ++number) {
    const Phase phase(layer.shape, layer.window, number);
    const IntegerLayer part = {phase.shape, phase.window, layer.activation, layer.to, nullptr, layer.has_small_weights};
    visit(phase, part, offset);
    offset += round_up(kIntegerGemmMethod.packed_bytes(cpu, part), kAlignment);
  }
  return offset;
}

int64_t result_bytes(const IntegerLayer& part) {
  return padded_bytes<std::byte>(part.window.output_pixels() * part.shape.outputs * element_size(part.to.type));
}

int64_t packed_bytes(const Cpu& cpu, const IntegerLayer& layer) {
  return for_phases(cpu, layer, [](const Phase&, const IntegerLayer&, int64_t) {});
}

void pack(const Cpu& cpu, const IntegerLayer& layer, const IntegerWeights& weights, std::byte* workspace,
          std::byte* packed) {
  IntegerWeights taken = weights;
  taken.levels = reinterpret_cast<const uint8_t*>(workspace);
  for_phases(cpu, layer, [&](const Phase& phase, const IntegerLayer& part, int64_t offset) {
    phase.take_weights(cpu, 1, weights.levels, workspace);
    kIntegerGemmMethod.pack(cpu, part, taken, nullptr, packed + offset);
  });
}

int64_t scratch_bytes(const Machine& machine, const IntegerLayer& layer) {
  int64_t most = 0;
  for_phases(machine.cpu, layer, [&](const Phase&, const IntegerLayer& part, int64_t) {
    if (part.window.output_pixels() > 0)
      most = std::max(most, result_bytes(part) + kIntegerGemmMethod.scratch_bytes(machine, part));
  });
  return most;
}

void run(const IntegerConvolution& job) {
  for_phases(job.machine.cpu, job.layer, [&](const Phase& phase, const IntegerLayer& part, int64_t offset) {
    if (part.window.output_pixels() == 0) return;
    kIntegerGemmMethod.run(
        {job.machine, part, job.packed + offset, job.input, job.from, job.scratch, job.scratch + result_bytes(part)});
    phase.place(job.machine, element_size(part.to.type), job.scratch, job.output);
  });
}

}  // namespace

const IntegerMethod kIntegerTransposedMethod = {packed_bytes, 1, pack, scratch_bytes, run};

}  // namespace pith::kernels
