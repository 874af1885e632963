// RNN, GRU and LSTM layers in one direction, as ONNX defines them.
#pragma once

#include "kernels/base/threads.h"
#include "kernels/tensor/unary.h"

namespace pith::kernels {

// In the order of the file format.
enum class Cell : uint8_t { kPlain, kGru, kGruLinearBeforeReset, kLstm, kLstmCoupled };

struct RecurrentShape {
  Cell cell;
  int64_t hidden;

  [[nodiscard]] int64_t gates() const { return cell == Cell::kPlain ? 1 : cell >= Cell::kLstm ? 4 : 3; }
};

struct Recurrence {
  RecurrentShape shape;
  int64_t steps;
  int64_t batch;
  bool reverse;
  float clip;  // Infinite for none.
  Activation functions[3];
  const float* packed;
  const float* inputs;     // [steps, batch, gates * hidden], already through their own weights.
  const int32_t* lengths;  // From 0 to steps, or null.
  const float* peepholes;  // [3, hidden], or null.
  float* outputs;          // [steps, batch, hidden]
  float* state;            // [batch, hidden]: the first on entry, and the last on return.
  float* memory;           // Likewise, for an LSTM.
};

int64_t recurrent_packed_floats(const Cpu& cpu, const RecurrentShape& shape);
// The weights are [gates * hidden, hidden]. The bias may be null.
void pack_recurrent(const Cpu& cpu, const RecurrentShape& shape, const float* weights, const float* bias,
                    float* packed);
int64_t recurrent_scratch_bytes(const RecurrentShape& shape, int64_t batch);
void recur(const Machine& machine, const Recurrence& job, std::byte* scratch);

}  // namespace pith::kernels
