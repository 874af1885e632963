#include "apps/cli/probes.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "apps/io/text.h"

namespace pith::cli {
namespace {

// Of an output's largest value, as for a whole float32 model.
constexpr double kFloatShare = 2e-4;
// Every number is a whole count of a step that is a power of two, so it is the same in float32 and quantized.
constexpr float kInputStep = 1.0F / 128;
constexpr float kWeightStep = 1.0F / 1024;

// From -most to most. The standard fixes this engine's numbers, but not those of its distributions.
std::vector<int8_t> random_codes(int64_t count, int most, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<int8_t> codes(static_cast<size_t>(count));
  for (int8_t& code : codes) code = static_cast<int8_t>(static_cast<int>(random() % (2 * most + 1)) - most);
  return codes;
}

std::vector<float> in_steps(const std::vector<int8_t>& codes, float step) {
  std::vector<float> values(codes.size());
  std::ranges::transform(codes, values.begin(), [step](int8_t code) { return static_cast<float>(code) * step; });
  return values;
}

double largest_size(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  return std::max(-least, most);
}

Probe probe_with_input(std::string name, const Sizes& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return {std::move(name), "", shape, in_steps(random_codes(count, 127, 1), kInputStep)};
}

// Of a square picture, with "same" padding.
struct ConvolutionSizes {
  int side;
  int inputs;
  int outputs;
  int kernel;
  int stride = 1;
  int groups = 1;
};

enum class ProbeWeights : uint8_t { kFloat, kPruned, kInt8, kInt4 };

// Channels-last, with the weights in ONNX's order.
std::vector<double> convolve_plainly(const ConvolutionSizes& c, const std::vector<float>& x,
                                     const std::vector<float>& w) {
  const int depth = c.inputs / c.groups;
  const int taps = c.kernel * c.kernel;
  std::vector<double> y;
  for (int row = 0; row < c.side; row += c.stride) {
    for (int column = 0; column < c.side; column += c.stride) {
      for (int output = 0; output < c.outputs; ++output) {
        double sum = 0;
        for (int tap = 0; tap < taps; ++tap) {
          const int down = row + tap / c.kernel - c.kernel / 2;
          const int across = column + tap % c.kernel - c.kernel / 2;
          if (down < 0 || down >= c.side || across < 0 || across >= c.side) continue;
          const int first = (down * c.side + across) * c.inputs + output / (c.outputs / c.groups) * depth;
          for (int i = 0; i < depth; ++i) sum += double{x[first + i]} * w[(output * depth + i) * taps + tap];
        }
        y.push_back(sum);
      }
    }
  }
  return y;
}

std::string through_int8(OnnxWriter& model, const std::string& value, float step) {
  const std::string scale = model.floats({}, {step});
  const std::string zero_point = model.int8({}, {0});
  return model.node("DequantizeLinear", {model.node("QuantizeLinear", {value, scale, zero_point}), scale, zero_point});
}

Probe convolution_probe(const ConvolutionSizes& c, ProbeWeights kind) {
  const bool is_int8 = kind == ProbeWeights::kInt8;
  const char* prefix = is_int8 ? "int8 " : kind == ProbeWeights::kPruned ? "pruned " : "";
  Probe probe = probe_with_input(io::text(prefix, c.groups > 1 ? "depthwise " : "conv ", c.kernel, "x", c.kernel, ", ",
                                          c.side, "x", c.side, "x", c.inputs, " to ", c.outputs),
                                 {1, c.side, c.side, c.inputs});
  const int depth = c.inputs / c.groups * c.kernel * c.kernel;
  std::vector<int8_t> codes = random_codes(int64_t{c.outputs} * depth, 127, 2);
  if (kind == ProbeWeights::kPruned) {  // It keeps one in nine blocks of four outputs.
    const std::vector<int8_t> draws = random_codes(std::ssize(codes) / 4, 4, 3);
    for (int i = 0; i < std::ssize(codes); ++i) {
      if (draws[i / depth / 4 * depth + i % depth] != 0) codes[i] = 0;
    }
  }
  const std::vector<float> weights = in_steps(codes, kWeightStep);
  probe.expected = convolve_plainly(c, probe.input, weights);
  probe.operations = 2.0 * static_cast<double>(probe.expected.size()) * depth;
  const auto output_step = static_cast<float>(largest_size(probe.expected) / 127);
  // Rounding to int8 moves an element by half a step, and a little more if the multiplier is rounded too.
  probe.tolerance = is_int8 ? 0.55 * output_step : kFloatShare * largest_size(probe.expected);

  // The two transposes cancel those that the converter adds, so the time is the layer's alone.
  OnnxWriter model(probe.shape);
  const Sizes weight_shape = {c.outputs, c.inputs / c.groups, c.kernel, c.kernel};
  const std::string w =
      is_int8 ? model.node("DequantizeLinear", {model.int8(weight_shape, codes), model.floats({}, {kWeightStep})})
              : model.floats(weight_shape, weights);
  std::string x = model.node("Transpose", {OnnxWriter::kInput}, {{"perm", {0, 3, 1, 2}}});
  if (is_int8) x = through_int8(model, x, kInputStep);
  x = model.node("Conv", {x, w},
                 {{"pads", Sizes(4, c.kernel / 2)}, {"strides", Sizes(2, c.stride)}, {"group", {c.groups}, false}});
  if (is_int8) x = through_int8(model, x, output_step);
  probe.onnx = model.finish(model.node("Transpose", {x}, {{"perm", {0, 2, 3, 1}}}));
  return probe;
}

Probe product_probe(int rows, int depth, int columns, ProbeWeights kind) {
  constexpr int kBlock = 32;  // Weights to a scale.
  const bool is_int4 = kind == ProbeWeights::kInt4;
  Probe probe = probe_with_input(
      io::text(is_int4 ? "4-bit " : "", "product ", rows, "x", depth, " by ", depth, "x", columns), {rows, depth});
  const std::vector<int8_t> codes = random_codes(int64_t{depth} * columns, is_int4 ? 7 : 127, 2);
  std::vector<float> scales(codes.size() / kBlock);
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = kWeightStep * static_cast<float>(1 + i % 3);
  std::vector<float> weights = in_steps(codes, 1);
  for (int i = 0; i < std::ssize(weights); ++i) weights[i] *= scales[i / columns / kBlock * columns + i % columns];
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      double sum = 0;
      for (int i = 0; i < depth; ++i) sum += double{probe.input[row * depth + i]} * weights[i * columns + column];
      probe.expected.push_back(sum);
    }
  }
  probe.operations = 2.0 * rows * depth * columns;
  probe.tolerance = kFloatShare * largest_size(probe.expected);

  OnnxWriter model(probe.shape);
  const std::string w =
      is_int4 ? model.node("DequantizeLinear",
                           {model.int4({depth, columns}, codes), model.floats({depth / kBlock, columns}, scales)},
                           {{"axis", {0}, false}, {"block_size", {kBlock}, false}})
              : model.floats({depth, columns}, weights);
  probe.onnx = model.finish(model.node("MatMul", {OnnxWriter::kInput, w}));
  return probe;
}

Probe softmax_probe(int rows, int columns) {
  Probe probe = probe_with_input(io::text("softmax ", rows, "x", columns), {rows, columns});
  for (auto row = probe.input.begin(); row != probe.input.end(); row += columns) {
    double sum = 0;
    for (int i = 0; i < columns; ++i) sum += std::exp(double{row[i]});
    for (int i = 0; i < columns; ++i) probe.expected.push_back(std::exp(double{row[i]}) / sum);
  }
  probe.tolerance = kFloatShare * largest_size(probe.expected);
  OnnxWriter model(probe.shape);
  probe.onnx = model.finish(model.node("Softmax", {OnnxWriter::kInput}));
  return probe;
}

}  // namespace

// The sizes are those of MobileNet's, ResNet's and small transformers' layers, and fit a board with 64 MB.
std::vector<Probe> make_probes() {
  using enum ProbeWeights;
  std::vector<Probe> probes;
  probes.push_back(convolution_probe({112, 3, 32, 3, 2}, kFloat));
  for (const ProbeWeights kind : {kFloat, kInt8}) {
    probes.push_back(convolution_probe({28, 64, 64, 3}, kind));
    probes.push_back(convolution_probe({14, 256, 256, 1}, kind));
    probes.push_back(convolution_probe({28, 144, 144, 3, 1, 144}, kind));
  }
  probes.push_back(convolution_probe({14, 256, 256, 1}, kPruned));
  probes.push_back(product_probe(64, 384, 384, kFloat));
  probes.push_back(product_probe(1, 1024, 1024, kInt4));
  probes.push_back(softmax_probe(64, 1000));
  return probes;
}

}  // namespace pith::cli
