// A fully connected layer with 4-bit or 8-bit weights, in a model that allows its input to be rounded to eight bits.
//
// All the rows are rounded first. A few then stream the weights, and more go so:
//
//   for each block of rows          it stays in L2
//     for each share of outputs     a thread's task; the epilogue follows it
//       for each panel              it stays in L1, for all the block's rows
#include "kernels/layer/costs.h"
#include "kernels/narrow/methods.h"
#include "kernels/narrow/rounded_product.h"
#include "kernels/xnnpack/nibble_microkernels.h"

namespace pith::kernels {
namespace {

NarrowPanels panels_of(const Cpu& cpu, const Layer& layer) {
  NarrowPanels panels(cpu, layer);
  if (takes_nibble_microkernels(cpu, panels.form.type)) {
    panels.width = kNibblePanelWidth;
    panels.has_long_words = cpu.has_matrix_product;
  }
  return panels;
}

bool supports(const Cpu& cpu, const Layer& layer) {
  const NarrowForm& form = layer.narrow;
  return form.rounds_input && NarrowPanels::suit(layer) && bits_of(form.type) <= 8 && form.codebook == nullptr &&
         rounded_kernels(cpu, form.type).multiply_row != nullptr;
}

double cost(const Cpu& cpu, const Layer& layer) { return direct_cost(cpu, layer) / costs_of(cpu).int8_speed_up; }

int64_t packed_bytes(const Cpu& cpu, const Layer& layer) {
  const NarrowPanels panels = panels_of(cpu, layer);
  return round_up(layer.shape.outputs, panels.width) * panels.output_bytes();
}

void pack(const Cpu& cpu, const Layer& layer, const Weights& weights, std::byte* /*workspace*/, std::byte* packed) {
  const NarrowPanels panels = panels_of(cpu, layer);
  panels.pack(weights, layer.shape.outputs, round_up(layer.shape.outputs, panels.width), packed);
}

int64_t room_bytes(const NarrowPanels& panels) {
  return padded_bytes<std::byte>(panels.width * unpacked(panels).output_bytes());
}

int64_t scratch_bytes(const Machine& machine, const Layer& layer) {
  const NarrowPanels panels = panels_of(machine.cpu, layer);
  return padded_bytes<RoundedGroup>(layer.window.output_pixels() * divide_up(panels.depth, panels.group)) +
         machine.threads->count() * room_bytes(panels);
}

// `tile` is the first of `rows` rows, but has the packed panel.
void multiply_panel(const RoundedKernels& kernels, const NarrowPanels& panels, RoundedTile tile, int64_t rows,
                    std::byte* room) {
  const std::byte* packed = tile.panel;
  const auto move_down = [&](int64_t count) {
    tile.input += count * tile.groups;
    tile.output += count * tile.stride;
  };
  if (rows >= kRoundedTileRows) {
    constexpr int64_t kCacheLine = 64;
    const int64_t panel_bytes = panels.width * panels.output_bytes();
    if (kernels.unpack != nullptr) {
      kernels.unpack(panels, packed, room);
      tile.panel = room;
    }
    for (int64_t i = 0; i < rows / kRoundedTileRows; ++i, move_down(kRoundedTileRows)) {
      tile.ahead = reinterpret_cast<uintptr_t>(packed + panel_bytes) +
                   static_cast<uintptr_t>(std::min(kCacheLine * i * tile.groups, panel_bytes));
      kernels.multiply_rows(panels, tile);
    }
  }
  for (int64_t i = 0; i < rows % kRoundedTileRows; ++i, move_down(1))
    kernels.multiply_row(panels, {packed, 0, 1, tile.output, 0, tile.outputs}, tile.input);
}

void run(const LayerRun& layer_run) {
  Convolution job = Convolution::of(layer_run);
  const Cpu& cpu = job.machine.cpu;
  const NarrowPanels panels = panels_of(cpu, layer_run.layer);
  const RoundedKernels kernels = rounded_kernels(cpu, panels.form.type);
  const int64_t rows = job.window.output_pixels();
  const int64_t groups = divide_up(panels.depth, panels.group);
  auto* input = take<RoundedGroup>(job.scratch, rows * groups);
  job.machine.threads->for_ranges(rows, panels.depth, [&](int, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      kernels.round_row(panels, job.input + row * panels.depth, input + row * groups);
  });

  if (rows < kRoundedTileRows) {
    return stream_panels(job, panels.width, panels.output_bytes(), [&](int64_t row, const PanelStreams& streams) {
      kernels.multiply_row(panels, streams, input + row * groups);
    });
  }

  constexpr int64_t kTaskBytes = 1 << 16;   // Of weights. The task's results are then still in L2 for the epilogue.
  constexpr int64_t kFewestBlockRows = 32;  // With fewer, unpacking the panels would take over a tenth of the time.
  const int64_t most_rows = std::max(kFewestBlockRows, cpu.l2_bytes / 2 / (groups * int64_t{sizeof(RoundedGroup)}));
  const int64_t block_rows = round_up(divide_up(rows, divide_up(rows, most_rows)), kRoundedTileRows);
  const int64_t outputs = job.shape.outputs;
  const int64_t output_bytes = panels.output_bytes();
  const int64_t share = round_up(divide_up(kTaskBytes, output_bytes), panels.width);
  const int64_t shares = divide_up(outputs, share);
  job.machine.for_tasks(divide_up(rows, block_rows) * shares, [&](int thread, int64_t task) {
    const int64_t row = task / shares * block_rows;
    const int64_t count = std::min(block_rows, rows - row);
    const int64_t begin = task % shares * share;
    const int64_t end = std::min(begin + share, outputs);
    std::byte* room = job.scratch + thread * room_bytes(panels);
    for (int64_t first = begin; first < end; first += panels.width) {
      multiply_panel(kernels, panels,
                     {layer_run.packed + first * output_bytes, input + row * groups, groups,
                      job.output + row * outputs + first, outputs, end - first, 0},
                     count, room);
    }
    job.epilogue.apply(cpu, {count, end - begin, outputs}, job.output, row * outputs + begin);
  });
}

}  // namespace

const Method kRoundedInputMethod = {.name = "narrow gemm, int8 input",
                                    .supports = supports,
                                    .cost = cost,
                                    .packed_bytes = packed_bytes,
                                    .pack = pack,
                                    .scratch_bytes = scratch_bytes,
                                    .run = run,
                                    .reads_narrow = true};

}  // namespace pith::kernels
