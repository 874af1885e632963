#include "kernels/dense/phases.h"
#include "kernels/integer/layer.h"
#include "kernels/pruned/method.h"
#include "runtime/ops/activation.h"
#include "runtime/ops/layer.h"
#include "runtime/ops/levels.h"
#include "runtime/ops/window.h"
#include "runtime/plan/methods.h"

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
    const auto use = [&](const Op& kind, const auto* attributes) {
      op = &kind;
      call.attributes = attributes;
      activation = attributes->activation();
    };
    if (table.linear() != nullptr) use(kLinearOp, table.linear());
    if (table.conv() != nullptr) use(kConvOp, table.conv());
    if (table.conv_transpose() != nullptr) use(kConvTransposeOp, table.conv_transpose());
    if (op == &kConvOp) groups = table.conv()->groups();
    if (op == &kConvTransposeOp) groups = table.conv_transpose()->groups();
  }

  Call call;
  const Op* op = nullptr;
  const format::Unary* activation = nullptr;
  int groups = 1;
};

struct State {
  kernels::IntegerLayer layer;
  const kernels::IntegerMethod* method = nullptr;
  const std::byte* packed = nullptr;  // Null if the weights are packed at each run.
};

Status check(Call& call) {
  FloatLayer layer(call);
  PITH_TRY(call.require(layer.op != nullptr, "it holds no layer"));
  PITH_TRY(layer.op->check(layer.call));
  const format::Levels* to = call.as<format::IntegerLayer>().to();
  PITH_TRY(check_levels(call, to, kQuantized | kFloat | type_bit(Element::kInt32)));
  call.output().type = levels_of(to).type;
  return call.require(
      call.optional(kWeightZeros) == nullptr || call.input(kWeightZeros).type == call.input(kWeights).type,
      "its weights and their zero points differ in type");
}

Status check_weight_levels(const Call& call) {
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
  return check_weight_levels(call);
}

kernels::IntegerWeights weights_of(const Call& call) {
  const Tensor* scales = call.optional(kWeightScales);
  const Tensor* zeros = call.optional(kWeightZeros);
  const auto step = [](const Tensor* list) { return list != nullptr && list->count() > 1 ? 1 : 0; };
  return {call.input(kWeights).type,
          call.input(kWeights).as<uint8_t>(),
          call.optional_floats(kBias),
          call.optional_floats(kWeightScales),
          zeros != nullptr ? zeros->as<uint8_t>() : nullptr,
          step(scales),
          step(zeros)};
}

Status describe(const Call& call, bool sized, State& state) {
  const FloatLayer inner(call);
  const bool is_transposed = inner.op == &kConvTransposeOp;
  kernels::IntegerLayer& layer = state.layer;
  if (is_transposed) PITH_TRY(transposed_window(inner.call, sized, layer.window));
  if (inner.op == &kConvOp) PITH_TRY(convolution_window(inner.call, sized, layer.window));
  if (inner.op == &kLinearOp) PITH_TRY(linear_window(inner.call, sized, layer.window));
  if (state.packed != nullptr) return Status::kOk;

  PITH_TRY(
      call.require(!is_transposed || kernels::reaches_every_output(layer.window), "some of its outputs have no tap"));
  layer = {filter_shape(call, inner.groups), layer.window, activation_of(inner.activation),
           levels_of(call.as<format::IntegerLayer>().to())};
  state.method = is_transposed ? &kernels::kIntegerTransposedMethod : &kernels::kIntegerGemmMethod;
  if (!is_transposed && layer.to.type != Element::kInt32 &&
      &kernels::dense_method(layer.shape) == &kernels::kDepthwiseMethod) {
    state.method = &kernels::kWideningMethod;
    layer.float_method = &kernels::kDepthwiseMethod;
  }
  return check_weight_levels(call);
}

int64_t workspace_bytes(const Call& call, const State& state) {
  return kernels::padded_bytes<std::byte>(call.input(kWeights).count() * state.method->workspace_element_bytes);
}

Status consider_pruning(const Call& call, Loading& loading, State& state) {
  kernels::FilterShape& shape = state.layer.shape;
  if (loading.block_rows == 0 || shape.groups != 1 || state.method != &kernels::kIntegerGemmMethod ||
      state.layer.to.type == Element::kInt32)
    return Status::kOk;
  Tensor values = {Element::kFloat32, call.input(kWeights).shape};
  PITH_TRY(values.own(*call.allocator, *call.error));
  kernels::dequantize_weights(call.machine->cpu, shape, weights_of(call), values.as<float>());
  count_blocks(loading, values.as<float>(), shape);
  if (loading.model.force_sparse() ||
      pruning_beats_integers({call.machine->cpu, shape, usual_window(call, loading, state.layer.window), false})) {
    state.method = &kernels::kWideningMethod;
    state.layer.float_method = &kernels::kPrunedMethod;
  } else {
    loading.note = "the int8 kernel is quicker on this CPU";
  }
  return Status::kOk;
}

Status load(Call& call, Loading& loading) {
  loading.kernel = "int8";
  for (const size_t input : {kWeights, kBias, kWeightScales, kWeightZeros}) {
    if (call.optional(input) != nullptr && call.input(input).data == nullptr) return Status::kOk;
  }
  if (call.input(kWeights).count() == 0) return Status::kOk;
  std::span<State> states;
  PITH_TRY(loading.memory.make(1, states, *call.error));
  State& state = states[0];
  PITH_TRY(describe(call, false, state));
  state.layer.has_small_weights = kernels::are_small(state.layer.shape, weights_of(call));
  PITH_TRY(consider_pruning(call, loading, state));
  Buffer workspace;
  std::byte* packed = nullptr;
  PITH_TRY(workspace.reserve(*call.allocator, workspace_bytes(call, state), *call.error));
  PITH_TRY(loading.memory.allocate(state.method->packed_bytes(call.machine->cpu, state.layer), packed, *call.error));
  state.method->pack(call.machine->cpu, state.layer, weights_of(call), workspace.data(), packed);
  state.packed = packed;
  if (state.layer.float_method != nullptr)
    loading.kernel = state.layer.float_method == &kernels::kPrunedMethod ? "int8 sparse" : "int8 depthwise";
  loading.packed = &state;
  loading.absorbed = 0b11110;
  return Status::kOk;
}

Status prepare(Call& call) {
  State& state = call.kept<State>() = call.packed != nullptr ? *static_cast<const State*>(call.packed) : State{};
  PITH_TRY(describe(call, true, state));
  call.scratch_bytes = state.method->scratch_bytes(*call.machine, state.layer);
  if (state.packed != nullptr) return Status::kOk;
  call.scratch_bytes = kernels::padded_bytes<std::byte>(state.method->packed_bytes(call.machine->cpu, state.layer)) +
                       std::max(call.scratch_bytes, workspace_bytes(call, state));
  return Status::kOk;
}

Status run(Call& call) {
  const auto& state = call.kept<State>();
  std::byte* scratch = call.scratch;
  const std::byte* weights = state.packed;
  if (weights == nullptr) {
    auto* packed = kernels::take<std::byte>(scratch, state.method->packed_bytes(call.machine->cpu, state.layer));
    state.method->pack(call.machine->cpu, state.layer, weights_of(call), scratch, packed);
    weights = packed;
  }
  state.method->run({*call.machine, state.layer, weights, call.input(kX).as<uint8_t>(),
                     levels_of(call.input(kX).type, call.optional(kScale), call.optional(kZero)), call.output().data,
                     scratch});
  return Status::kOk;
}

}  // namespace

extern const Op kIntegerLayerOp = {
    .operands = {kQuantized, kQuantized, kFloat | kOptional, kFloat | kOptional, kQuantized | kOptional,
                 kFloat | kOptional, kQuantized | kLikeFirst | kOptional},
    .state_bytes = sizeof(State),
    .check = check,
    .infer = infer,
    .load = load,
    .prepare = prepare,
    .run = run};

}  // namespace pith::runtime
