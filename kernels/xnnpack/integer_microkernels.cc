#include "kernels/xnnpack/integer_microkernels.h"

#include <xnnpack/gemm.h>
#include <xnnpack/microfnptr.h>

namespace pith::kernels {

#if XNN_ARCH_ARM64
namespace {

constexpr int64_t kRows = 4;
constexpr int64_t kColumns = 16;

template <auto kTall, auto kSingle>
void multiply(const IntegerProduct& job) {
  const xnn_f32_minmax_params clamp = {{job.bounds.low, job.bounds.high}};
  xnn_qd8_quantization_params quantization[kRows];
  std::fill_n(quantization, kRows, xnn_qd8_quantization_params{job.zero_point, job.scale});
  for (int64_t row = 0; row < job.rows; row += kRows) {
    const auto rows = static_cast<size_t>(std::min(kRows, job.rows - row));
    (rows == 1 ? kSingle : kTall)(
        rows, static_cast<size_t>(job.outputs), static_cast<size_t>(job.depth),
        reinterpret_cast<const int8_t*>(job.input + row * job.input_stride), static_cast<size_t>(job.input_stride),
        job.panels, static_cast<float*>(job.output) + row * job.output_stride,
        static_cast<size_t>(job.output_stride) * sizeof(float), kColumns * sizeof(float), &clamp, quantization);
  }
}

#define KERNEL(name) xnn_qd8_f32_qc8w_gemm_minmax_ukernel_##name
constexpr IntegerKernel kPlain = {
    kRows, kColumns,
    1,     RowForm::kSigned,
    true,  multiply<KERNEL(4x16__neon_mlal_lane_prfm), KERNEL(1x16__neon_mlal_lane_prfm)>};
constexpr IntegerKernel kDot = {
    kRows, kColumns, 4, RowForm::kSigned, true, multiply<KERNEL(4x16c4__neondot), KERNEL(1x16c4__neondot)>};

}  // namespace

const IntegerKernel* xnnpack_integer_kernel(const Cpu& cpu) { return cpu.has_dot_product ? &kDot : &kPlain; }
#else
const IntegerKernel* xnnpack_integer_kernel(const Cpu& /*cpu*/) { return nullptr; }
#endif

}  // namespace pith::kernels
