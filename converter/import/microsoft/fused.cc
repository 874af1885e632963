// Layers and activations that an optimizer has joined into one node, or moved to channels-last.
#include "converter/import/microsoft/families.h"

namespace pith::converter {
namespace {

// `parameter(i)` is the activation's i-th number, in the order of the standard operator's attributes.
Term fused_activation(Source& s, const Term& x, const std::function<float(size_t)>& parameter) {
  using enum UnaryKind;
  const std::string_view name = s.string("activation", "");
  if (name.empty()) return x;
  if (name == "Celu") return (x / parameter(0)).apply(Elu, 1) * parameter(0);
  if (name == "Clip") return x.apply(Clamp, parameter(0), parameter(1));
  if (name == "Elu") return x.apply(Elu, parameter(0));
  if (name == "HardSigmoid") return x.apply(HardSigmoid, parameter(0), parameter(1));
  if (name == "HardSwish") return x.apply(HardSwish, 1.0F / 6, 0.5F);
  if (name == "LeakyRelu") return x.apply(LeakyRelu, parameter(0));
  if (name == "ParametricSoftplus") return (x * parameter(1)).apply(Softplus) * parameter(0);
  if (name == "Relu") return x.apply(Clamp, 0, HUGE_VALF);
  if (name == "ScaledTanh") return x.apply(ScaledTanh, parameter(0), parameter(1));
  if (name == "Selu") return x.apply(Elu, parameter(0)) * parameter(1);
  if (name == "Sigmoid") return x.apply(Sigmoid);
  if (name == "Softplus") return x.apply(Softplus);
  if (name == "Softsign") return x.apply(Softsign);
  if (name == "Tanh") return x.apply(Tanh);
  if (name == "ThresholdedRelu") return x.apply(Threshold, parameter(0));
  unsupported("its attribute \"activation\" cannot be ", in_quotes(name));
}

void fused_gemm(Source& s) {
  s.ignore({"activation_alpha", "activation_beta", "activation_gamma"});
  const std::string_view second = s.string("activation", "") == "Selu" ? "activation_gamma" : "activation_beta";
  s.set(fused_activation(s, as_standard(s, "Gemm"),
                         [&](size_t i) { return s.real(i == 0 ? "activation_alpha" : second); }));
}

Term convolution_in_layout(Source& s, bool channels_last, Value* weights) {
  std::vector<Value*> inputs = {s.input(0), weights};
  if (s.optional(2) != nullptr) inputs.push_back(s.input(2));
  if (channels_last) inputs[0] = s.b.with_rank(inputs[0], rank_of(weights));
  return in_layout(s.b, channels_last, inputs[0], [&](Value* x) {
    inputs[0] = x;
    return as_standard(s, "Conv", inputs);
  });
}

template <bool kChannelsLast>
void fused_conv(Source& s) {
  const std::vector<float> parameters = s.reals("activation_params");
  const Term sum = plus_optional(s, convolution_in_layout(s, kChannelsLast, s.input(1)), 3);
  s.set(fused_activation(s, sum, [&](size_t i) {
    if (i >= parameters.size()) invalid("it has too few activation_params for ", in_quotes(s.string("activation")));
    return parameters[i];
  }));
}

// Unlike NhwcFusedConv's, its weights are channels-last too.
void nhwc_conv(Source& s) {
  const int rank = rank_of(s.input(1));
  if (rank < 3) invalid("its weights cannot have rank ", rank);
  s.set(convolution_in_layout(s, true, s.b.transpose(s.input(1), inverse(to_channels_last(rank)))));
}

void nhwc_max_pool(Source& s) {
  Value* x = s.b.with_rank(s.input(0), static_cast<int>(s.integers("kernel_shape").size()) + 2);
  s.set(in_layout(s.b, true, x, [&](Value* planes) { return as_standard(s, "MaxPool", {planes}); }));
}

void fused_matmul(Source& s) {
  const auto operand = [&](size_t i, std::string_view batch_flag, std::string_view flag) {
    Value* x = s.input(i);
    if (s.flag(batch_flag)) x = s.b.transpose(x, moving(rank_of(x), 0, std::max(x->rank() - 2, 0)));
    return s.flag(flag) && rank_of(x) >= 2 ? s.b.transpose(x, moving(x->rank(), x->rank() - 1, x->rank() - 2)) : x;
  };
  Value* left = operand(0, "transBatchA", "transA");
  s.set(matrix_product(s.b, left, operand(1, "transBatchB", "transB")) * s.real("alpha", 1));
}

void gemm_fast_gelu(Source& s) {
  s.set(plus_optional(s, matrix_product(s.b, s.input(0), s.input(1)), 2).apply(UnaryKind::GeluTanh));
}

void bias_split_gelu(Source& s) {
  const std::vector<Value*> halves = s.b.add(format::SplitT{{}, -1}, {term(s, 0) + term(s, 1), nullptr}, 2);
  s.set(Term(s.b, halves[0]) * Term(s.b, halves[1]).apply(UnaryKind::Gelu));
}

// The axes from `axis` on are one row. Each row of the bias serves a run of consecutive rows (the inner broadcast), or
// the bias repeats as a whole.
void bias_softmax(Source& s) {
  Builder& b = s.b;
  Value* rows = b.flatten(s.input(0), s.small("axis", 1));
  Value* width = b.size_of(rows, 1);
  Value* bias = b.reshape(s.input(1), b.concat({b.integers({-1}), width}));
  Value* distinct = b.size_of(bias, 0);
  Value* repeats = Term(b, b.size_of(rows, 0)) / Term(b, distinct);
  const bool is_inner = s.flag("is_inner_broadcast");
  const Term grouped(b,
                     b.reshape(rows, b.concat({is_inner ? distinct : repeats, is_inner ? repeats : distinct, width})));
  Value* weights = b.add(format::SoftmaxT{{}, -1}, {grouped + Term(b, b.unsqueeze(bias, {is_inner ? 1 : 0}))});
  s.set(b.reshape(weights, b.shape_of(s.input(0))));
}

void scaled_silu(Source& s) {
  const Term x = term(s, 0);
  const float alpha = s.real("alpha", 1);
  const Term scaled =
      s.optional(1) != nullptr ? x * Term(s.b, s.b.reshape(s.input(1), s.b.integers({}))).to(x->type) : x * alpha;
  s.set(scaled.apply(UnaryKind::Silu, 1));
}

}  // namespace

Importers microsoft_fused_importers() {
  return {
      {"com.microsoft.BiasAdd", [](Source& s) { s.set(term(s, 0) + term(s, 1) + term(s, 2)); }},
      {"com.microsoft.BiasGelu", [](Source& s) { s.set((term(s, 0) + term(s, 1)).apply(UnaryKind::Gelu)); }},
      {"com.microsoft.BiasSoftmax", bias_softmax},
      {"com.microsoft.BiasSplitGelu", bias_split_gelu},
      {"com.microsoft.FastGelu", [](Source& s) { s.set(plus_optional(s, term(s, 0), 1).apply(UnaryKind::GeluTanh)); }},
      {"com.microsoft.FusedConv", fused_conv<false>},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.GatedAdd", [](Source& s) { s.set(term(s, 0) + term(s, 1) * term(s, 2)); }, "No gate_weight."},
      {"com.microsoft.Gelu", [](Source& s) { s.set(term(s, 0).apply(UnaryKind::Gelu)); }},
      {"com.microsoft.GemmFastGelu", gemm_fast_gelu},
      {"com.microsoft.NhwcConv", nhwc_conv},
      {"com.microsoft.NhwcFusedConv", fused_conv<true>},
      {"com.microsoft.NhwcMaxPool", nhwc_max_pool},
      {"com.microsoft.QuickGelu", [](Source& s) { s.set(term(s, 0).apply(UnaryKind::Silu, s.real("alpha", 1.702F))); }},
      {"com.microsoft.ScaledSiLU", scaled_silu},
      {"com.microsoft.TransposeMatMul", fused_matmul},
  };
}

}  // namespace pith::converter
