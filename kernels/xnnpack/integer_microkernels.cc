// Each core has the kernels that XNNPACK's src/configs/gemm-config.c gives it, but where a comment says otherwise.
//
// Those named "mlal" and not "lane" add two products in 16 bits, which overflows if all four factors are -128. Weights
// that may hold that value take a "lane" kernel, which widens first.
#include "kernels/xnnpack/integer_microkernels.h"

#if !PITH_X86
#include <hwy/base.h>
#include <xnnpack/gemm.h>
#include <xnnpack/microfnptr.h>

#include <bit>

namespace pith::kernels {
namespace {

constexpr int64_t kMostRows = 4;

// A tile's size, and its panels' layout. XNNPACK would name it MRxNRcKR, with s4 if it is rotated.
struct Tile {
  int rows;
  int columns;
  int step;
  bool is_rotated = false;
};

// `call` takes the kernel and its arguments up to the parameters.
template <typename Output, typename Kernel, typename Call>
void for_tiles(const IntegerProduct& job, Tile tile, Kernel tall, Kernel single, const Call& call) {
  const auto outputs = static_cast<size_t>(job.outputs);
  const auto depth = static_cast<size_t>(job.depth);
  const auto input_stride = static_cast<size_t>(job.input_stride);
  const auto output_stride = static_cast<size_t>(job.output_stride);
  const auto* input = reinterpret_cast<const int8_t*>(job.input);
  const std::byte* panels = job.panels;
  auto* output = static_cast<Output*>(job.output);
  for (size_t left = static_cast<size_t>(job.rows), rows = 0; left > 0; left -= rows) {
    rows = std::min(left, static_cast<size_t>(tile.rows));
    call(rows == 1 ? single : tall, rows, outputs, depth, input, input_stride, panels, output,
         output_stride * sizeof(Output), static_cast<size_t>(tile.columns) * sizeof(Output));
    input += rows * input_stride;
    output += rows * output_stride;
  }
}

using Dynamic = xnn_qd8_f32_qc8w_gemm_ukernel_fn;

HWY_NOINLINE void multiply(const IntegerProduct& job, Tile tile, Dynamic tall, Dynamic single) {
  const xnn_f32_minmax_params clamp = {{job.bounds.low, job.bounds.high}};
  xnn_qd8_quantization_params quantization[kMostRows];
  std::fill_n(quantization, kMostRows, xnn_qd8_quantization_params{job.zero_point, job.scale});
  for_tiles<float>(job, tile, tall, single,
                   [&](Dynamic kernel, auto... arguments) { kernel(arguments..., &clamp, quantization); });
}

using Requantizing = xnn_qs8_qc8w_gemm_minmax_ukernel_fn;

// ARMv7 cannot convert to the nearest integer, so its kernels add a magic number.
enum class Rounding : uint8_t { kConvert, kMagic };

HWY_NOINLINE void multiply(const IntegerProduct& job, Tile tile, Requantizing tall, Requantizing single,
                           Rounding rounding = Rounding::kConvert) {
  constexpr float kMagic = 12582912;  // Adding it leaves the nearest integer in the low bits.
  const int32_t zero = job.to.zero_point;
  const int8_t low = job.to.signed_bound(job.bounds.low);
  const int8_t high = job.to.signed_bound(job.bounds.high);
  xnn_qs8_qc8w_conv_minmax_params params = {};
  if (rounding == Rounding::kMagic) {
    params.fp32_neon = {kMagic, std::bit_cast<int32_t>(kMagic) - zero, low, high};
  } else {
    params.fp32_neonv8 = {static_cast<int16_t>(zero), static_cast<uint8_t>(low), static_cast<uint8_t>(high)};
  }
  for_tiles<int8_t>(job, tile, tall, single,
                    [&](Requantizing kernel, auto... arguments) { kernel(arguments..., &params); });
}

template <Tile kTile, auto kTall, auto... kRest>
constexpr IntegerKernel kKernel = {.rows = kTile.rows,
                                   .columns = kTile.columns,
                                   .step = kTile.step,
                                   .form = RowForm::kSigned,
                                   .gives_only_floats = std::is_same_v<decltype(kTall), Dynamic>,
                                   .multiply = [](const IntegerProduct& job) { multiply(job, kTile, kTall, kRest...); },
                                   .is_rotated = kTile.is_rotated};

constexpr Tile kRotated = {2, 8, 2, true};

bool may_hold_lowest(const WeightFacts& facts) { return facts.is_known == 0 || facts.has_lowest != 0; }

}  // namespace

#define DYNAMIC(name) xnn_qd8_f32_qc8w_gemm_minmax_ukernel_##name
#define STATIC(name) xnn_qs8_qc8w_gemm_minmax_fp32_ukernel_##name

#if PITH_ARM64

constexpr Tile kLane = {4, 16, 1};
constexpr Tile kDot = {4, 16, 4};
constexpr Tile kMatrix = {4, 16, 8};

IntegerKernel dynamic_kernel(const Cpu& cpu, const WeightFacts& facts) {
  if (cpu.has_matrix_product) return kKernel<kMatrix, DYNAMIC(4x16c8__neoni8mm), DYNAMIC(1x16c8__neoni8mm)>;
  if (cpu.has_dot_product) {
#if PITH_XNNPACK_ASSEMBLY
    if (cpu.core == Core::kCortexA55)
      return kKernel<kDot, DYNAMIC(4x16c4__asm_aarch64_neondot_cortex_a55), DYNAMIC(1x16c4__neondot)>;
    return kKernel<kDot, DYNAMIC(4x16c4__asm_aarch64_neondot_ld128), DYNAMIC(1x16c4__neondot)>;
#else
    return kKernel<kDot, DYNAMIC(4x16c4__neondot), DYNAMIC(1x16c4__neondot)>;
#endif
  }
  if (may_hold_lowest(facts))
    return kKernel<kLane, DYNAMIC(4x16__neon_mlal_lane_prfm), DYNAMIC(1x16__neon_mlal_lane_prfm)>;
  return kKernel<kRotated, DYNAMIC(2x8c2s4__neon_mlal), DYNAMIC(1x8c2s4__neon_mlal)>;
}

#if PITH_XNNPACK_ASSEMBLY

IntegerKernel requantizing_kernel(const Cpu& cpu, const WeightFacts& facts, int64_t depth) {
  constexpr Tile kPairs = {2, 8, 8};
  constexpr Requantizing kSingleLane = STATIC(1x16__neonv8_mlal_lane);
  if (cpu.has_matrix_product) return kKernel<kMatrix, STATIC(4x16c8__neoni8mm), STATIC(1x16c8__neoni8mm)>;
  if (cpu.has_dot_product && cpu.core == Core::kCortexA55)
    return kKernel<kDot, STATIC(4x16c4__asm_aarch64_neondot_cortex_a55), STATIC(1x16c4__neondot)>;
  if (cpu.has_dot_product) return kKernel<kDot, STATIC(4x16c4__asm_aarch64_neondot_ld128), STATIC(1x16c4__neondot)>;
  if (cpu.core == Core::kCortexA53 || cpu.core == Core::kCortexA55) {
    // XNNPACK takes the lane kernel for every layer. On deep ones its other kernel for the A53 has an eighth fewer
    // instructions, and about as many cycles by llvm-mca (docs/arm.md).
    constexpr int64_t kShallowest = 64;
    if (depth >= kShallowest && !may_hold_lowest(facts))
      return kKernel<kPairs, STATIC(2x8c8__asm_aarch64_neon_mlal_cortex_a53),
                     STATIC(1x8c8__asm_aarch64_neon_mlal_cortex_a53)>;
    return kKernel<kLane, STATIC(4x16__asm_aarch64_neon_mlal_lane_cortex_a53), kSingleLane>;
  }
  if (cpu.core == Core::kCortexA35 || may_hold_lowest(facts))
    return kKernel<kLane, STATIC(4x16__asm_aarch64_neon_mlal_lane_ld64), kSingleLane>;
  if (cpu.core == Core::kCortexA72 || cpu.core == Core::kCortexA73)
    return kKernel<kPairs, STATIC(2x8c8__asm_aarch64_neon_mlal_prfm), STATIC(1x8c8__asm_aarch64_neon_mlal_prfm)>;
  return kKernel<kPairs, STATIC(2x8c8__asm_aarch64_neon_mlal), STATIC(1x8c8__asm_aarch64_neon_mlal)>;
}

#else

IntegerKernel requantizing_kernel(const Cpu& cpu, const WeightFacts& facts, int64_t /*depth*/) {
  if (cpu.has_matrix_product) return kKernel<kMatrix, STATIC(4x16c8__neoni8mm), STATIC(1x16c8__neoni8mm)>;
  if (cpu.has_dot_product) return kKernel<kDot, STATIC(4x16c4__neondot), STATIC(1x16c4__neondot)>;
  if (may_hold_lowest(facts)) return kKernel<kLane, STATIC(4x16__neonv8_mlal_lane), STATIC(1x16__neonv8_mlal_lane)>;
  return kKernel<kRotated, STATIC(2x8c2s4__neonv8_mlal), STATIC(1x8c2s4__neonv8_mlal)>;
}

#endif
#else

constexpr Tile kLane = {4, 8, 1};
constexpr Tile kDot = {4, 8, 4};

IntegerKernel dynamic_kernel(const Cpu& cpu, const WeightFacts& facts) {
  if (cpu.has_dot_product) return kKernel<kDot, DYNAMIC(4x8c4__neondot), DYNAMIC(1x8c4__neondot)>;
  if (may_hold_lowest(facts))
    return kKernel<kLane, DYNAMIC(4x8__neon_mlal_lane_prfm), DYNAMIC(1x8__neon_mlal_lane_prfm)>;
  return kKernel<kRotated, DYNAMIC(2x8c2s4__neon_mlal), DYNAMIC(1x8c2s4__neon_mlal)>;
}

#define V7(rows, variant) STATIC(rows##x8__asm_aarch32_neon_mlal_lane_##variant)
#define V8(rows, variant) STATIC(rows##x8__asm_aarch32_neonv8_mlal_lane_cortex_##variant)

IntegerKernel requantizing_kernel(const Cpu& cpu, const WeightFacts& facts, int64_t /*depth*/) {
  if (cpu.has_dot_product && cpu.core == Core::kCortexA55)
    return kKernel<kDot, STATIC(4x8c4__asm_aarch32_neondot_cortex_a55), STATIC(1x8c4__neondot)>;
  if (cpu.has_dot_product) return kKernel<kDot, STATIC(4x8c4__asm_aarch32_neondot_ld64), STATIC(1x8c4__neondot)>;
  if (cpu.core == Core::kCortexA72 && !may_hold_lowest(facts))
    return kKernel<kRotated, STATIC(2x8c2s4__neonv8_mlal), STATIC(1x8c2s4__neonv8_mlal)>;
  switch (cpu.core) {
    case Core::kCortexA7: return kKernel<kLane, V7(4, cortex_a7_prfm), V7(1, cortex_a7_prfm), Rounding::kMagic>;
    case Core::kCortexA35: return kKernel<kLane, V8(4, a35), V8(1, a35)>;
    case Core::kCortexA53: return kKernel<kLane, V8(4, a53_prfm), V8(1, a35_prfm)>;
    case Core::kCortexA55: return kKernel<kLane, V8(4, a53), V8(1, a35)>;
    default: return kKernel<kLane, V7(4, ld64), V7(1, cortex_a7), Rounding::kMagic>;  // It may be an ARMv7 core.
  }
}

#endif

}  // namespace pith::kernels
#endif
