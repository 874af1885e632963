// Convolution and pooling. Each is wrapped in transposes to channels-last and back, which a pass later cancels.
#include "converter/import/convolution.h"

#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

using format::PoolKind;

std::unique_ptr<format::WindowT> read_window(Source& s) {
  auto window = std::make_unique<format::WindowT>();
  window->strides = s.smalls("strides");
  window->dilations = s.smalls("dilations");
  window->pads = s.smalls("pads");
  const size_t padding = s.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  if (padding == 1 || padding == 2) window->padding = static_cast<format::Padding>(padding);
  if (padding >= 1 && padding <= 3) window->pads.clear();
  return window;
}

template <typename Table>
void add_layer(Source& s, Table layer, Value* weights, int rank) {
  const Permutation inward = to_channels_last(rank);
  Value* result = s.b.add(std::move(layer), {s.b.transpose(s.input(0), inward), weights, s.optional(2)});
  s.set(s.b.transpose(result, inverse(inward)));
}

void conv(Source& s) {
  const int rank = weights_rank(s);
  add_layer(s, read_convolution(s), s.b.transpose(s.input(1), to_channels_last(rank)), rank);
}

void deform_conv(Source& s) {
  const Permutation inward = to_channels_last(weights_rank(s));
  const auto operand = [&](size_t i) { return s.b.transpose(s.input(i), inward); };
  format::DeformConvT layer;
  layer.window = read_window(s);
  layer.groups = s.small("group", 1);
  layer.offset_groups = s.small("offset_group", 1);
  const std::vector<Value*> inputs = {operand(0), operand(1), s.optional(3), operand(2),
                                      s.is_given(4) ? operand(4) : nullptr};
  s.set(s.b.transpose(s.b.add(std::move(layer), inputs), inverse(inward)));
}

// From [inputs, outputs of a group, kernel...] to [outputs, kernel..., inputs of a group].
Value* deconvolution_weights(Builder& b, Value* weights, int rank, int groups) {
  if (groups < 1) invalid("cannot have ", groups, " groups");
  Value* rest = b.slice(b.shape_of(weights), 0, 1, rank);
  Value* grouped = b.reshape(weights, b.concat({b.integers({groups, -1}), rest}));
  grouped = b.transpose(grouped, to_channels_last(rank + 1));
  Value* kernel_and_inputs = b.slice(b.shape_of(grouped), 0, 2, rank + 1);
  return b.reshape(grouped, b.concat({b.integers({-1}), kernel_and_inputs}));
}

void conv_transpose(Source& s) {
  const int rank = weights_rank(s);
  format::ConvTransposeT layer;
  layer.window = read_window(s);
  layer.groups = s.small("group", 1);
  layer.output_padding = s.smalls("output_padding");
  layer.output_size = s.smalls("output_shape");
  if (std::ssize(layer.output_size) == rank)
    layer.output_size.erase(layer.output_size.begin(), layer.output_size.begin() + 2);
  Value* weights = deconvolution_weights(s.b, s.input(1), rank, layer.groups);
  add_layer(s, std::move(layer), weights, rank);
}

std::vector<Value*> pool(Source& s, PoolKind kind, Value* x, size_t outputs = 1) {
  format::PoolT layer;
  layer.kind = kind;
  layer.kernel = s.smalls("kernel_shape");
  layer.window = read_window(s);
  layer.ceil = s.flag("ceil_mode");
  layer.column_major = kind == PoolKind::Max && s.flag("storage_order");
  // ONNX Runtime divided by the whole kernel until opset 19. Without ceil_mode, only too small an input shows it.
  layer.counts_overhang = kind == PoolKind::AverageWithPadding && s.opset < 19 && !layer.ceil;
  if (layer.kernel.empty()) invalid("it has no kernel_shape");
  const Permutation inward = to_channels_last(static_cast<int>(layer.kernel.size()) + 2);
  std::vector<Value*> results = s.b.add(std::move(layer), {s.b.transpose(x, inward)}, outputs);
  for (Value*& result : results) result = s.b.transpose(result, inverse(inward));
  return results;
}

void max_pool(Source& s) {
  const Term x = term(s, 0);
  const auto results =
      pool(s, PoolKind::Max, runtime::element_size(x->type) == 1 ? x.to(Element::kFloat32) : x, s.wants(1) ? 2 : 1);
  s.set(s.b.cast(results[0], x->type));
  if (s.wants(1)) s.set(1, results[1]);
}

void average_pool(Source& s) {
  const bool dilated = std::ranges::any_of(s.integers("dilations"), [](int64_t step) { return step > 1; });
  if (dilated && s.flag("ceil_mode") && s.flag("count_include_pad") && !s.has("pads")) {
    unsupported(
        "ONNX and ONNX Runtime disagree on what count_include_pad counts with dilations and ceil_mode but no pads");
  }
  s.set(pool(s, s.flag("count_include_pad") ? PoolKind::AverageWithPadding : PoolKind::Average, s.input(0))[0]);
}

template <bool kGlobal>
void lp_pool(Source& s) {
  const auto p = s.opset < 2 ? double{s.real("p", 2)} : static_cast<double>(s.integer("p", 2));
  const Term size = term(s, 0).apply(UnaryKind::Abs);
  const Term powers = size.with(BinaryKind::Pow, size.number(p));
  const Term total =
      kGlobal ? powers.reduce(ReduceKind::Sum, axes_from(s.b, size, 2)) : Term(s.b, pool(s, PoolKind::Sum, powers)[0]);
  s.set(total.with(BinaryKind::Pow, total.number(1 / p)));
}

template <ReduceKind kKind>
void global_pool(Source& s) {
  s.set(term(s, 0).reduce(kKind, axes_from(s.b, s.input(0), 2)));
}

void local_response_normalization(Source& s) {
  const Term x = term(s, 0);
  const int size = s.small("size");
  format::PoolT window;
  window.kind = PoolKind::AverageWithPadding;
  window.kernel = {size};
  window.window = std::make_unique<format::WindowT>();
  window.window->pads = {(size - 1) / 2, size / 2};
  // Pooling slides along the channels of [batch, channels, everything else].
  Value* rows = s.b.reshape(x * x, s.b.concat({s.b.slice(s.b.shape_of(x), 0, 0, 2), count_of_axes(s.b, x, 2)}));
  Value* means = s.b.add(std::move(window), {rows});
  const Term base = Term(s.b, s.b.reshape(means, s.b.shape_of(x))) * s.real("alpha", 0.0001F) + s.real("bias", 1);
  s.set(x / base.with(BinaryKind::Pow, base.number(s.real("beta", 0.75F))));
}

}  // namespace

int weights_rank(Source& s) {
  const Integers declared = s.integers("kernel_shape");
  const Value* weights = s.input(1);
  const int rank = weights->shape || declared.empty() ? rank_of(weights->shape ? weights : s.input(0))
                                                      : static_cast<int>(declared.size()) + 2;
  if (rank < 3) invalid("its weights cannot have rank ", rank);
  if (rank > 5) unsupported("it has ", rank - 2, " spatial axes, but Pith takes one to three");
  if (!declared.empty() && weights->shape && conflict(checked_shape(declared), weights->shape->slice(2, rank))) {
    invalid("its kernel_shape does not match its weights of shape ", *weights->shape);
  }
  return rank;
}

format::ConvT read_convolution(Source& s) {
  format::ConvT layer;
  layer.window = read_window(s);
  layer.groups = s.small("group", 1);
  return layer;
}

Importers convolution_importers() {
  constexpr std::string_view kLimits = "One to three spatial axes. No float64.";
  return {
      {"AveragePool", average_pool,
       "One to three spatial axes. No float64. Dilations, ceil_mode and count_include_pad together need pads."},
      {"Conv", conv, kLimits},
      {"ConvTranspose", conv_transpose, kLimits},
      {"DeformConv", deform_conv, kLimits},
      {"GlobalAveragePool", global_pool<ReduceKind::Mean>},
      {"GlobalLpPool", lp_pool<true>},
      {"GlobalMaxPool", global_pool<ReduceKind::Max>},
      {"LRN", local_response_normalization, "No float64."},
      {"LpPool", lp_pool<false>, kLimits},
      {"MaxPool", max_pool, kLimits},
  };
}

}  // namespace pith::converter
