// On float32, each of these is a run of one step.
#include "kernels/tensor/binary.h"

#include "kernels/tensor/binary_scalar.h"
#include "kernels/tensor/elementwise.h"

namespace pith::kernels {
namespace {

// The last operand is the output.
template <size_t kOperands>
RunWalk inputs_of(const Walk<kOperands>& walk) {
  RunWalk result;
  for (; result.rank < walk.rank; ++result.rank) {
    result.axes[result.rank].size = walk.axes[result.rank].size;
    std::copy_n(walk.axes[result.rank].stride.begin(), kOperands - 1, result.axes[result.rank].stride.begin());
  }
  return result;
}

}  // namespace

bool binary(const Machine& machine, BinaryKind kind, Element element, const BinaryWalk& walk, const void* a,
            const void* b, void* output) {
  if (element != Element::kFloat32) return binary_scalar(kind, element, walk, a, b, output);
  const RunStep step = {2, {0, 1}, kind};
  const RunInput inputs[] = {{a}, {b}};
  run_elementwise(machine, {&step, 1}, inputs_of(walk), inputs, output, kind >= BinaryKind::kEqual);
  return true;
}

void select(const Machine& machine, const Walk<4>& walk, int64_t element_bytes, const uint8_t* condition, const void* a,
            const void* b, void* output) {
  if (element_bytes == sizeof(float)) {  // Integers too, since it only moves bits.
    const RunStep step = {3, {0, 1, 2}};
    const RunInput inputs[] = {{condition, true}, {a}, {b}};
    run_elementwise(machine, {&step, 1}, inputs_of(walk), inputs, output);
    return;
  }
  const int64_t columns = walk.columns();
  const Walk<4>::Offsets steps = walk.axes[0].stride;
  walk.for_rows(0, walk.rows(), [&](Walk<4>::Offsets at, int64_t rows) {
    for (; rows > 0; --rows, walk.move(at, 1, 1)) {
      with_size(element_bytes, [&]<typename T>(T) {
        const uint8_t* flags = condition + at[0];
        const T* first = static_cast<const T*>(a) + at[1];
        const T* second = static_cast<const T*>(b) + at[2];
        T* results = static_cast<T*>(output) + at[3];
        for (int64_t i = 0; i < columns; ++i, flags += steps[0], first += steps[1], second += steps[2]) {
          const auto mask = static_cast<T>(*flags != 0 ? ~T{} : T{});  // A branch would be mispredicted.
          results[i] = static_cast<T>((*first & mask) | (*second & ~mask));
        }
      });
    }
  });
}

}  // namespace pith::kernels
