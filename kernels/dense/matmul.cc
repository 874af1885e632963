#include "kernels/dense/matmul.h"

#include "kernels/dense/panels.h"
#include "kernels/dense/thin.h"

namespace pith::kernels {
namespace {

bool uses_microkernels(const MatMul& product) { return product.element == Element::kFloat32 && product.depth > 0; }

// With more rows, b would not stay in the cache from one pass over it to the next.
bool is_thin(const MatMul& product) { return product.rows <= 3; }

// b is packed a slice of columns at a time, just before its use.
Panels slice_panels(const Cpu& cpu, const MatMul& product) {
  Panels panels(cpu, product.columns, product.depth);
  panels.outputs = panels.slice_outputs(cpu.l2_bytes / 2);
  return panels;
}

WeightMatrix columns_from(const MatMul& product, const float* b, int64_t column) {
  if (product.b_transposed) return {b + column * product.b_stride, product.b_stride, 1};
  return {b + column, 1, product.b_stride};
}

void multiply_in_place(const Cpu& cpu, const MatMul& product, const float* a, const float* b, int64_t columns,
                       float* output) {
  ThinProduct thin = {.rows = product.rows,
                      .b = b,
                      .b_rows = product.b_transposed ? columns : product.depth,
                      .b_columns = product.b_transposed ? product.depth : columns,
                      .b_stride = product.b_stride};
  for (int64_t row = 0; row < product.rows; ++row) {
    thin.a[row] = a + row * product.depth;
    thin.output[row] = output + row * product.columns;
  }
  (product.b_transposed ? multiply_thin_transposed : multiply_thin)(cpu, thin);
}

template <typename T>
void multiply_plainly(const Machine& machine, const MatMul& product, const T* a, const T* b, T* output) {
  const int64_t column_stride = product.b_transposed ? product.b_stride : 1;
  const int64_t step_stride = product.b_transposed ? 1 : product.b_stride;
  for (int64_t row = 0; row < product.rows && !machine.is_stopped(); ++row, output += product.columns) {
    std::fill_n(output, product.columns, T{});
    for (int64_t step = 0; step < product.depth; ++step) {
      for (int64_t i = 0; i < product.columns; ++i) {
        output[i] = plus(output[i], times(a[row * product.depth + step], b[step * step_stride + i * column_stride]));
      }
    }
  }
}

}  // namespace

int64_t matmul_scratch_bytes(const Machine& machine, const MatMul& product) {
  if (!uses_microkernels(product) || is_thin(product)) return 0;
  return machine.threads->count() * padded_bytes<float>(slice_panels(machine.cpu, product).floats());
}

void matmul(const Machine& machine, const MatMul& product, const void* a, const void* b, void* output,
            std::byte* scratch) {
  const Walk<3>& batches = product.batches;
  if (!uses_microkernels(product)) {
    with_number(product.element, [&]<typename T>(T) {
      batches.for_each([&](const Walk<3>::Offsets& at) {
        multiply_plainly(machine, product, static_cast<const T*>(a) + at[0], static_cast<const T*>(b) + at[1],
                         static_cast<T*>(output) + at[2]);
      });
    });
    return;
  }

  const Panels whole_slice = slice_panels(machine.cpu, product);
  const int64_t slices = divide_up(product.columns, whole_slice.outputs);
  machine.for_tasks(batches.count() * slices, [&](int thread, int64_t task) {
    const Walk<3>::Offsets at = batches.offsets_of(task / slices);
    const int64_t column = task % slices * whole_slice.outputs;
    Panels panels = whole_slice;
    panels.outputs = std::min(panels.outputs, product.columns - column);
    const float* rows = static_cast<const float*>(a) + at[0];
    const WeightMatrix columns = columns_from(product, static_cast<const float*>(b) + at[1], column);
    float* results = static_cast<float*>(output) + at[2] + column;
    if (is_thin(product)) return multiply_in_place(machine.cpu, product, rows, columns.data, panels.outputs, results);

    auto* packed = reinterpret_cast<float*>(scratch + thread * padded_bytes<float>(whole_slice.floats()));
    panels.pack(machine.cpu, columns, nullptr, packed);
    panels.multiply(machine.cpu, product.rows, rows, product.depth, packed, results, product.columns);
  });
}

}  // namespace pith::kernels
