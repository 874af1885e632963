#include "kernels/xnnpack/nibble_microkernels.h"

#if !PITH_X86
#include <xnnpack/gemm.h>
#include <xnnpack/microfnptr.h>

#include "kernels/xnnpack/nibble_additions.h"

namespace pith::kernels {
namespace {

static_assert(offsetof(RoundedGroup, scale) == kPithGroupScale && offsetof(RoundedGroup, total) == kPithGroupTotal &&
              sizeof(RoundedGroup) == kPithGroupBytes);

using Kernel = xnn_qd8_f32_qb4w_gemm_ukernel_fn;

// One panel at a time, since a kernel would step back through the rows as if they held nothing but values.
void multiply(Kernel kernel, const NarrowPanels& panels, const RoundedTile& tile, size_t rows) {
  const auto list = [](const ListForm& form) { return pith_list_form{form.bytes, form.shift, form.base}; };
  const pith_nibble_params params = {{{Bounds().low, Bounds().high, static_cast<size_t>(panels.group)}},
                                     static_cast<size_t>(panels.form.block_depth),
                                     list(panels.form.scales),
                                     list(panels.form.zero_points)};
  // A kernel starts from the first row of a panel times the zero point, and here that row is the biases.
  static constexpr xnn_qd8_quantization_params kOnes[kRoundedTileRows] = {{1, 1}, {1, 1}, {1, 1}, {1, 1}};
  kernel(rows, static_cast<size_t>(std::min(tile.outputs, kNibblePanelWidth)),
         static_cast<size_t>(panels.padded_depth()), tile.input->values,
         static_cast<size_t>(tile.groups) * sizeof(RoundedGroup), tile.panel, tile.output,
         static_cast<size_t>(tile.stride) * sizeof(float), 0, &params.stock, kOnes);
}

template <Kernel kSingle, Kernel kTall>
void set(RoundedKernels& kernels) {
  kernels.multiply_row = [](const NarrowPanels& panels, const PanelStreams& streams, const RoundedGroup* input) {
    for (int64_t i = 0, first = 0; i < streams.count; ++i, first += streams.output_stride) {
      multiply(kSingle, panels,
               {streams.panel + i * streams.panel_stride, input, 0, streams.output + first, 0, streams.outputs - first},
               1);
    }
  };
  kernels.multiply_rows = [](const NarrowPanels& panels, const RoundedTile& tile) {
    multiply(kTall, panels, tile, kRoundedTileRows);
  };
}

}  // namespace

#define NIBBLES(name) xnn_qd8_f32_qb4w_gemm_minmax_ukernel_##name

void set_nibble_microkernels([[maybe_unused]] const Cpu& cpu, RoundedKernels& kernels) {
#if PITH_ARM64
  if (cpu.has_matrix_product) return set<NIBBLES(1x16c8__neoni8mm), NIBBLES(4x16c8__neoni8mm)>(kernels);
#endif
  set<NIBBLES(1x16c4__neondot), NIBBLES(4x16c4__neondot)>(kernels);
}

}  // namespace pith::kernels
#endif
