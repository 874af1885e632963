#include "kernels/dense/gemm.h"

#include <numeric>

namespace pith::kernels {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kFewestFarTiles = 12;  // In a block. With fewer, the weights could not come from memory fast enough.

// The tiles share the fetching of what follows a slice. With a single one there is no arithmetic to hide it behind.
Prefetch prefetch_of(const std::byte* next, int64_t bytes, int64_t tiles, int64_t steps) {
  if (tiles < 2) return {};
  return {reinterpret_cast<uintptr_t>(next),
          static_cast<uintptr_t>(std::min(kCacheLine, divide_up(bytes, tiles * steps)))};
}

void multiply_slice(const Cpu& cpu, const Microkernels& kernels, const float* weights, int64_t outputs, GemmRows& input,
                    int64_t rows, const GemmOutput& output, Prefetch prefetch) {
  constexpr int64_t kHotFloats = 2048;  // The epilogue follows after this many results, while they are in L1.
  const int64_t most_tiles =
      output.epilogue.is_just_bounds() ? rows : std::max<int64_t>(1, kHotFloats / (kernels.rows() * outputs));
  for (int64_t row = 0; row < rows;) {
    const int64_t count = kernels.next_rows(rows - row);
    GemmTile tile = {input.locate(row, count, kernels.table_width(count)),
                     count,
                     outputs,
                     weights,
                     output.data + output.offset + row * output.stride,
                     output.stride,
                     output.epilogue.bounds()};
    // Full tiles go on until the rest can be shared between tiles that are one row shorter.
    const int64_t left = rows - row;
    const int64_t full_tiles = left - divide_up(left, kernels.rows()) * (kernels.rows() - 1);
    for (int64_t tiles = 1 + (full_tiles > 1 ? input.take_repeats(full_tiles - 1) : 0); tiles > 0;) {
      const int64_t taken = std::min(tiles, most_tiles);
      kernels.multiply(tile, taken, input.shift(count), prefetch);
      output.epilogue.finish(cpu, {taken * count, outputs, output.stride}, output.data,
                             output.offset + row * output.stride);
      row += taken * count;
      tiles -= taken;
    }
  }
}

// The tiles of rows in a block.
int64_t block_tiles(const Convolution& job, const Panels& panels, bool is_far) {
  constexpr int64_t kNearTiles = 32;  // Enough to make a task worth its start.
  // No input stays in the cache beside a panel this large, so a small block would only read the weights more often.
  if (!is_far || outgrow_cache(job.machine.cpu, panels.offset(panels.kernels.columns()) * int64_t{sizeof(float)}))
    return kNearTiles;
  const int64_t strides = job.window.axes[1].stride * job.window.axes[2].stride;
  const int64_t pixel_bytes = job.shape.group_inputs * std::min(strides, job.shape.taps()) * int64_t{sizeof(float)};
  return std::max(kFewestFarTiles, job.machine.cpu.l2_bytes / 2 / pixel_bytes / panels.kernels.rows());
}

}  // namespace

int64_t common_segment(InputParts parts) {
  int64_t length = 0;
  for (const InputPart& part : parts) length = std::gcd(length, part.channels);
  return length;
}

GatheredRows GemmRows::locate(int64_t row, int64_t count, int64_t width) {
  if (patches_ != nullptr)
    return {patches_->locate(input_, first_ + row, count, width), patches_->segments(), patches_->length(),
            patches_->zeros()};
  const InputPart whole = {input_, depth_, stride_};
  int64_t segments = 0;
  for (const InputPart& part : parts_.empty() ? InputParts(&whole, 1) : parts_) {
    const auto listed = std::ssize(part.list);
    const float** entries = table_ + segments++ * width;
    for (int64_t i = 0; i < width; ++i) {
      int64_t pixel = first_ + row + std::min(i, count - 1);
      if (listed > 0) pixel = pixel / listed * part.image_pixels + part.list[static_cast<size_t>(pixel % listed)];
      entries[i] = part.data + pixel * part.stride;
    }
    for (int64_t c = depth_; c < part.channels; c += depth_, ++segments) {
      for (int64_t i = 0; i < width; ++i) table_[segments * width + i] = entries[i] + c;
    }
  }
  return {table_, segments, depth_};
}

void multiply_blocked(const Cpu& cpu, const Panels& panels, int64_t outputs, const PanelSource& source, GemmRows& input,
                      int64_t rows, const GemmOutput& output) {
  const int64_t slice = gemm_slice(cpu, panels, source.is_far);
  const int64_t columns = panels.kernels.columns();
  for (int64_t first = 0; first < outputs; first += slice) {
    const int64_t count = std::min(slice, outputs - first);
    const std::byte* packed = source.packed + first * source.output_bytes;
    if (source.widen != nullptr) source.widen(source.context, packed, count, source.room);
    Prefetch prefetch;
    if (source.is_far) {
      const int64_t bytes = round_up(count, columns) * source.output_bytes;
      prefetch = prefetch_of(packed + bytes, bytes, divide_up(rows, panels.kernels.rows()),
                             divide_up(count, columns) * panels.depth);
    }
    multiply_slice(cpu, panels.kernels, source.widen != nullptr ? source.room : reinterpret_cast<const float*>(packed),
                   count, input, rows, {output.data, output.offset + first, output.stride, output.epilogue}, prefetch);
  }
}

int64_t gemm_scratch_bytes(const Machine& machine, const Layer& layer) {
  if (layer.window.is_pointwise()) return 0;
  return machine.threads->count() * Patches(layer.shape, layer.window, Microkernels::kMaxRows).scratch_bytes();
}

void run_gemm_layer(const Convolution& job, const Panels& panels, const PanelSource& source) {
  const Cpu& cpu = job.machine.cpu;
  const int64_t pixels = job.window.output_pixels();
  const int64_t tiles = divide_up(pixels, panels.kernels.rows());
  // Threads share the rows if they can, so that each reads what it wrote in the layer before. With few rows, they share
  // the outputs instead, and each reads only its own weights.
  const int64_t threads = job.machine.threads->count();
  const bool shares_rows = tiles >= threads * (source.is_far ? kFewestFarTiles : 2);
  const int64_t blocks =
      std::min(tiles, round_up(divide_up(tiles, block_tiles(job, panels, source.is_far)), shares_rows ? threads : 1));
  const int64_t share = threads > 1 && !shares_rows
                            ? round_up(divide_up(panels.outputs, 2 * threads), panels.kernels.columns())
                            : panels.outputs;
  const int64_t shares = divide_up(panels.outputs, share);
  const int64_t groups = job.shape.groups;
  const int64_t group_bytes = round_up(panels.outputs, panels.kernels.columns()) * source.output_bytes;
  // Groups whose weights fit the cache together take turns on a block, which is then read from memory only once.
  const bool groups_take_turns = !outgrow_cache(cpu, groups * group_bytes);
  const bool is_pointwise = job.window.is_pointwise();

  job.machine.for_tasks(groups * blocks * shares, [&](int thread, int64_t task) {
    const int64_t group = groups_take_turns ? task % groups : task / (blocks * shares);
    const int64_t within = groups_take_turns ? task / groups : task % (blocks * shares);
    const int64_t first_output = within % shares * share;
    const auto start_of = [&](int64_t block) {
      return std::min(pixels, tiles * block / blocks * panels.kernels.rows());
    };
    const int64_t begin = start_of(within / shares);

    const float* input = job.input + group * job.shape.group_inputs;
    Patches patches(job.shape, job.window, Microkernels::kMaxRows);
    if (!is_pointwise) patches.attach(job.scratch + thread * patches.scratch_bytes());
    GemmRows rows = !job.parts.empty() ? GemmRows(job.parts, begin)
                    : is_pointwise     ? GemmRows(input + begin * job.shape.inputs(), job.shape.inputs(), panels.depth)
                                       : GemmRows(input, patches, begin);
    PanelSource own = source;
    own.packed += group * group_bytes + first_output * source.output_bytes;
    if (own.room != nullptr) own.room += thread * widened_floats(cpu, panels);
    multiply_blocked(cpu, panels, std::min(share, panels.outputs - first_output), own, rows,
                     start_of(within / shares + 1) - begin,
                     {job.output, begin * job.output_stride + group * panels.outputs + first_output, job.output_stride,
                      job.epilogue});
  });
}

}  // namespace pith::kernels
