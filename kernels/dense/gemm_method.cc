// Convolution as a matrix product on XNNPACK's microkernels: any rank, stride, dilation and grouping.
#include "kernels/dense/filter.h"
#include "kernels/dense/panels.h"
#include "kernels/dense/patches.h"
#include "kernels/dense/streamed.h"

namespace pith::kernels {
namespace {

constexpr int64_t kShallow = 128;

Panels group_panels(const Cpu& cpu, const FilterShape& shape) { return {cpu, shape.group_outputs(), shape.depth()}; }

int64_t packed_floats(const Cpu& cpu, const FilterShape& shape) {
  return shape.groups * group_panels(cpu, shape).floats();
}

void pack(const Cpu& cpu, const FilterShape& shape, const float* weights, const float* bias, float* packed) {
  const Panels panels = group_panels(cpu, shape);
  for (int64_t group = 0; group < shape.groups; ++group) {
    const int64_t first = group * panels.outputs;
    panels.pack(cpu, {weights + first * panels.depth, panels.depth, 1}, bias != nullptr ? bias + first : nullptr,
                packed + group * panels.floats());
  }
}

int64_t scratch_bytes(const Machine& machine, const FilterShape& shape, const Window& window) {
  if (window.is_pointwise()) return 0;
  return machine.threads->count() * Patches(shape, window, Microkernels::kMaxRows).scratch_bytes();
}

// Some output channels of one group, at some pixels.
struct Task {
  int64_t group;
  int64_t first_output;
  int64_t outputs;
  int64_t begin;
  int64_t end;
};

void run_task(const Convolution& job, const Panels& panels, const Task& task, int thread) {
  const Microkernels& kernels = panels.kernels;
  const float* weights = job.packed + task.group * panels.floats() + panels.offset(task.first_output);
  const float* input = job.input + task.group * job.shape.group_inputs;
  const int64_t stride = job.shape.outputs;
  const bool pointwise = job.window.is_pointwise();
  const Bounds bounds = job.epilogue.bounds();
  Patches patches(job.shape, job.window, Microkernels::kMaxRows);
  if (!pointwise) patches.attach(job.scratch + thread * patches.scratch_bytes());

  const Cpu& cpu = job.machine.cpu;

  const bool is_shallow = cpu.isa != Isa::kBaseline && tile_reads(cpu, panels) && panels.depth <= kShallow;
  // The epilogue follows while the results are in the first-level cache.
  const int64_t most_tiles =
      job.epilogue.is_just_bounds() ? task.end : std::max<int64_t>(1, 2048 / (kTileRows * task.outputs));
  const PlainRows plain(input, job.shape.inputs(), panels.depth);

  for (int64_t pixel = task.begin; pixel < task.end;) {
    const int64_t left = task.end - pixel;
    int64_t rows = kernels.next_rows(left);
    const int64_t offset = pixel * stride + task.group * panels.outputs + task.first_output;
    if (is_shallow && left >= 2 * kTileRows) {
      int64_t tiles = std::min(most_tiles, left / kTileRows - (left % kTileRows != 0 ? 1 : 0));
      const GatheredRows first = pointwise ? plain(pixel, kTileRows, kTileRows)
                                           : GatheredRows{patches.locate(input, pixel, kTileRows, kTileRows),
                                                          patches.segments(), patches.length()};
      if (!pointwise) tiles = 1 + patches.take_repeats(tiles - 1);
      multiply_repeatedly(cpu, {first, kTileRows, task.outputs, weights, job.output + offset, stride, bounds}, tiles,
                          pointwise ? kTileRows * job.shape.inputs() : patches.shift());
      rows = tiles * kTileRows;
    } else if (pointwise) {
      kernels.multiply(rows, task.outputs, panels.depth, input + pixel * job.shape.inputs(), job.shape.inputs(),
                       weights, job.output + offset, stride, bounds);
    } else {
      const float** table = patches.locate(input, pixel, rows, kernels.table_width(rows));
      kernels.multiply_gathered(rows, task.outputs, patches.segments(), patches.length(), table, weights,
                                job.output + offset, stride, bounds);
    }
    job.epilogue.finish(job.machine.cpu, {rows, task.outputs, stride}, job.output, offset);
    pixel += rows;
  }
}

void stream_task(const Convolution& job, Panels panels, const Task& task, int thread) {
  const float* weights = job.packed + task.group * panels.floats() + panels.offset(task.first_output);
  const float* input = job.input + task.group * job.shape.group_inputs;
  const int64_t start = task.begin * job.shape.outputs + task.group * panels.outputs + task.first_output;
  const bool pointwise = job.window.is_pointwise();
  const PlainRows plain(input, job.shape.inputs(), panels.depth);
  Patches patches(job.shape, job.window, Microkernels::kMaxRows);
  if (!pointwise) patches.attach(job.scratch + thread * patches.scratch_bytes());
  const auto locate = [&](int64_t row, int64_t count, int64_t width) -> GatheredRows {
    if (pointwise) return plain(task.begin + row, count, width);
    return {patches.locate(input, task.begin + row, count, width), patches.segments(), patches.length(),
            patches.zeros()};
  };
  const bool fetches = streaming_pays(job.machine.cpu, panels.floats());
  panels.outputs = task.outputs;
  multiply_streamed(job.machine.cpu, panels, weights, fetches, task.end - task.begin, locate, job.output + start,
                    job.shape.outputs, job.epilogue.bounds(), [&](Block block, int64_t offset) {
                      job.epilogue.finish(job.machine.cpu, block, job.output, start + offset);
                    });
}

// The weights pass by a block of pixels, which stays in the cache.
void run_streamed(const Convolution& job, const Panels& panels) {
  const Cpu& cpu = job.machine.cpu;
  const int64_t pixels = job.window.output_pixels();
  const int64_t strides = job.window.axes[1].stride * job.window.axes[2].stride;
  const int64_t pixel_bytes = job.shape.group_inputs * std::min(strides, job.shape.taps()) * int64_t{sizeof(float)};
  const int64_t tiles = divide_up(pixels, kTileRows);
  const int64_t blocks = divide_up(tiles, std::max<int64_t>(12, cpu.l2_bytes / 2 / pixel_bytes / kTileRows));
  const int64_t threads = job.machine.threads->count();
  const int64_t share =
      threads > 1 && blocks < 4 * threads
          ? round_up(divide_up(panels.outputs, 2 * threads), tile_panels(cpu, panels) * panels.kernels.columns())
          : panels.outputs;
  const int64_t shares = divide_up(panels.outputs, share);
  job.machine.for_tasks(job.shape.groups * blocks * shares, [&](int thread, int64_t number) {
    const int64_t first_output = number % shares * share;
    const int64_t block = number / shares % blocks;
    const auto start_of = [&](int64_t b) { return pixels * (tiles * b / blocks) / tiles; };
    stream_task(job, panels,
                {number / (shares * blocks), first_output, std::min(share, panels.outputs - first_output),
                 start_of(block), start_of(block + 1)},
                thread);
  });
}

// Widely dilated taps often lie wholly in the padding, which only the streamed kernel can skip.
bool reaches_far(const Window& window) {
  return std::ranges::any_of(window.axes,
                             [](const WindowAxis& axis) { return axis.dilation > 1 && 4 * axis.pad > axis.input; });
}

// With no input channels there is only the bias, and the microkernels cannot run zero steps.
void write_bias(const Convolution& job, const Panels& panels) {
  const int64_t pixels = job.window.output_pixels();
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t group = 0; group < job.shape.groups; ++group) {
      std::copy_n(job.packed + group * panels.floats(), panels.outputs,
                  job.output + pixel * job.shape.outputs + group * panels.outputs);
    }
  }
  activate(job.machine.cpu, job.epilogue.activation, {1, pixels * job.shape.outputs, 0}, job.output,
           job.epilogue.residual, job.output);
}

void run(const Convolution& job) {
  const Panels panels = group_panels(job.machine.cpu, job.shape);
  if (panels.depth == 0) {
    write_bias(job, panels);
    return;
  }
  const int64_t pixels = job.window.output_pixels();
  if (can_stream(job.machine.cpu, panels, pixels) &&
      (streaming_pays(job.machine.cpu, panels.floats()) || reaches_far(job.window) ||
       (tile_panels(job.machine.cpu, panels) > 1 && panels.depth > kShallow))) {
    run_streamed(job, panels);
    return;
  }
  const int64_t block = 32 * (tile_reads(job.machine.cpu, panels) ? kTileRows : panels.kernels.rows());
  const int64_t blocks = std::max<int64_t>(1, pixels / block);  // The last takes the remainder.
  int64_t slice = panels.slice_outputs(job.machine.cpu);
  if (const int64_t threads = job.machine.threads->count(); threads > 1 && blocks < 4 * threads) {
    slice = std::min(slice, round_up(divide_up(panels.outputs, 2 * threads), panels.kernels.columns()));
  }
  const int64_t slices = divide_up(panels.outputs, slice);
  const int64_t groups = job.shape.groups;
  // Groups whose weights fit the cache together take turns on a block, which is then read from memory only once.
  const bool small_groups = groups * panels.floats() * int64_t{sizeof(float)} <= job.machine.cpu.l2_bytes / 2;

  job.machine.for_tasks(groups * slices * blocks, [&](int thread, int64_t number) {
    const int64_t group = small_groups ? number % groups : number / (slices * blocks);
    const int64_t within = small_groups ? number / groups : number % (slices * blocks);
    const int64_t first_output = within / blocks * slice;
    const int64_t begin = within % blocks * block;
    const int64_t end = within % blocks + 1 == blocks ? pixels : begin + block;
    run_task(job, panels, {group, first_output, std::min(slice, panels.outputs - first_output), begin, end}, thread);
  });
}

}  // namespace

const FilterMethod kGemmMethod = {"gemm", packed_floats, pack, scratch_bytes, run, true};

}  // namespace pith::kernels
