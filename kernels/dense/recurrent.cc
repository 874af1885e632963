#include "kernels/dense/recurrent.h"

#include "kernels/dense/panels.h"

namespace pith::kernels {
namespace {

// A GRU that resets first multiplies twice in each step: for two gates, and then for the third.
Panels first_panels(const Cpu& cpu, const RecurrentShape& shape) {
  return {cpu, (shape.cell == Cell::kGru ? 2 : shape.gates()) * shape.hidden, shape.hidden};
}
Panels second_panels(const Cpu& cpu, const RecurrentShape& shape) {
  return {cpu, shape.cell == Cell::kGru ? shape.hidden : 0, shape.hidden};
}

// Works on all rows of the batch at once. Those past their length compute too, and are then put back.
class Stepper {
 public:
  Stepper(const Cpu& cpu, const Recurrence& job, std::byte* scratch)
      : cpu_(cpu),
        job_(job),
        hidden_(job.shape.hidden),
        width_(job.shape.gates() * hidden_),
        first_(first_panels(cpu, job.shape)),
        second_(second_panels(cpu, job.shape)),
        gates_(take<float>(scratch, job.batch * width_)),
        gathered_(take<float>(scratch, job.batch * width_)),
        spare_(take<float>(scratch, job.batch * hidden_)) {}

  void step(int64_t number) {
    const float* inputs = job_.inputs + time_of(number, 0) * job_.batch * width_;
    if (job_.lengths != nullptr) {
      for (int64_t b = 0; b < job_.batch; ++b)
        std::copy_n(job_.inputs + (time_of(number, b) * job_.batch + b) * width_, width_, gathered_ + b * width_);
      inputs = gathered_;
    }
    multiply(first_, job_.packed, job_.state, gates_);
    if (job_.shape.cell == Cell::kPlain) {
      apply(0, 0, 1, inputs);
      for_live_rows(number, [&](const float* gates, int64_t at) { std::copy_n(gates, hidden_, job_.state + at); });
    } else if (job_.shape.cell >= Cell::kLstm) {
      step_lstm(number, inputs);
    } else {
      step_gru(number, inputs);
    }
    for_live_rows(number, [&](const float*, int64_t at) {
      const int64_t time = time_of(number, job_.lengths != nullptr ? at / hidden_ : 0);
      std::copy_n(job_.state + at, hidden_, job_.outputs + time * job_.batch * hidden_ + at);
    });
  }

 private:
  [[nodiscard]] int64_t length_of(int64_t row) const {
    return job_.lengths != nullptr ? job_.lengths[row] : job_.steps;
  }
  [[nodiscard]] int64_t time_of(int64_t number, int64_t row) const {
    return job_.reverse ? std::max<int64_t>(0, length_of(row) - 1 - number) : number;
  }

  // Calls visit(the row's gates, the offset of its state).
  template <typename Visit>
  void for_live_rows(int64_t number, const Visit& visit) const {
    for (int64_t b = 0; b < job_.batch; ++b) {
      if (number < length_of(b)) visit(gates_ + b * width_, b * hidden_);
    }
  }

  void multiply(const Panels& panels, const float* packed, const float* states, float* results) const {
    panels.multiply(cpu_, job_.batch, states, hidden_, packed, results, width_);
  }

  // Adds the inputs to some gates, clips the sums, and applies a function.
  void apply(int function, int64_t first_gate, int64_t count, const float* inputs) const {
    const Block block = {job_.batch, count * hidden_, width_};
    float* gates = gates_ + first_gate * hidden_;
    const bool clips = job_.clip < highest<float>();
    if (clips)
      activate(cpu_, {UnaryKind::kClamp, -job_.clip, job_.clip}, block, gates, inputs + first_gate * hidden_, gates);
    activate(cpu_, job_.functions[function], block, gates, clips ? nullptr : inputs + first_gate * hidden_, gates);
  }

  // The gates are update, reset and candidate.
  void step_gru(int64_t number, const float* inputs) const {
    const int64_t n = hidden_;
    apply(0, 0, 2, inputs);
    if (job_.shape.cell == Cell::kGru) {
      std::fill_n(spare_, job_.batch * n, 0.0F);
      for_live_rows(number, [&](const float* gates, int64_t at) {
        std::transform(gates + n, gates + 2 * n, job_.state + at, spare_ + at, times<float>);
      });
      multiply(second_, job_.packed + first_.floats(), spare_, gates_ + 2 * n);
    } else {
      for_live_rows(number, [&](float* gates, int64_t) {
        std::transform(gates + n, gates + 2 * n, gates + 2 * n, gates + 2 * n, times<float>);
      });
    }
    apply(1, 2, 1, inputs);
    for_live_rows(number, [&](const float* gates, int64_t at) {
      for (int64_t i = 0; i < n; ++i)
        job_.state[at + i] = (1 - gates[i]) * gates[2 * n + i] + gates[i] * job_.state[at + i];
    });
  }

  void peep(int64_t number, int64_t gate) const {
    for_live_rows(number, [&](float* gates, int64_t at) {
      for (int64_t i = 0; i < hidden_; ++i)
        gates[gate * hidden_ + i] += job_.peepholes[gate * hidden_ + i] * job_.memory[at + i];
    });
  }

  // The gates are input, output, forget and candidate.
  void step_lstm(int64_t number, const float* inputs) const {
    const int64_t n = hidden_;
    if (job_.peepholes == nullptr) apply(0, 0, 3, inputs);
    for (int64_t gate = 0; job_.peepholes != nullptr && gate <= 2; gate += 2) {
      peep(number, gate);
      apply(0, gate, 1, inputs);
    }
    apply(1, 3, 1, inputs);
    const bool coupled = job_.shape.cell == Cell::kLstmCoupled;
    for_live_rows(number, [&](const float* gates, int64_t at) {
      for (int64_t i = 0; i < n; ++i)
        job_.memory[at + i] =
            (coupled ? 1 - gates[i] : gates[2 * n + i]) * job_.memory[at + i] + gates[i] * gates[3 * n + i];
    });
    if (job_.peepholes != nullptr) {
      peep(number, 1);
      apply(0, 1, 1, inputs);
    }
    activate(cpu_, job_.functions[2], {job_.batch, n, n}, job_.memory, nullptr, spare_);
    for_live_rows(number, [&](const float* gates, int64_t at) {
      std::transform(gates + n, gates + 2 * n, spare_ + at, job_.state + at, times<float>);
    });
  }

  const Cpu& cpu_;
  const Recurrence job_;
  const int64_t hidden_;
  const int64_t width_;
  const Panels first_;
  const Panels second_;
  float* const gates_;
  float* const gathered_;
  float* const spare_;
};

}  // namespace

int64_t recurrent_packed_floats(const Cpu& cpu, const RecurrentShape& shape) {
  return first_panels(cpu, shape).floats() + second_panels(cpu, shape).floats();
}

void pack_recurrent(const Cpu& cpu, const RecurrentShape& shape, const float* weights, const float* bias,
                    float* packed) {
  const Panels first = first_panels(cpu, shape);
  first.pack(cpu, {weights, shape.hidden, 1}, bias, packed);
  second_panels(cpu, shape)
      .pack(cpu, {weights + first.outputs * shape.hidden, shape.hidden, 1},
            bias != nullptr ? bias + first.outputs : nullptr, packed + first.floats());
}

int64_t recurrent_scratch_bytes(const RecurrentShape& shape, int64_t batch) {
  return 2 * padded_bytes<float>(batch * shape.gates() * shape.hidden) + padded_bytes<float>(batch * shape.hidden);
}

void recur(const Machine& machine, const Recurrence& job, std::byte* scratch) {
  const int64_t hidden = job.shape.hidden;
  if (job.lengths != nullptr) std::fill_n(job.outputs, job.steps * job.batch * hidden, 0.0F);
  Stepper stepper(machine.cpu, job, scratch);
  for (int64_t number = 0; number < job.steps && !machine.is_stopped(); ++number) stepper.step(number);
  for (int64_t b = 0; job.lengths != nullptr && b < job.batch; ++b) {
    if (job.lengths[b] > 0) continue;
    std::fill_n(job.state + b * hidden, hidden, 0.0F);
    std::fill_n(job.memory + b * hidden, hidden, 0.0F);
  }
}

}  // namespace pith::kernels
