// An integer layer as a matrix product. The kernels know only weights whose zero is 0, so any other is corrected for
// afterwards, from the sum of each row.
#include <cstring>

#include "kernels/base/scalar.h"
#include "kernels/integer/rows.h"
#include "kernels/layer/costs.h"

namespace pith::kernels {
namespace {

// The packed weights: whether any zero is not 0, each output's zero, that times its scale, then the groups' panels.
struct Layout {
  Layout(const Cpu& cpu, const Layer& layer)
      : kernel(integer_kernel(cpu, layer.output.type, layer.facts)),
        panel_bytes(kernel.panel_bytes(layer.shape.depth())),
        group_bytes(divide_up(layer.shape.group_outputs(), kernel.columns) * panel_bytes),
        scaled_zeros(zeros + padded_bytes<int32_t>(layer.shape.outputs)),
        panels(scaled_zeros + padded_bytes<float>(layer.shape.outputs)) {}

  IntegerKernel kernel;
  int64_t panel_bytes;
  int64_t group_bytes;
  int64_t zeros = kAlignment;
  int64_t scaled_zeros;
  int64_t panels;
};

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  const Layout layout(cpu, layer);
  return layout.panels + layer.shape.groups * layout.group_bytes;
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const Layout layout(cpu, layer);
  const int64_t columns = layout.kernel.columns;
  const NarrowMatrix& matrix = weights.narrow;
  const bool is_signed = matrix.type == NarrowType::kInt8;
  std::memset(packed, 0, static_cast<size_t>(packed_bytes(cpu, layer)));
  for (int64_t output = 0; output < layer.shape.outputs; ++output) {
    const int64_t within = output % layer.shape.group_outputs();
    const int64_t column = within % columns;
    std::byte* panel = packed + layout.panels + output / layer.shape.group_outputs() * layout.group_bytes +
                       within / columns * layout.panel_bytes;
    reinterpret_cast<int32_t*>(panel)[column] = static_cast<int32_t>(
        -pack_output(cpu, layout.kernel, matrix, layer.shape.depth(), output, column, panel + 4 * columns));
    auto* scales = reinterpret_cast<float*>(panel + layout.panel_bytes - 8 * columns);
    scales[column] = matrix.scales[output];
    scales[columns + column] = weights.bias != nullptr ? weights.bias[output] : 0;
    const int32_t zero = static_cast<int32_t>(matrix.zero_points[output]) - (is_signed ? 0 : 128);
    reinterpret_cast<int32_t*>(packed + layout.zeros)[output] = zero;
    reinterpret_cast<float*>(packed + layout.scaled_zeros)[output] = static_cast<float>(zero) * scales[column];
    if (zero != 0) packed[0] = std::byte{1};
  }
}

// Blocks of pixels, which pass slices of the weights.
struct Plan : Layout {
  Plan(const Machine& machine, const Layer& layer)
      : Layout(machine.cpu, layer), stride(row_stride(kernel.form, layer.shape.depth())) {
    const int64_t cache = machine.cpu.l2_bytes;
    streams = group_bytes > cache / 2;
    tiles = divide_up(layer.window.output_pixels(), kernel.rows);
    const int64_t fitting = (streams ? cache / 2 : 16384) / stride / kernel.rows;
    const int64_t block_tiles = std::clamp<int64_t>(fitting, streams ? 12 : 2, streams ? 40 : 8);
    blocks = divide_up(tiles, block_tiles);
    const int64_t threads = machine.threads->count();
    const int64_t all = divide_up(layer.shape.group_outputs(), kernel.columns);
    share = (blocks < 4 * threads && blocks % threads != 0 ? divide_up(all, threads) : all) * kernel.columns;
    const int64_t pair = 2 * kernel.columns;  // A kernel may take two panels at once.
    slice = std::min(all * kernel.columns, std::clamp<int64_t>(cache / 8 / panel_bytes, 1, 512 / pair) * pair);
    block_rows = std::min(tiles, block_tiles) * kernel.rows;
  }

  [[nodiscard]] int64_t thread_bytes() const {
    return padded_bytes<std::byte>(block_rows * stride) + padded_bytes<int32_t>(block_rows) +
           padded_bytes<float>(block_rows * slice);
  }

  int64_t stride;
  bool streams = false;
  int64_t tiles = 0;
  int64_t blocks = 0;
  int64_t block_rows = 0;  // At most.
  int64_t share = 0;       // The outputs of a task.
  int64_t slice = 0;
};

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * Plan(machine, layer).thread_bytes();
}

template <typename Sum>
void subtract_zeros(const IntegerProduct& product, const int32_t* row_sums, const Sum* zeros, Sum factor) {
  for (int64_t row = 0; row < product.rows; ++row) {
    Sum* sums = static_cast<Sum*>(product.output) + row * product.output_stride;
    const Sum weight = times(static_cast<Sum>(row_sums[row]), -factor);
    for (int64_t i = 0, count = product.outputs; i < count; ++i) sums[i] = plus(sums[i], times(zeros[i], weight));
  }
}

// For what the kernel cannot do as it stores. `row_sums` is null if the weights need no correction.
void multiply_in_steps(const LayerRun& job, const Plan& plan, IntegerProduct product, int64_t first_output,
                       const int32_t* row_sums, float* room) {
  const Quantization& to = job.layer.output;
  auto* quantized = static_cast<uint8_t*>(product.output);
  product.bounds = {};
  if (to.is_quantized()) {
    product.to = {};
    product.output = room;
    product.output_stride = product.outputs;
  }
  plan.kernel.multiply(product);
  if (to.type == Element::kInt32) {
    if (row_sums != nullptr)
      subtract_zeros(product, row_sums, reinterpret_cast<const int32_t*>(job.packed + plan.zeros) + first_output, 1);
    return;
  }
  if (row_sums != nullptr)
    subtract_zeros(product, row_sums, reinterpret_cast<const float*>(job.packed + plan.scaled_zeros) + first_output,
                   product.scale);
  auto* values = static_cast<float*>(product.output);
  Epilogue whole = {job.layer.activation};
  if (whole.activation.kind != UnaryKind::kIdentity)
    activate(job.machine.cpu, whole.activation, {product.rows, product.outputs, product.output_stride}, values, nullptr,
             values);
  for (int64_t row = 0; to.is_quantized() && row < product.rows; ++row)
    quantize_quickly(job.machine.cpu, to, product.outputs, values + row * product.outputs,
                     quantized + row * job.layer.shape.outputs);
}

void run_task(const LayerRun& job, const Plan& plan, int64_t group, int64_t block, int64_t begin, std::byte* scratch) {
  const Layer& layer = job.layer;
  const FilterShape& shape = layer.shape;
  const RowForm form = plan.kernel.form;
  const auto start_of = [&](int64_t b) {
    return std::min(layer.window.output_pixels(), plan.tiles * b / plan.blocks * plan.kernel.rows);
  };
  const int64_t pixel = start_of(block);
  const uint8_t* input = static_cast<const uint8_t*>(job.input) + group * shape.group_inputs;
  auto* rows = take<std::byte>(scratch, plan.block_rows * plan.stride);
  auto* row_sums = take<int32_t>(scratch, plan.block_rows);
  const Epilogue epilogue = {layer.activation};
  IntegerProduct product = {
      .input = rows,
      .input_stride = plan.stride,
      .rows = start_of(block + 1) - pixel,
      .depth = shape.depth(),
      .zero_point = job.from.zero_point + job.from.offset() - (form == RowForm::kSigned ? 128 : 0),
      .scale = job.from.scale,
      .to = layer.output,
      .bounds = epilogue.bounds(),
      .output_stride = shape.outputs};
  if (layer.window.is_pointwise() &&
      form == (job.from.type == Element::kInt8 ? RowForm::kSigned : RowForm::kUnsigned)) {
    product.input = reinterpret_cast<const std::byte*>(input + pixel * shape.inputs());
    product.input_stride = shape.inputs();
  } else {
    gather_rows(job, input, form, pixel, product.rows, rows);
  }
  const bool has_zeros = job.packed[0] != std::byte{};
  for (int64_t row = 0; has_zeros && row < product.rows; ++row) {
    row_sums[row] = static_cast<int32_t>(
        sum_of_row(job.machine.cpu, form, product.input + row * product.input_stride, product.depth) -
        product.depth * product.zero_point);
  }

  const int64_t end = std::min(shape.group_outputs(), begin + plan.share);
  for (int64_t first = begin; first < end; first += plan.slice) {
    const int64_t first_output = group * shape.group_outputs() + first;
    product.outputs = std::min(plan.slice, end - first);
    product.panels =
        job.packed + plan.panels + group * plan.group_bytes + first / plan.kernel.columns * plan.panel_bytes;
    product.output =
        static_cast<std::byte*>(job.output) + (pixel * shape.outputs + first_output) * element_size(layer.output.type);
    product.bytes_ahead = plan.streams ? divide_up(product.outputs, plan.kernel.columns) * plan.panel_bytes : 0;
    if (has_zeros || !epilogue.is_just_bounds() || (plan.kernel.gives_only_floats && layer.output.is_quantized())) {
      multiply_in_steps(job, plan, product, first_output, has_zeros ? row_sums : nullptr,
                        reinterpret_cast<float*>(scratch));
    } else {
      plan.kernel.multiply(product);
    }
    apply_table(job.machine.cpu, layer.output, layer.table, {product.rows, product.outputs, shape.outputs},
                static_cast<uint8_t*>(product.output));
  }
}

void run(const LayerRun& job) {
  const Plan plan(job.machine, job.layer);
  const int64_t groups = job.layer.shape.groups;
  const int64_t shares = divide_up(job.layer.shape.group_outputs(), plan.share);
  job.machine.for_tasks(plan.blocks * groups * shares, [&](int thread, int64_t task) {
    run_task(job, plan, task / shares % groups, task / (shares * groups), task % shares * plan.share,
             job.scratch + thread * plan.thread_bytes());
  });
}

bool supports(const Cpu& /*cpu*/, const Layer& layer) { return !layer.is_transposed; }

// A panel is as slow when it is almost empty, which is what rules this method out for depthwise layers.
double cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kRequantizing = 8;  // Instructions for each vector of results.
  constexpr double kSevenBitGain = 1.3;
  const CpuCosts& costs = costs_of(cpu);
  const IntegerKernel kernel = Layout(cpu, layer).kernel;
  const int64_t outputs = layer.shape.group_outputs();
  const double speed_up = costs.int8_speed_up * (kernel.step == 4 && !cpu.has_dot_product ? kSevenBitGain : 1);
  const auto results = static_cast<double>(layer.window.output_pixels() * layer.shape.outputs);
  return (direct_cost(cpu, layer) / speed_up + results / cpu.lanes() * kRequantizing * costs.integer_step) *
             static_cast<double>(round_up(outputs, kernel.columns)) / static_cast<double>(outputs) +
         gathering_cost(cpu, layer, kernel.form == RowForm::kWide ? 2 : 1);
}

}  // namespace

const Method kIntegerGemmMethod = {.name = "int8",
                                   .supports = supports,
                                   .cost = cost,
                                   .packed_bytes = packed_bytes,
                                   .pack = pack,
                                   .scratch_bytes = scratch_bytes,
                                   .run = run,
                                   .reads_narrow = true,
                                   .suits_bands = true};

}  // namespace pith::kernels
