// A statically quantized layer on Arm, on XNNPACK's kernels that go from int8 to int8.
//
// The input's and the output's quantization are folded into the panels when they are packed: the bias and the input's
// zero point into the integer that each sum starts from, and the three scales into one factor. The kernels know only
// signed bytes, so an unsigned tensor has its top bits flipped on the way, a block at a time in the L1 cache.
//
//   for each block of pixels:       gather its rows (im2col), unless the input already has that form
//     for each slice of outputs:    its panels stay in L2
//       for each tile of MR rows:   the kernel goes through the slice
#include "kernels/integer/methods.h"

#if !PITH_X86
#include <cmath>
#include <cstring>

#include "kernels/integer/rows.h"
#include "kernels/layer/costs.h"
#include "kernels/xnnpack/integer_microkernels.h"

namespace pith::kernels {
namespace {

bool supports(const Cpu& /*cpu*/, const Layer& layer) {
  // Rounding a bias to an integer moves the results by up to half the factor, which is then 1/64 of their step.
  constexpr double kLargestFactor = 1.0 / 32;
  const WeightFacts& facts = layer.facts;
  if (layer.is_transposed || !layer.input.is_quantized() || !layer.output.is_quantized() || facts.is_known == 0 ||
      facts.has_zero_points != 0 || !Epilogue{layer.activation}.is_just_bounds())
    return false;
  const double scale = layer.input.scale;
  const double largest_sum = 2.0 * 255 * static_cast<double>(facts.heaviest_output) + facts.largest_bias / scale;
  return scale > 0 && largest_sum < INT32_MAX && facts.largest_scale * scale / layer.output.scale <= kLargestFactor;
}

struct Layout {
  Layout(const Cpu& cpu, const Layer& layer)
      : kernel(requantizing_kernel(cpu, layer.facts, layer.shape.depth())),
        panel_bytes(kernel.columns * (kernel.padded_depth(layer.shape.depth()) + 8)),
        group_bytes(divide_up(layer.shape.group_outputs(), kernel.columns) * panel_bytes) {}

  IntegerKernel kernel;
  int64_t panel_bytes;
  int64_t group_bytes;
};

double cost(const Cpu& cpu, const Layer& layer) {
  constexpr double kRequantizing = 6;  // Instructions for each vector of results.
  const CpuCosts& costs = costs_of(cpu);
  const int64_t outputs = layer.shape.group_outputs();
  const auto results = static_cast<double>(layer.window.output_pixels() * layer.shape.outputs);
  // A wider panel than the dynamic kernel's is no reason to prefer that, which is slower in every other way.
  const int64_t columns = std::min(Layout(cpu, layer).kernel.columns, dynamic_kernel(cpu, layer.facts).columns);
  return (direct_cost(cpu, layer) / costs.int8_speed_up + results / cpu.lanes() * kRequantizing * costs.integer_step) *
             static_cast<double>(round_up(outputs, columns)) / static_cast<double>(outputs) +
         gathering_cost(cpu, layer, 1);
}

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) { return layer.shape.groups * Layout(cpu, layer).group_bytes; }

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const Layout layout(cpu, layer);
  const int64_t columns = layout.kernel.columns;
  std::memset(packed, 0, static_cast<size_t>(packed_bytes(cpu, layer)));
  for (int64_t output = 0; output < layer.shape.outputs; ++output) {
    const int64_t within = output % layer.shape.group_outputs();
    const int64_t column = within % columns;
    std::byte* panel =
        packed + output / layer.shape.group_outputs() * layout.group_bytes + within / columns * layout.panel_bytes;
    const int64_t sum =
        pack_output(cpu, layout.kernel, weights.narrow, layer.shape.depth(), output, column, panel + 4 * columns);
    const double bias = weights.bias != nullptr ? weights.bias[output] : 0;
    double unit = double{weights.narrow.scales[output]} * layer.input.scale;  // Of the sum.
    // Without weights any unit will do, and theirs may be too small to count the bias in.
    if (WeightRow(weights.narrow, output).is_all_zeros(layer.shape.depth()))
      unit = std::max(std::abs(bias), double{layer.output.scale}) * 0x1p-23;
    // A cache file's facts could let any bias get here.
    const double start = std::fmin(std::fmax(std::nearbyint(bias / unit), INT32_MIN), INT32_MAX);
    reinterpret_cast<int32_t*>(panel)[column] =
        static_cast<int32_t>(static_cast<int64_t>(start) - sum * layer.input.as_signed().zero_point);
    reinterpret_cast<float*>(panel + layout.panel_bytes - 4 * columns)[column] =
        static_cast<float>(unit / layer.output.scale);
  }
}

struct Plan : Layout {
  Plan(const Machine& machine, const Layer& layer)
      : Layout(machine.cpu, layer),
        is_flat(layer.window.is_pointwise() && layer.shape.groups == 1),
        stride(is_flat ? layer.shape.depth() : row_stride(RowForm::kSigned, layer.shape.depth())) {
    constexpr int64_t kFewestRows = 16;     // To be worth a task.
    constexpr int64_t kFewestFarRows = 64;  // With fewer, the weights could not come from memory fast enough.
    const int64_t half_l2 = machine.cpu.l2_bytes / 2;
    const int64_t outputs = layer.shape.group_outputs();
    const int64_t row_bytes = layer.shape.depth() + outputs;
    const int64_t fitting = group_bytes > half_l2
                                ? std::max(kFewestFarRows, half_l2 / row_bytes)
                                : std::max(kFewestRows, costs_of(machine.cpu).l1_bytes / 2 / row_bytes);
    const int64_t pixels = std::max<int64_t>(1, layer.window.output_pixels());
    const int64_t threads = machine.threads->count();
    // A band of the layer may have larger blocks than the whole, and may not be flat.
    thread_bytes = padded_bytes<std::byte>(round_up(std::min(fitting, pixels), kernel.rows) *
                                           row_stride(RowForm::kSigned, layer.shape.depth()));
    block_rows = round_up(divide_up(pixels, divide_up(pixels, fitting)), kernel.rows);
    blocks = divide_up(pixels, block_rows);
    const int64_t panels = divide_up(outputs, kernel.columns);
    share = (blocks < 4 * threads && blocks % threads != 0 ? divide_up(panels, threads) : panels) * kernel.columns;
    slice = std::max<int64_t>(1, half_l2 / (group_bytes > half_l2 ? 2 : 1) / panel_bytes) * kernel.columns;
  }

  bool is_flat;  // The input's pixels are the rows.
  int64_t stride;
  int64_t thread_bytes = 0;
  int64_t block_rows = 0;
  int64_t blocks = 0;
  int64_t share = 0;  // The outputs of a task.
  int64_t slice = 0;
};

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  return machine.threads->count() * Plan(machine, layer).thread_bytes;
}

// From the kernel's int8 to the layer's results. It touches nothing outside the block.
void finish(const LayerRun& job, Block block, uint8_t* results) {
  const Layer& layer = job.layer;
  if (layer.table != nullptr)
    return apply_table(job.machine.cpu, layer.output.as_signed(), layer.table, block, results);
  if (layer.output.type == Element::kInt8) return;
  if (block.columns == block.stride) block = {1, block.rows * block.columns, 0};
  for (int64_t row = 0; row < block.rows; ++row, results += block.stride) flip_signs(block.columns, results, results);
}

void run_task(const LayerRun& job, const Plan& plan, int64_t group, int64_t pixel, int64_t begin, std::byte* rows) {
  const Layer& layer = job.layer;
  const FilterShape& shape = layer.shape;
  const int64_t outputs = shape.group_outputs();
  const uint8_t* input = static_cast<const uint8_t*>(job.input) + group * shape.group_inputs;
  IntegerProduct product = {.input = rows,
                            .input_stride = plan.stride,
                            .rows = std::min(plan.block_rows, layer.window.output_pixels() - pixel),
                            .depth = shape.depth(),
                            .to = layer.output.as_signed(),
                            .bounds = Epilogue{layer.activation}.bounds(),
                            .output_stride = shape.outputs};
  if (!plan.is_flat) {
    gather_rows(job, input, RowForm::kSigned, pixel, product.rows, rows);
  } else if (job.from.type == Element::kInt8) {
    product.input = reinterpret_cast<const std::byte*>(input + pixel * plan.stride);
  } else {
    flip_signs(product.rows * plan.stride, input + pixel * plan.stride, reinterpret_cast<uint8_t*>(rows));
  }
  uint8_t* results = static_cast<uint8_t*>(job.output) + pixel * shape.outputs + group * outputs;
  const int64_t end = std::min(outputs, begin + plan.share);
  for (int64_t first = begin; first < end; first += plan.slice) {
    product.outputs = std::min(plan.slice, end - first);
    product.panels = job.packed + group * plan.group_bytes + first / plan.kernel.columns * plan.panel_bytes;
    product.output = results + first;
    plan.kernel.multiply(product);
  }
  finish(job, {product.rows, end - begin, shape.outputs}, results + begin);
}

void run(const LayerRun& job) {
  const Plan plan(job.machine, job.layer);
  const int64_t groups = job.layer.shape.groups;
  const int64_t shares = divide_up(job.layer.shape.group_outputs(), plan.share);
  job.machine.for_tasks(plan.blocks * groups * shares, [&](int thread, int64_t task) {
    run_task(job, plan, task / shares % groups, task / (shares * groups) * plan.block_rows, task % shares * plan.share,
             job.scratch + thread * plan.thread_bytes);
  });
}

}  // namespace

const Method kRequantizingMethod = {.name = "int8 requantizing",
                                    .supports = supports,
                                    .cost = cost,
                                    .packed_bytes = packed_bytes,
                                    .pack = pack,
                                    .scratch_bytes = scratch_bytes,
                                    .run = run,
                                    .reads_narrow = true,
                                    .suits_bands = true,
                                    .family = "int8",
                                    .folds_quantization = true};

}  // namespace pith::kernels
#endif
