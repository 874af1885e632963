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
  if (call.portion != nullptr) {
    window = call.portion->whole.kept<LayerState>().layer.window;
    narrow_window(*call.portion, window, true);
    return window;
  }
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

constexpr LayerKind kKind = {describe_conv_transpose, transposed_methods};

}  // namespace

Status describe_conv_transpose(const Call& call, bool sized, kernels::Layer& layer) {
  const auto& conv = call.as<ConvTranspose>();
  PITH_TRY(check_kernel(call));
  layer = {.shape = filter_shape(call, conv.groups()),
           .window = window_of(call, sized),
           .activation = activation_of(conv.activation()),
           .is_transposed = true};
  return Status::kOk;
}

extern const Op kConvTransposeOp = {
    .operands = {kFloat, kFloat | kStaysStored, kFloat | kOptional},
    .state_bytes = sizeof(LayerState),
    .check = check,
    .infer = infer,
    .load = [](Call& call, Loading& loading) { return load_layer(call, loading, kKind); },
    .prepare = [](Call& call) { return prepare_layer(call, kKind); },
    .run = run_float_layer,
    .reach = layer_reach};

}  // namespace pith::runtime
