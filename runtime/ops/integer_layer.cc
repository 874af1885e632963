#include "runtime/ops/layer.h"
#include "runtime/ops/quantization.h"

namespace pith::runtime {

extern const Op kConvOp;
extern const Op kConvTransposeOp;
extern const Op kLinearOp;

namespace {

enum Input : size_t { kX, kWeights, kBias, kWeightScales, kWeightZeros, kScale, kZero };

// The same node as a float layer, which has the same attributes and shapes.
struct FloatLayer {
  explicit FloatLayer(const Call& integer) : call(integer) {
    const auto& table = integer.as<format::IntegerLayer>();
    call.inputs = call.inputs.first(std::min<size_t>(call.inputs.size(), 3));
    const auto use = [&](const Op& kind, const void* attributes, decltype(describe) describe_kind) {
      if (attributes == nullptr) return;
      op = &kind;
      call.attributes = attributes;
      describe = describe_kind;
    };
    use(kLinearOp, table.linear(), describe_linear);
    use(kConvOp, table.conv(), describe_conv);
    use(kConvTransposeOp, table.conv_transpose(), describe_conv_transpose);
  }

  Call call;
  const Op* op = nullptr;
  decltype(LayerKind::describe) describe = nullptr;
};

Status check(Call& call) {
  FloatLayer layer(call);
  PITH_TRY(call.require(layer.op != nullptr, "it holds no layer"));
  PITH_TRY(layer.op->check(layer.call));
  const format::Levels* to = call.as<format::IntegerLayer>().to();
  PITH_TRY(check_quantization(call, to, kQuantized | kFloat | type_bit(Element::kInt32)));
  call.output().type = quantization_of(to).type;
  const auto* table = call.as<format::IntegerLayer>().table();
  PITH_TRY(call.require(table == nullptr || (table->size() == 256 && quantization_of(to).is_quantized()),
                        "its table should have 256 values, and follow an 8-bit result"));
  return call.require(
      call.optional(kWeightZeros) == nullptr || call.input(kWeightZeros).type == call.input(kWeights).type,
      "its weights and their zero points differ in type");
}

Status check_weight_scales(const Call& call) {
  const Shape& weights = call.input(kWeights).shape;
  PITH_TRY(call.require(weights.back() != 0, "its weights take no channels"));
  PITH_TRY(check_count(call, kWeightScales, weights[0]));
  return check_count(call, kWeightZeros, weights[0]);
}

Status infer(Call& call) {
  FloatLayer layer(call);
  PITH_TRY(layer.op->infer(layer.call));
  PITH_TRY(check_count(call, kScale));
  PITH_TRY(check_count(call, kZero));
  return check_weight_scales(call);
}

Status describe(const Call& call, bool sized, kernels::Layer& layer) {
  const FloatLayer inner(call);
  PITH_TRY(inner.describe(inner.call, sized, layer));
  const auto& attributes = call.as<format::IntegerLayer>();
  layer.output = quantization_of(attributes.to());
  if (attributes.table() != nullptr) layer.table = attributes.table()->Data();
  return check_weight_scales(call);
}

constexpr LayerKind kKind = {describe, integer_methods};

Status load(Call& call, Loading& loading) {
  loading.kernel = "int8";
  return load_layer(call, loading, kKind);
}

Status run(Call& call) {
  run_layer(call, quantization_of(call.input(kX).type, call.optional(kScale), call.optional(kZero)), nullptr);
  return Status::kOk;
}

}  // namespace

extern const Op kIntegerLayerOp = {
    .operands = {kQuantized, kQuantized | kStaysStored, kFloat | kOptional, kFloat | kOptional, kQuantized | kOptional,
                 kFloat | kOptional, kQuantized | kLikeFirst | kOptional},
    .state_bytes = sizeof(LayerState),
    .check = check,
    .infer = infer,
    .load = load,
    .prepare = [](Call& call) { return prepare_layer(call, kKind); },
    .run = run};

}  // namespace pith::runtime
