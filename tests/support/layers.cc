#include "tests/support/layers.h"

#include "kernels/pruned/method.h"

namespace pith::tests {
namespace {

int64_t input_pixels(const kernels::Window& window) {
  return window.batch * window.axes[0].input * window.axes[1].input * window.axes[2].input;
}

// The pixel on the other side of a tap, or -1 if that is padding.
int64_t pixel_under(const kernels::Window& window, bool transposed, int64_t pixel, int64_t tap) {
  int64_t other = 0;
  int64_t scale = 1;
  for (int i = 2; i >= 0; --i) {
    const kernels::WindowAxis& axis = window.axes[i];
    const int64_t own_size = transposed ? axis.input : axis.output;
    const int64_t other_size = transposed ? axis.output : axis.input;
    const int64_t position = pixel % own_size * axis.stride - axis.pad + tap % axis.kernel * axis.dilation;
    if (position < 0 || position >= other_size) return -1;
    other += position * scale;
    scale *= other_size;
    pixel /= own_size;
    tap /= axis.kernel;
  }
  return other + pixel * scale;
}

}  // namespace

RandomLayer::RandomLayer(Random& random, const kernels::FilterShape& filter, const kernels::Window& geometry,
                         bool transposed)
    : shape(filter),
      window(geometry),
      is_transposed(transposed),
      input(random.floats(input_pixels(window) * shape.inputs())),
      weights(random.floats(shape.outputs * shape.depth(), 1 / std::sqrt(static_cast<float>(shape.depth() + 1)))),
      bias(random.floats(shape.outputs)),
      residual(random.floats(window.output_pixels() * shape.outputs)),
      has_residual(!transposed && random.chance(0.3)) {
  const kernels::Activation choices[] = {{}, {kernels::UnaryKind::kClamp, -0.25F, 0.75F}, {kernels::UnaryKind::kTanh}};
  activation = choices[random.between(0, 2)];
}

std::vector<double> RandomLayer::by_plain_loop() const {
  std::vector<double> sums(residual.size());
  for (int64_t pixel = 0; pixel < (is_transposed ? input_pixels(window) : window.output_pixels()); ++pixel) {
    for (int64_t tap = 0; tap < shape.taps(); ++tap) {
      const int64_t other = pixel_under(window, is_transposed, pixel, tap);
      for (int64_t output = 0; other >= 0 && output < shape.outputs; ++output) {
        const float* x = &input[(is_transposed ? pixel : other) * shape.inputs() +
                                output / shape.group_outputs() * shape.group_inputs];
        const float* w = &weights[output * shape.depth() + tap * shape.group_inputs];
        for (int64_t i = 0; i < shape.group_inputs; ++i)
          sums[(is_transposed ? other : pixel) * shape.outputs + output] += double{x[i]} * w[i];
      }
    }
  }
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    sums[i] += bias[i % shape.outputs] + (has_residual ? residual[i] : 0);
    if (activation.kind == kernels::UnaryKind::kClamp)
      sums[i] = std::clamp<double>(sums[i], activation.alpha, activation.beta);
    if (activation.kind == kernels::UnaryKind::kTanh) sums[i] = std::tanh(sums[i]);
  }
  return sums;
}

Floats RandomLayer::run(const kernels::Machine& machine, const kernels::Method& method,
                        const kernels::NarrowMatrix* narrow) const {
  kernels::Layer own = layer();
  own.shape.steps = shape.blocks > 0 ? kernels::count_steps(machine.cpu, shape, weights.data()) : 0;
  if (narrow != nullptr) own.narrow = kernels::NarrowForm::of(*narrow);
  const Floats workspace(std::ssize(weights));
  const Floats packed(kernels::divide_up(method.packed_bytes(machine.cpu, own), 4));
  const Floats scratch(method.scratch_bytes(machine, own) / 4);
  Floats output(std::ssize(residual));
  method.pack(machine.cpu, own, {weights.data(), narrow != nullptr ? *narrow : kernels::NarrowMatrix{}, bias.data()},
              workspace.bytes(), packed.bytes());
  method.run({machine, own, packed.bytes(), input.data(), {}, epilogue().residual, output.data(), scratch.bytes()});
  CHECK(packed.slack_is_untouched());
  CHECK(scratch.slack_is_untouched());
  return output;
}

kernels::Window random_window(Random& random, const kernels::FilterShape& shape, int rank, int64_t widest) {
  kernels::Window window = {random.between(1, 2)};
  for (int i = 3 - rank; i < 3; ++i) {
    kernels::WindowAxis& axis = window.axes[i] = {1,
                                                  random.between(1, rank == 3 ? 4 : widest),
                                                  shape.kernel[i],
                                                  random.among({1, 1, 2, 3}),
                                                  random.among({1, 1, 1, 2}),
                                                  random.between(0, shape.kernel[i])};
    axis.input =
        std::max<int64_t>(1, axis.position(axis.output - 1, axis.kernel - 1) + 1 - random.between(0, axis.kernel - 1));
  }
  return window;
}

}  // namespace pith::tests
