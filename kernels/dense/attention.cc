#include "kernels/dense/attention.h"

#include "kernels/dense/panels.h"
#include "kernels/tensor/softmax.h"

namespace pith::kernels {
namespace {

constexpr int64_t kBlock = 42;  // Queries at a time: whole tiles on every CPU.

int64_t thread_bytes(const Cpu& cpu, const Attention& job) {
  return padded_bytes<float>(Panels(cpu, job.keys, job.depth).floats()) +
         padded_bytes<float>(Panels(cpu, job.width, job.keys).floats()) +
         padded_bytes<float>(std::min(kBlock, job.queries) * job.keys);
}

void add_mask(const Cpu& cpu, const Attention& job, const float* mask, float* scores) {
  if (job.mask_key_stride != 0) return activate(cpu, {}, {1, job.keys, 0}, scores, mask, scores);
  for (int64_t key = 0; key < job.keys; ++key) scores[key] += *mask;
}

void attend_in_head(const Machine& machine, const Attention& job, const std::array<const float*, 4>& inputs,
                    int64_t begin, int64_t end, float* output, std::byte* scratch) {
  const Cpu& cpu = machine.cpu;
  const auto [queries, keys, values, mask] = inputs;
  const Panels key_panels(cpu, job.keys, job.depth);
  const Panels value_panels(cpu, job.width, job.keys);
  auto* packed_keys = take<float>(scratch, key_panels.floats());
  auto* packed_values = take<float>(scratch, value_panels.floats());
  auto* scores = reinterpret_cast<float*>(scratch);
  key_panels.pack(cpu, {keys, job.key_stride, job.key_depth_stride}, nullptr, packed_keys);
  value_panels.pack(cpu, {values, 1, job.width}, nullptr, packed_values);
  for (int64_t i = 0, count = job.scale != 1 ? key_panels.floats() : 0; i < count; ++i) packed_keys[i] *= job.scale;

  Threads alone;
  for (int64_t first = begin; first < end && !machine.is_stopped(); first += kBlock) {
    const int64_t count = std::min(kBlock, end - first);
    key_panels.multiply(cpu, count, queries + first * job.query_stride, job.query_stride, packed_keys, scores,
                        job.keys);
    for (int64_t i = 0; mask != nullptr && i < count; ++i)
      add_mask(cpu, job, mask + (first + i) * job.mask_query_stride, scores + i * job.keys);
    softmax({cpu, &alone}, {count, job.keys, 1}, false, scores, scores);
    value_panels.multiply(cpu, count, scores, job.keys, packed_values, output + first * job.width, job.width);
  }
}

}  // namespace

int64_t attention_scratch_bytes(const Machine& machine, const Attention& attention) {
  return machine.threads->count() * thread_bytes(machine.cpu, attention);
}

void attend(const Machine& machine, const Attention& attention, const std::array<const float*, 4>& inputs,
            float* output, std::byte* scratch) {
  const int64_t parts = std::min(divide_up(machine.threads->count(), attention.heads.count()), attention.queries);
  machine.for_tasks(attention.heads.count() * parts, [&](int thread, int64_t task) {
    const Walk<5>::Offsets at = attention.heads.offsets_of(task / parts);
    const int64_t part = task % parts;
    attend_in_head(
        machine, attention,
        {inputs[0] + at[0], inputs[1] + at[1], inputs[2] + at[2], inputs[3] != nullptr ? inputs[3] + at[3] : nullptr},
        attention.queries * part / parts, attention.queries * (part + 1) / parts, output + at[4],
        scratch + thread * thread_bytes(machine.cpu, attention));
  });
}

}  // namespace pith::kernels
