#include "runtime/ops/layer.h"

#include "kernels/layer/background.h"
#include "runtime/ops/window.h"

namespace pith::runtime {
namespace {

// It has two forms if the choice between them depends on a free size.
struct PackedLayer {
  kernels::Layer layer;
  std::array<const kernels::Method*, 2> methods = {};
  std::array<const std::byte*, 2> packed = {};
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

// A free size is guessed from the channels, as networks trade one for the other.
Dim usual_free_size(const Shape& weights) {
  return weights.rank == 4 ? std::clamp<Dim>(3584 / std::max<Dim>(weights.back(), 1), 7, 112) : 64;
}

Status require_method(const Call& call, const kernels::Method* method) {
  return call.require(method != nullptr, "some of its outputs have no tap");
}

// Fills in the methods, and says why the sparse kernel is not the only one, if the weights are pruned.
const char* choose_methods(const Call& call, const Loading& loading, Methods table, PackedLayer& result) {
  const kernels::Cpu& cpu = call.machine->cpu;
  const kernels::Layer& layer = result.layer;
  const kernels::Layer usual = layer.over(sized(layer.window, loading.expected, usual_free_size(call.input(1).shape)));
  result.methods[0] = cheapest(table, cpu, usual);
  if (!layer.is_pruned) {
    result.methods[1] = result.methods[0] != nullptr ? result.methods[0]->packs_as : nullptr;
    for (const kernels::Method* row : table) {
      if (row->packs_as != nullptr && row->packs_as == result.methods[0] && row->supports(cpu, usual))
        result.methods[1] = row;
    }
    return nullptr;
  }
  kernels::Layer dense = usual;
  dense.is_pruned = false;
  const kernels::Method* dense_method = cheapest(table, cpu, dense);
  if (result.methods[0] == dense_method)
    return call.input(1).type == Element::kFloat32 ? "the dense kernel is quicker on this CPU"
                                                   : "the int8 kernel is quicker on this CPU";
  if (cheapest(table, cpu, layer.over(sized(layer.window, loading.expected, 1))) == result.methods[0]) return nullptr;
  result.methods[1] = dense_method;
  return "the input's size decides";
}

kernels::InputParts list_parts(std::span<Tensor* const> tensors,
                               std::array<kernels::InputPart, kernels::kMostInputParts>& room) {
  for (size_t i = 0; i < tensors.size(); ++i)
    room[i] = {tensors[i]->as<float>(), tensors[i]->shape.back(), tensors[i]->layout().back()};
  return std::span(room).first(tensors.size());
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

Status load_layer(Call& call, Loading& loading, const LayerKind& kind) {
  loading.traits = kGrouped;  // Weights that are computed may turn out so.
  if (!has_constant_weights(call) || call.input(1).count() == 0) return Status::kOk;
  std::span<PackedLayer> results;
  PITH_TRY(loading.memory.make(1, results, *call.error));
  PackedLayer& result = results[0];
  kernels::Layer& layer = result.layer;
  PITH_TRY(kind.describe(call, false, layer));
  layer.allows_winograd = call.input(1).rank() <= 4 && !loading.model.avoid_winograd() && !loading.is_exact;
  layer.forces_sparse = loading.model.force_sparse();
  layer.has_background = loading.has_background && call.input(1).rank() == 4 && call.optional(3) == nullptr &&
                         call.input(0).type == Element::kFloat32;
  ConstantWeights weights(call, loading);
  PITH_TRY(weights.examine(layer));
  loading.traits = call.input(0).type == Element::kFloat32 ? traits_of(layer) : 0;
  loading.note = choose_methods(call, loading, kind.methods(), result);
  PITH_TRY(require_method(call, result.methods[0]));
  for (size_t i = 0; i < result.methods.size() && result.methods[i] != nullptr; ++i)
    PITH_TRY(weights.packed_for(*result.methods[i], layer, result.packed[i]));
  loading.kernel = result.methods[0]->family != nullptr ? result.methods[0]->family : result.methods[0]->name;
  loading.packed = &result;
  return Status::kOk;
}

Status prepare_layer(Call& call, const LayerKind& kind) {
  const kernels::Cpu& cpu = call.machine->cpu;
  LayerState& state = call.kept<LayerState>() = {};
  PITH_TRY(kind.describe(call, true, state.layer));
  if (const auto* loaded = static_cast<const PackedLayer*>(call.packed)) {
    state.layer = loaded->layer.over(state.layer.window);
    const kernels::Layer& whole = call.portion != nullptr ? call.portion->whole.kept<LayerState>().layer : state.layer;
    const size_t form =
        loaded->methods[1] != nullptr && cheapest(loaded->methods, cpu, whole) == loaded->methods[1] ? 1 : 0;
    state.method = loaded->methods[form];
    state.packed = loaded->packed[form];
  } else {
    state.method = call.portion != nullptr ? call.portion->whole.kept<LayerState>().method
                                           : cheapest(kind.methods(), cpu, state.layer);
    PITH_TRY(require_method(call, state.method));
  }
  call.scratch_bytes = state.method->scratch_bytes(*call.machine, state.layer);
  state.layer.has_background = state.layer.has_background && kernels::suits_background(state.layer);
  if (state.layer.has_background)
    call.scratch_bytes =
        std::max(call.scratch_bytes, kernels::background_scratch_bytes(*call.machine, *state.method, state.layer));
  if (state.packed != nullptr) return Status::kOk;
  call.scratch_bytes =
      kernels::padded_bytes<std::byte>(state.method->packed_bytes(cpu, state.layer)) +
      std::max(call.scratch_bytes, packing_bytes(*state.method, state.layer, call.input(1).type == Element::kFloat32));
  return Status::kOk;
}

void run_layer(const Call& call, const kernels::Quantization& from, const float* residual,
               const kernels::NeighbourMap* map) {
  const auto& state = call.kept<LayerState>();
  const kernels::Cpu& cpu = call.machine->cpu;
  std::byte* scratch = call.scratch;
  const std::byte* packed = state.packed;
  if (packed == nullptr) {
    auto* room = kernels::take<std::byte>(scratch, state.method->packed_bytes(cpu, state.layer));
    pack_layer(*state.method, cpu, state.layer, given_weights(call), scratch, room);
    packed = room;
  }
  std::array<kernels::InputPart, kernels::kMostInputParts> room;
  const std::span<Tensor* const> parts = call.input(0).room != 0 ? call.inputs.first(1) : call.parts;
  const kernels::LayerRun run = {*call.machine,
                                 state.layer,
                                 packed,
                                 call.input(0).data,
                                 from,
                                 residual,
                                 call.output().data,
                                 scratch,
                                 map,
                                 list_parts(parts, room),
                                 call.output().room};
  if (call.row_list != nullptr) {
    room[0].list = call.row_list->integers();
    room[0].image_pixels = parts[0]->shape[parts[0]->rank() - 2];
  }
  if (!state.layer.has_background || !run.parts.empty() || !kernels::run_around_background(*state.method, run))
    state.method->run(run);
}

Status run_float_layer(Call& call) {
  run_layer(call, {}, call.optional_floats(3));
  return Status::kOk;
}

std::optional<Reach> layer_reach(const Call& call, size_t input, Lines output) {
  const kernels::Layer& layer = call.kept<LayerState>().layer;
  const bool is_residual = input == 3 && call.input(0).type == Element::kFloat32;
  if (input == 0 && call.input(1).rank() > 2) return window_reach(call, layer.window, output, layer.is_transposed);
  return first_input_reach(call, is_residual ? 0 : input, output);
}

bool layer_bands(const Call& call, Bands& bands) {
  const auto& state = call.kept<LayerState>();
  const kernels::Cpu& cpu = call.machine->cpu;
  bands = {state.layer.window, state.method->packed_bytes(cpu, state.layer),
           state.method->pairs_lines != nullptr && state.method->pairs_lines(cpu, state.layer.window)};
  // The inner lines of a padded 1x1 layer would count as pointwise, and want other scratch memory than the whole.
  const bool is_padded_point =
      bands.window.taps() == 1 && bands.window.axes[1].stride == 1 && !bands.window.is_pointwise();
  return state.packed != nullptr && state.method->suits_bands && !state.layer.has_background && !is_padded_point &&
         call.input(0).room == 0;
}

bool layer_reads_parts(const Call& call, std::span<Tensor* const> parts) {
  const auto& state = call.kept<LayerState>();
  const bool gains_more_from_background = state.layer.has_background && state.layer.window.taps() > 1;
  const auto is_unfit = [](const Tensor* part) {
    return part->count() == 0 || (part->room != 0 && part->room_axis != part->rank() - 1);
  };
  std::array<kernels::InputPart, kernels::kMostInputParts> room;
  return state.method->reads_parts != nullptr && !gains_more_from_background && parts.size() <= room.size() &&
         std::ranges::none_of(parts, is_unfit) &&
         state.method->reads_parts(call.machine->cpu, state.layer, list_parts(parts, room));
}

uint32_t layer_layouts(const Call& call) {
  const auto& state = call.kept<LayerState>();
  if (state.layer.has_background) return 0;
  const uint32_t reading = kReadsWithRoom | (call.input(1).rank() == 2 ? kReadsRowList : 0);
  return (state.method->writes_with_room && call.optional(3) == nullptr ? kWritesWithRoom : 0) |
         (layer_reads_parts(call, call.inputs.first(1)) ? reading : 0);
}

void run_layer_band(const Call& call, const Band& band, const kernels::Quantization& from, const float* residual) {
  const auto& state = call.kept<LayerState>();
  state.method->run({band.machine,
                     state.layer.over(band.window),
                     state.packed,
                     band.input,
                     from,
                     residual,
                     band.output,
                     band.scratch,
                     nullptr,
                     {},
                     call.output().room});
}

void run_float_band(const Call& call, const Band& band) {
  run_layer_band(call, band, {}, call.optional(3) != nullptr ? call.input(3).as<float>() + band.offset : nullptr);
}

}  // namespace pith::runtime
