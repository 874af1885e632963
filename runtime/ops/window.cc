#include "runtime/ops/window.h"

namespace pith::runtime {
namespace {

size_t line_axis(const Call& call) { return static_cast<size_t>(5 - call.input(0).rank()); }

kernels::WindowAxis::Part part_of(const kernels::WindowAxis& down, Lines output, bool is_transposed) {
  if (is_transposed) return down.transposed_part(output.begin, output.count());
  kernels::WindowAxis::Part part = down.part(output.begin, output.count());
  if (part.axis.input > 0) return part;
  // These lines read only padding, but not every kernel can do without an input.
  part.top = std::min(part.top, down.input - 1);
  part.axis.input = 1;
  part.axis.pad = part.top - down.position(output.begin);
  return part;
}

}  // namespace

Status check_entries(const Call& call, const char* name, const flatbuffers::Vector<int32_t>* list, int least) {
  for (const int32_t entry : span_of(list)) {
    PITH_TRY(call.require(entry >= least && entry <= kLargestWindow, "{} must be from {} to {}, not {}",
                          {name, least, kLargestWindow, entry}));
  }
  return Status::kOk;
}

Status check_length(const Call& call, const char* name, const flatbuffers::Vector<int32_t>* list, int count) {
  return call.require(size_of(list) == 0 || size_of(list) == count, "has {} {}, but needs {}",
                      {size_of(list), name, count});
}

Status check_window(const Call& call, const format::Window* window) {
  PITH_TRY(call.require(window != nullptr && is_valid(window->padding()), "has no valid window"));
  PITH_TRY(check_entries(call, "strides", window->strides(), 1));
  PITH_TRY(check_entries(call, "dilations", window->dilations(), 1));
  return check_entries(call, "pads", window->pads(), 0);
}

Status check_window_rank(const Call& call, const format::Window& window, const Shape& kernel) {
  if (kernel.rank < 1 || kernel.rank > 3) {
    return call.error->fail(Status::kUnsupported, "has {} spatial axes, but Pith takes one to three", {kernel.rank});
  }
  for (const Dim size : kernel) {
    PITH_TRY(call.require(size != 0 && size <= kLargestWindow, "a kernel cannot have the size {}", {kernel}));
  }
  PITH_TRY(check_length(call, "strides", window.strides(), kernel.rank));
  PITH_TRY(check_length(call, "dilations", window.dilations(), kernel.rank));
  return check_length(call, "pads", window.pads(), 2 * kernel.rank);
}

WindowRule::WindowRule(const format::Window& window, const Shape& kernels, int axis)
    : kernel(kernels[axis]),
      stride(entry_or(window.strides(), axis, 1)),
      dilation(entry_or(window.dilations(), axis, 1)),
      before(entry_or(window.pads(), axis, 0)),
      after(entry_or(window.pads(), kernels.rank + axis, 0)),
      padding(window.padding()) {}

Status infer_sliding(const Call& call, const format::Window& window, const Shape& kernel, bool ceil, Shape& output,
                     bool may_overhang) {
  const Shape& input = call.input(0).shape;
  PITH_TRY(check_window_rank(call, window, kernel));
  PITH_TRY(call.require(input.rank == kernel.rank + 2, "a {} kernel needs an input of rank {}, not {}",
                        {kernel, kernel.rank + 2, input.rank}));
  output = input;
  for (int axis = 0; axis < kernel.rank; ++axis) {
    const WindowRule rule(window, kernel, axis);
    const Dim size = input[axis + 1];
    if (rule.padding != format::Padding::Explicit) {
      output[axis + 1] = call.scaled(size, rule.stride - 1, rule.stride);
      continue;
    }
    if (!is_known(rule.kernel)) {
      output[axis + 1] = call.symbols->fresh();
      continue;
    }
    int64_t offset = rule.before + rule.after - rule.extent() + rule.stride;
    if (ceil) {
      // A last, partial window counts only if it starts before the padding at the end.
      const int64_t starts_inside = rule.before + rule.stride - 1;
      offset = std::min(offset + rule.stride - 1, starts_inside);
    }
    output[axis + 1] = call.scaled(size, offset, rule.stride);
    if (output[axis + 1] != 0) continue;
    // A pool that is too short by less than two strides gives nothing, which is no failure.
    const int64_t shortfall = rule.extent() - rule.before - rule.after - size;
    PITH_TRY(call.require(may_overhang && size > 0 && shortfall < 2 * rule.stride,
                          "an input of size {} is too small for a {} kernel",
                          {input.slice(1, input.rank - 1), kernel}));
    if (shortfall < rule.stride) output[axis + 1] = 1;
  }
  return Status::kOk;
}

Sliding resolve_sliding(const Call& call, const format::Window& window, const Shape& kernel) {
  Sliding sliding;
  if (call.portion != nullptr) {
    sliding = resolve_sliding(call.portion->whole, window, kernel);
    narrow_window(*call.portion, sliding.window);
    return sliding;
  }
  sliding.window.batch = call.input(0).shape[0];
  for (int axis = 0; axis < kernel.rank; ++axis) {
    WindowRule rule(window, kernel, axis);
    const Dim input = call.input(0).shape[axis + 1];
    const Dim output = call.output().shape[axis + 1];
    if (rule.padding != format::Padding::Explicit) {
      const int64_t total = std::max<int64_t>(0, (output - 1) * rule.stride + rule.extent() - input);
      rule.before = rule.padding == format::Padding::SameUpper ? total / 2 : total - total / 2;
      rule.after = total - rule.before;
    }
    const int slot = 3 - kernel.rank + axis;
    sliding.window.axes[slot] = {input, output, rule.kernel, rule.stride, rule.dilation, rule.before};
    sliding.pad_after[slot] = rule.after;
  }
  return sliding;
}

Reach window_reach(const Call& call, const kernels::Window& window, Lines output, bool is_transposed) {
  const auto [axis, top] = part_of(window.axes[line_axis(call)], output, is_transposed);
  return {{top, top + axis.input}};
}

void narrow_window(const Portion& portion, kernels::Window& window, bool is_transposed) {
  kernels::WindowAxis& down = window.axes[line_axis(portion.whole)];
  down = part_of(down, portion.lines, is_transposed).axis;
  window.batch = 1;
}

}  // namespace pith::runtime
