#include "runtime/ops/layer.h"

#include "runtime/ops/activation.h"

namespace pith::runtime {
namespace {

struct PackedLayer {
  const kernels::FilterMethod* method;
  const float* weights;
};

}  // namespace

Status check_weights(const Call& call, int least_rank, int most_rank, int groups) {
  const Shape& weights = call.input(1).shape;
  if (weights.rank < least_rank) return call.fail("its weights cannot have rank {}", {weights.rank});
  if (weights.rank > most_rank) {
    return call.error->fail(Status::kUnsupported, "its weights have rank {}, but the limit is {}",
                            {weights.rank, most_rank});
  }
  PITH_TRY(call.require(!is_known(weights[0]) || weights[0] % groups == 0,
                        "{} output channels do not divide into {} groups", {weights[0], groups}));
  const Tensor* bias = call.optional(2);
  if (bias == nullptr || !conflict(bias->shape, {weights[0]})) return Status::kOk;
  return call.fail("its bias has shape {}, but there are {} output channels", {bias->shape, weights[0]});
}

Status infer_channels(const Call& call, int groups) {
  const Shape& weights = call.input(1).shape;
  const Dim expected = call.product(weights.back(), groups);
  const Dim channels = call.input(0).shape.back();
  if (conflict(channels, expected))
    return call.fail("its input has {} channels, but its weights take {}", {channels, expected});
  Shape& output = call.output().shape;
  output.back() = weights[0];
  const Tensor* residual = call.optional(3);
  if (residual == nullptr || !conflict(residual->shape, output)) return Status::kOk;
  return call.fail("cannot add {} to its result of shape {}", {residual->shape, output});
}

kernels::FilterShape filter_shape(const Call& call, int groups) {
  const Shape& weights = call.input(1).shape;
  kernels::FilterShape shape = {weights[0], weights.back(), groups};
  std::copy_backward(weights.begin() + 1, weights.end() - 1, shape.kernel.end());
  return shape;
}

bool has_constant_weights(const Call& call) {
  return call.input(1).data != nullptr && (call.optional(2) == nullptr || call.input(2).data != nullptr);
}

Status load_layer(Call& call, Loading& loading, int groups) {
  const kernels::Cpu& cpu = call.machine->cpu;
  const kernels::FilterShape shape = filter_shape(call, groups);
  if (shape.outputs == 0) return Status::kOk;
  const kernels::FilterMethod& method = kernels::dense_method(shape);
  std::span<PackedLayer> layer;
  std::byte* weights = nullptr;
  PITH_TRY(loading.memory.make(1, layer, *call.error));
  PITH_TRY(
      loading.memory.allocate(kernels::padded_bytes<float>(method.packed_floats(cpu, shape)), weights, *call.error));
  method.pack(cpu, shape, call.input(1).as<float>(), call.optional_floats(2), reinterpret_cast<float*>(weights));
  layer[0] = {&method, reinterpret_cast<float*>(weights)};
  loading.packed = layer.data();
  loading.absorbed = 0b110;
  loading.kernel = method.name;
  return Status::kOk;
}

void prepare_layer(Call& call, int groups, const kernels::Window& window) {
  const kernels::FilterShape shape = filter_shape(call, groups);
  const auto* layer = static_cast<const PackedLayer*>(call.packed);
  const kernels::FilterMethod& method = layer != nullptr ? *layer->method : kernels::dense_method(shape);
  call.kept<LayerState>() = {shape, window};
  call.scratch_bytes = method.scratch_bytes(*call.machine, shape, window);
  if (layer == nullptr)
    call.scratch_bytes += kernels::padded_bytes<float>(method.packed_floats(call.machine->cpu, shape));
}

void run_layer(const Call& call, const format::Unary* activation) {
  const auto& [shape, window] = call.kept<LayerState>();
  std::byte* scratch = call.scratch;
  PackedLayer layer = {};
  if (call.packed != nullptr) {
    layer = *static_cast<const PackedLayer*>(call.packed);
  } else {
    const kernels::FilterMethod& method = kernels::dense_method(shape);
    auto* weights = kernels::take<float>(scratch, method.packed_floats(call.machine->cpu, shape));
    method.pack(call.machine->cpu, shape, call.input(1).as<float>(), call.optional_floats(2), weights);
    layer = {&method, weights};
  }
  layer.method->run({*call.machine,
                     shape,
                     window,
                     layer.weights,
                     call.input(0).as<float>(),
                     {activation_of(activation), call.optional_floats(3)},
                     call.output().as<float>(),
                     scratch});
}

}  // namespace pith::runtime
