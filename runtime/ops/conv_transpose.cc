#include "kernels/dense/deconvolution.h"
#include "runtime/ops/activation.h"
#include "runtime/ops/layer.h"
#include "runtime/ops/window.h"

namespace pith::runtime {
namespace {

using format::ConvTranspose;

Status check(Call& call) {
  const auto& conv = call.as<ConvTranspose>();
  PITH_TRY(call.require(conv.groups() >= 1, "cannot have {} groups", {conv.groups()}));
  PITH_TRY(check_window(call, conv.window()));
  PITH_TRY(check_entries(call, "output paddings", conv.output_padding(), 0));
  PITH_TRY(check_entries(call, "output sizes", conv.output_size(), 0));
  return check_activation(call, conv.activation());
}

Status check_kernel(const Call& call) {
  const auto& conv = call.as<ConvTranspose>();
  PITH_TRY(check_weights(call, 3, 5, conv.groups()));
  const Shape kernel = kernel_of(call);
  PITH_TRY(check_window_rank(call, *conv.window(), kernel));
  PITH_TRY(check_length(call, "output paddings", conv.output_padding(), kernel.rank));
  return check_length(call, "output sizes", conv.output_size(), kernel.rank);
}

// How much longer than input * stride the output is before its pads are taken off.
int64_t overhang(const ConvTranspose& conv, const WindowRule& rule, int axis) {
  return rule.extent() - rule.stride + entry_or(conv.output_padding(), axis, 0);
}

Status infer(Call& call) {
  const auto& conv = call.as<ConvTranspose>();
  PITH_TRY(check_kernel(call));
  const Shape kernel = kernel_of(call);
  Shape& output = call.output().shape = call.input(0).shape;
  PITH_TRY(call.require(output.rank == kernel.rank + 2, "a {} kernel needs an input of rank {}, not {}",
                        {kernel, kernel.rank + 2, output.rank}));
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const WindowRule rule(*conv.window(), kernel, axis);
    Dim size = call.product(output[axis + 1], rule.stride);
    if (size_of(conv.output_size()) > 0) {
      size = entry_or(conv.output_size(), axis, 0);
    } else if (rule.padding == format::Padding::Explicit && size <= kMaxElements) {
      size = is_known(rule.kernel) ? call.scaled(size, overhang(conv, rule, axis) - rule.before - rule.after)
                                   : call.symbols->fresh();
      PITH_TRY(call.require(size != 0, "its pads leave nothing of the output"));
    }
    output[axis + 1] = size;
  }
  return infer_channels(call, conv.groups());
}

// The sizes and pads are set only if `sized`.
kernels::Window window_of(const Call& call, bool sized) {
  const auto& conv = call.as<ConvTranspose>();
  const Shape kernel = kernel_of(call);
  kernels::Window window;
  if (sized) window.batch = call.input(0).shape[0];
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const WindowRule rule(*conv.window(), kernel, axis);
    kernels::WindowAxis& resolved =
        window.axes[3 - kernel.rank + axis] = {1, 1, rule.kernel, rule.stride, rule.dilation, rule.before};
    if (!sized) continue;
    resolved.input = call.input(0).shape[axis + 1];
    resolved.output = call.output().shape[axis + 1];
    if (rule.padding != format::Padding::Explicit || size_of(conv.output_size()) > 0) {
      const int64_t total =
          std::max<int64_t>(0, resolved.input * rule.stride + overhang(conv, rule, axis) - resolved.output);
      resolved.pad = rule.padding == format::Padding::SameUpper ? total / 2 : total - total / 2;
    }
  }
  return window;
}

void pack(const Call& call, const LayerState& layer, std::byte* workspace, float* packed) {
  kernels::pack_deconvolution(call.machine->cpu, layer.shape, layer.window, call.input(1).as<float>(),
                              call.optional_floats(2), reinterpret_cast<float*>(workspace), packed);
}

int64_t packed_floats(const Call& call, const LayerState& layer) {
  return kernels::deconvolution_packed_floats(call.machine->cpu, layer.shape, layer.window);
}

Status load(Call& call, Loading& loading) {
  if (!has_constant_weights(call) || call.input(1).count() == 0) return Status::kOk;
  PITH_TRY(check_kernel(call));
  const LayerState layer = {filter_shape(call, call.as<ConvTranspose>().groups()), window_of(call, false)};
  Buffer workspace;
  std::byte* packed = nullptr;
  PITH_TRY(workspace.reserve(*call.allocator, call.input(1).bytes(), *call.error));
  PITH_TRY(loading.memory.allocate(kernels::padded_bytes<float>(packed_floats(call, layer)), packed, *call.error));
  pack(call, layer, workspace.data(), reinterpret_cast<float*>(packed));
  loading.packed = packed;
  loading.absorbed = 0b110;
  return Status::kOk;
}

Status prepare(Call& call) {
  const LayerState& layer =
      call.kept<LayerState>() = {filter_shape(call, call.as<ConvTranspose>().groups()), window_of(call, true)};
  call.scratch_bytes = kernels::deconvolution_scratch_bytes(*call.machine, layer.shape, layer.window);
  if (call.packed == nullptr) {
    call.scratch_bytes = kernels::padded_bytes<float>(packed_floats(call, layer)) +
                         std::max(call.scratch_bytes, kernels::padded_bytes<float>(call.input(1).count()));
  }
  return Status::kOk;
}

Status run(Call& call) {
  const auto& layer = call.kept<LayerState>();
  std::byte* scratch = call.scratch;
  const auto* weights = static_cast<const float*>(call.packed);
  if (weights == nullptr) {
    auto* packed = kernels::take<float>(scratch, packed_floats(call, layer));
    pack(call, layer, scratch, packed);
    weights = packed;
  }
  kernels::deconvolve({*call.machine,
                       layer.shape,
                       layer.window,
                       weights,
                       call.input(0).as<float>(),
                       {activation_of(call.as<ConvTranspose>().activation())},
                       call.output().as<float>(),
                       scratch});
  return Status::kOk;
}

}  // namespace

Status transposed_window(const Call& call, bool sized, kernels::Window& window) {
  PITH_TRY(check_kernel(call));
  window = window_of(call, sized);
  return Status::kOk;
}

extern const Op kConvTransposeOp = {.operands = {kFloat, kFloat, kFloat | kOptional},
                                    .state_bytes = sizeof(LayerState),
                                    .check = check,
                                    .infer = infer,
                                    .load = load,
                                    .prepare = prepare,
                                    .run = run};

}  // namespace pith::runtime
