#include "runtime/ops/layer.h"

#include <numeric>

#include "kernels/pruned/method.h"
#include "runtime/ops/activation.h"
#include "runtime/plan/methods.h"

namespace pith::runtime {
namespace {

// It has both forms if the choice between them depends on a free size.
struct PackedLayer {
  kernels::FilterShape shape;
  const kernels::FilterMethod* dense_method = nullptr;
  const float* dense = nullptr;
  const float* pruned = nullptr;
  bool allows_winograd = false;
};

// Gives a window the output sizes that are expected of it. A free batch is taken to be 1 if there are other axes.
kernels::Window sized(kernels::Window window, const Shape& expected, Dim free_size) {
  if (expected.rank == 0) window.axes[2].output = free_size;
  for (int axis = expected.rank - 2, slot = 2; axis >= 0; --axis, --slot) {
    const Dim size = is_known(expected[axis]) ? expected[axis] : axis == 0 && expected.rank > 2 ? 1 : free_size;
    int64_t& target = axis == 0 || slot < 0 ? window.batch : window.axes[slot].output;
    target = std::min<int64_t>(target * size, 1 << 12);
  }
  return window;
}

Status pack_with(const kernels::FilterMethod& method, const Call& call, const kernels::FilterShape& shape,
                 Loading& loading, const float*& result) {
  std::byte* memory = nullptr;
  PITH_TRY(loading.memory.allocate(kernels::padded_bytes<float>(method.packed_floats(call.machine->cpu, shape)), memory,
                                   *call.error));
  auto* packed = reinterpret_cast<float*>(memory);
  method.pack(call.machine->cpu, shape, call.input(1).as<float>(), call.optional_floats(2), packed);
  result = packed;
  loading.kernel = method.name;
  return Status::kOk;
}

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

Status Packing::load(const Call& call, Loading& loading) const {
  std::byte* packed = nullptr;
  PITH_TRY(loading.memory.allocate(kernels::padded_bytes<float>(floats(call)), packed, *call.error));
  pack(call, reinterpret_cast<float*>(packed));
  loading.packed = packed;
  loading.absorbed = 0b110;
  return Status::kOk;
}

const float* Packing::weights(const Call& call, std::byte*& scratch) const {
  if (call.packed != nullptr) return static_cast<const float*>(call.packed);
  auto* packed = kernels::take<float>(scratch, floats(call));
  pack(call, packed);
  return packed;
}

// A free size is guessed from the channels, as networks trade one for the other.
kernels::Window usual_window(const Call& call, const Loading& loading, const kernels::Window& window) {
  const Shape& weights = call.input(1).shape;
  return sized(window, loading.expected,
               weights.rank == 4 ? std::clamp<Dim>(3584 / std::max<Dim>(weights.back(), 1), 7, 112) : 64);
}

void count_blocks(const Loading& loading, const float* weights, kernels::FilterShape& shape) {
  shape.block_rows = std::gcd(loading.block_rows, 4);
  shape.blocks = kernels::count_blocks(shape, weights);
}

Status load_layer(Call& call, Loading& loading, int groups, const kernels::Window& window) {
  const kernels::Cpu& cpu = call.machine->cpu;
  std::span<PackedLayer> layers;
  if (call.input(1).shape[0] == 0) return Status::kOk;
  PITH_TRY(loading.memory.make(1, layers, *call.error));
  PackedLayer& layer = layers[0] = {filter_shape(call, groups)};

  layer.allows_winograd = call.input(1).rank() == 4 && !loading.model.avoid_winograd();
  const Workload smallest = {cpu, layer.shape, sized(window, loading.expected, 1), layer.allows_winograd};
  const Workload usual = {cpu, layer.shape, usual_window(call, loading, window), layer.allows_winograd};
  bool wants_dense = true;
  bool wants_pruned = false;
  if (loading.block_rows > 0 && groups == 1) {
    count_blocks(loading, call.input(1).as<float>(), layer.shape);
    wants_dense = !loading.model.force_sparse() && !pruning_pays(smallest);
    wants_pruned = !wants_dense || pruning_pays(usual);
    if (wants_dense)
      loading.note = wants_pruned ? "the input's size decides" : "the dense kernel is quicker on this CPU";
  }
  if (wants_dense) {
    layer.dense_method = &best_dense_method(usual);
    PITH_TRY(pack_with(*layer.dense_method, call, layer.shape, loading, layer.dense));
  }
  if (wants_pruned) PITH_TRY(pack_with(kernels::kPrunedMethod, call, layer.shape, loading, layer.pruned));
  loading.packed = &layer;
  loading.absorbed = 0b110;
  return Status::kOk;
}

void prepare_layer(Call& call, int groups, const kernels::Window& window) {
  const kernels::Cpu& cpu = call.machine->cpu;
  LayerState& state = call.kept<LayerState>();
  if (const auto* layer = static_cast<const PackedLayer*>(call.packed)) {
    const bool is_pruned =
        layer->pruned != nullptr &&
        (layer->dense == nullptr || pruning_pays({cpu, layer->shape, window, layer->allows_winograd}));
    state = {layer->shape, window, is_pruned ? &kernels::kPrunedMethod : layer->dense_method,
             is_pruned ? layer->pruned : layer->dense};
  } else {
    state = {filter_shape(call, groups), window, &kernels::dense_method(filter_shape(call, groups))};
  }
  call.scratch_bytes = state.method->scratch_bytes(*call.machine, state.shape, window);
  if (state.weights == nullptr)
    call.scratch_bytes += kernels::padded_bytes<float>(state.method->packed_floats(cpu, state.shape));
}

void run_layer(const Call& call, const format::Unary* activation) {
  const auto& state = call.kept<LayerState>();
  std::byte* scratch = call.scratch;
  const float* weights = state.weights;
  if (weights == nullptr) {
    auto* packed = kernels::take<float>(scratch, state.method->packed_floats(call.machine->cpu, state.shape));
    state.method->pack(call.machine->cpu, state.shape, call.input(1).as<float>(), call.optional_floats(2), packed);
    weights = packed;
  }
  state.method->run({*call.machine,
                     state.shape,
                     state.window,
                     weights,
                     call.input(0).as<float>(),
                     {activation_of(activation), call.optional_floats(3)},
                     call.output().as<float>(),
                     scratch});
}

bool layer_bands(const Call& call, Bands& bands) {
  const auto& state = call.kept<LayerState>();
  bands = {state.window, state.method->packed_floats(call.machine->cpu, state.shape) * int64_t{sizeof(float)}};
  return state.weights != nullptr && state.method->suits_bands;
}

void run_layer_band(const Call& call, const format::Unary* activation, const Band& band) {
  const auto& state = call.kept<LayerState>();
  const float* residual = call.optional(3) != nullptr ? call.input(3).as<float>() + band.offset : nullptr;
  state.method->run({band.machine,
                     state.shape,
                     band.window,
                     state.weights,
                     band.input,
                     {activation_of(activation), residual},
                     band.output,
                     band.scratch});
}

}  // namespace pith::runtime
