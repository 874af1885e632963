#include "runtime/ops/layer.h"
#include "runtime/ops/quantization.h"
#include "runtime/ops/sites.h"

namespace pith::runtime {

extern const Op kConvOp;
extern const Op kConvTransposeOp;
extern const Op kLinearOp;
extern const Op kSparseConvOp;

namespace {

enum Input : size_t { kX, kWeights, kBias, kWeightScales, kWeightZeros, kScale, kZero, kMap };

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
    use(kSparseConvOp, table.sparse_conv(), describe_sparse_conv);
    if (op != &kSparseConvOp || integer.optional(kMap) == nullptr) return;
    with_map = {integer.inputs[kX], integer.inputs[kWeights], integer.inputs[kBias], nullptr, integer.inputs[kMap]};
    call.inputs = with_map;
  }
  FloatLayer(const FloatLayer&) = delete;
  FloatLayer& operator=(const FloatLayer&) = delete;

  Call call;
  std::array<Tensor*, 5> with_map = {};
  const Op* op = nullptr;
  decltype(LayerKind::describe) describe = nullptr;
};

Status check(Call& call) {
  FloatLayer layer(call);
  PITH_TRY(call.require(layer.op != nullptr, "it holds no layer"));
  PITH_TRY(call.require((layer.op == &kSparseConvOp) == (call.optional(kMap) != nullptr),
                        "it should have neighbours if it is a sparse layer, and only then"));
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

kernels::Quantization input_quantization(const Call& call) {
  return quantization_of(call.input(kX).type, call.optional(kScale), call.optional(kZero));
}

bool is_one_constant(const Tensor* number) {
  return number == nullptr || (number->stored != nullptr && number->count() == 1);
}

Status describe(const Call& call, bool sized, kernels::Layer& layer) {
  const FloatLayer inner(call);
  PITH_TRY(inner.describe(inner.call, sized, layer));
  const auto& attributes = call.as<format::IntegerLayer>();
  layer.output = quantization_of(attributes.to());
  if (is_one_constant(call.optional(kScale)) && is_one_constant(call.optional(kZero)))
    layer.input = input_quantization(call);
  if (attributes.table() != nullptr) layer.table = attributes.table()->Data();
  return check_weight_scales(call);
}

LayerKind kind_of(const Call& call) {
  return {describe, call.optional(kMap) != nullptr ? integer_voxel_methods : integer_methods};
}

Status load(Call& call, Loading& loading) {
  loading.kernel = "int8";
  return load_layer(call, loading, kind_of(call));
}

Status run(Call& call) {
  const Tensor* map = call.optional(kMap);
  if (map != nullptr) PITH_TRY(check_voxel_rows(call, *map));
  run_layer(call, input_quantization(call), nullptr, map != nullptr ? map->as<kernels::NeighbourMap>() : nullptr);
  return Status::kOk;
}

bool bands(const Call& call, Bands& result) { return FloatLayer(call).op == &kConvOp && layer_bands(call, result); }

void run_band(const Call& call, const Band& band) { run_layer_band(call, band, input_quantization(call), nullptr); }

}  // namespace

extern const Op kIntegerLayerOp = {
    .operands = {kQuantized, kQuantized | kStaysStored, kFloat | kOptional, kFloat | kOptional, kQuantized | kOptional,
                 kFloat | kOptional, kQuantized | kLikeFirst | kOptional, kNeighbours | kOptional},
    .state_bytes = sizeof(LayerState),
    .check = check,
    .infer = infer,
    .load = load,
    .prepare = [](Call& call) { return prepare_layer(call, kind_of(call)); },
    .run = run,
    .bands = bands,
    .run_band = run_band,
    .reach = layer_reach};

}  // namespace pith::runtime
