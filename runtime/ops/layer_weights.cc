#include "runtime/ops/layer_weights.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/integer/methods.h"
#include "kernels/pruned/method.h"
#include "runtime/core/digest.h"
#include "runtime/weights/constant.h"
#include "runtime/weights/store.h"

namespace pith::runtime {
namespace {

using kernels::NumberList;

enum Input : size_t { kWeights = 1, kBias, kScales, kZeroPoints };

bool is_integer(const Call& call) { return call.input(kWeights).type != Element::kFloat32; }
size_t end_of_weights(const Call& call) { return is_integer(call) ? kZeroPoints + 1 : kBias + 1; }

// From a tensor with one element for each output, or one for all.
NumberList list_of(const Tensor& list) {
  NumberList numbers = NumberList::of_floats(list.data);
  if (list.type != Element::kFloat32)
    numbers = {numbers.codes, 0, 8, 0,
               list.type == Element::kInt8 ? NumberList::Kind::kSigned : NumberList::Kind::kUnsigned};
  return list.count() > 1 ? numbers : NumberList::all(numbers[0]);
}

// A digest of the constants, which the node then need not keep.
uint64_t absorb_weights(const Call& call, Loading& loading) {
  uint64_t identity = digest_of(std::as_bytes(std::span(call.input(kWeights).shape)));
  for (size_t i = kWeights; i < end_of_weights(call); ++i) {
    const Tensor* input = call.optional(i);
    identity = digest_of(
        {static_cast<int64_t>(identity), static_cast<int64_t>(input != nullptr ? input->stored->identity : 0)});
    loading.absorbed |= 1U << i;
  }
  return identity;
}

int64_t floats_bytes(const kernels::Layer& layer) {
  return kernels::padded_bytes<float>(layer.shape.outputs * layer.shape.depth());
}

// What only reading all of the weights can tell.
struct Facts {
  int64_t blocks;
  int64_t steps;
  kernels::WeightFacts integers;
};

}  // namespace

kernels::Weights given_weights(const Call& call) {
  const Tensor& values = call.input(kWeights);
  kernels::Weights weights = {.bias = call.optional_floats(kBias)};
  if (!is_integer(call)) {
    weights.floats = values.as<float>();
    return weights;
  }
  const int64_t depth = values.shape.stride(0);
  weights.narrow = {values.type == Element::kInt8 ? kernels::NarrowType::kInt8 : kernels::NarrowType::kUint8,
                    values.as<std::byte>(), depth, 1, depth};
  if (call.optional(kScales) != nullptr) weights.narrow.scales = list_of(call.input(kScales));
  if (call.optional(kZeroPoints) != nullptr) weights.narrow.zero_points = list_of(call.input(kZeroPoints));
  return weights;
}

int64_t packing_bytes(const kernels::Method& method, const kernels::Layer& layer, bool has_floats) {
  return ((method.reads_narrow || has_floats ? 0 : 1) + (layer.is_transposed ? 1 : 0)) * floats_bytes(layer);
}

void pack_layer(const kernels::Method& method, const kernels::Cpu& cpu, const kernels::Layer& layer,
                kernels::Weights weights, std::byte* workspace, std::byte* packed) {
  if (!method.reads_narrow && weights.floats == nullptr) {
    const int64_t count = layer.shape.outputs * layer.shape.depth();
    auto* floats = kernels::take<float>(workspace, count);
    kernels::widen(cpu, weights.narrow, 0, count, floats);
    weights.floats = floats;
  }
  method.pack(cpu, layer, weights, workspace, packed);
}

bool has_constant_weights(const Call& call) {
  for (size_t i = kWeights; i < end_of_weights(call); ++i) {
    if (call.optional(i) != nullptr && call.input(i).stored == nullptr) return false;
  }
  return true;
}

ConstantWeights::ConstantWeights(const Call& call, Loading& loading)
    : call_(call), loading_(loading), identity_(absorb_weights(call, loading)) {}

Status ConstantWeights::read() {
  if (std::exchange(is_read_, true)) return Status::kOk;
  Tensor& values = *call_.inputs[kWeights];
  if (values.stored->narrow) {
    weights_.bias = call_.optional_floats(kBias);
    return dense_narrow(values, *call_.allocator, spread_blocks_, weights_.narrow, *call_.error);
  }
  PITH_TRY(decode_constant(call_.machine->cpu, *call_.allocator, values, *call_.error));
  weights_ = given_weights(call_);
  return Status::kOk;
}

Status ConstantWeights::count_blocks(kernels::FilterShape& shape) {
  Tensor widened = {Element::kFloat32, call_.input(kWeights).shape};
  if (weights_.floats == nullptr) {
    PITH_TRY(widened.own(*call_.allocator, *call_.error));
    kernels::widen(call_.machine->cpu, weights_.narrow, 0, widened.count(), widened.as<float>());
  }
  const float* floats = weights_.floats != nullptr ? weights_.floats : widened.as<float>();
  shape.blocks = kernels::count_blocks(shape, floats);
  shape.steps = kernels::count_steps(call_.machine->cpu, shape, floats);
  return Status::kOk;
}

Status ConstantWeights::examine(kernels::Layer& layer) {
  const StoredConstant& stored = *call_.input(kWeights).stored;
  kernels::FilterShape& shape = layer.shape;
  if (stored.narrow) {
    const bool rounds_input = layer.narrow.rounds_input;
    layer.narrow = kernels::NarrowForm::of(*stored.narrow);
    layer.narrow.rounds_input = rounds_input;
  }
  layer.is_pruned = stored.blocks != nullptr && shape.groups == 1 && !layer.is_transposed;
  if (layer.is_pruned) shape.block_rows = std::gcd(int{stored.blocks->rows()}, 4);
  if (!layer.is_pruned && !is_integer(call_)) return Status::kOk;

  const auto is_sound = [&](const std::byte* bytes) {
    const auto& [blocks, steps, integers] = *reinterpret_cast<const Facts*>(bytes);
    return steps >= 0 && steps <= blocks && blocks <= shape.outputs * shape.depth() && integers.is_sound(shape);
  };
  const auto find_facts = [&](std::byte* bytes) {
    PITH_TRY(read());
    if (layer.is_pruned) PITH_TRY(count_blocks(shape));
    new (bytes) Facts{shape.blocks, shape.steps,
                      is_integer(call_) ? kernels::survey(call_.machine->cpu, shape, weights_.narrow, weights_.bias)
                                        : kernels::WeightFacts{}};
    return Status::kOk;
  };
  const std::byte* bytes = nullptr;
  PITH_TRY(loading_.store.obtain(digest_of({static_cast<int64_t>(identity_), layer.is_pruned ? 1 : 0}), sizeof(Facts),
                                 is_sound, find_facts, bytes, *call_.error));
  shape.blocks = reinterpret_cast<const Facts*>(bytes)->blocks;
  shape.steps = reinterpret_cast<const Facts*>(bytes)->steps;
  layer.facts = reinterpret_cast<const Facts*>(bytes)->integers;
  return Status::kOk;
}

Status ConstantWeights::packed_for(const kernels::Method& method, const kernels::Layer& layer,
                                   const std::byte*& packed) {
  const kernels::Cpu& cpu = call_.machine->cpu;
  const char* name = method.packs_as != nullptr ? method.packs_as->name : method.name;
  uint64_t key = digest_of(std::as_bytes(std::span(name, std::strlen(name))));
  key = digest_of({static_cast<int64_t>(key), static_cast<int64_t>(identity_), layer.shape.groups,
                   layer.is_transposed ? 1 : 0, layer.output.type == Element::kInt32 ? 1 : 0});
  for (const kernels::WindowAxis& axis : layer.window.axes) {
    if (layer.is_transposed) key = digest_of({static_cast<int64_t>(key), axis.stride, axis.dilation});
  }
  if (method.folds_quantization) {
    key = digest_of({static_cast<int64_t>(key), layer.input.zero_point + layer.input.offset(),
                     std::bit_cast<int32_t>(layer.input.scale), std::bit_cast<int32_t>(layer.output.scale)});
  }
  const auto is_sound = [&](const std::byte* bytes) {
    return method.is_sound == nullptr || method.is_sound(cpu, layer, bytes);
  };
  const auto fill = [&](std::byte* bytes) {
    PITH_TRY(read());
    Buffer workspace;
    PITH_TRY(
        workspace.reserve(*call_.allocator, packing_bytes(method, layer, weights_.floats != nullptr), *call_.error));
    pack_layer(method, cpu, layer, weights_, workspace.data(), bytes);
    return Status::kOk;
  };
  return loading_.store.obtain(key, method.packed_bytes(cpu, layer), is_sound, fill, packed, *call_.error);
}

Status Packing::load(const Call& call, Loading& loading, int64_t variant) const {
  const auto fill = [&](std::byte* bytes) {
    PITH_TRY(decode_constant(call.machine->cpu, *call.allocator, *call.inputs[kWeights], *call.error));
    pack(call, reinterpret_cast<float*>(bytes));
    return Status::kOk;
  };
  const std::byte* packed = nullptr;
  PITH_TRY(loading.store.obtain(
      digest_of({static_cast<int64_t>(absorb_weights(call, loading)), variant, floats(call)}),
      floats(call) * int64_t{sizeof(float)}, [](const std::byte*) { return true; }, fill, packed, *call.error));
  loading.packed = packed;
  return Status::kOk;
}

const float* Packing::weights(const Call& call, std::byte*& scratch) const {
  if (call.packed != nullptr) return static_cast<const float*>(call.packed);
  auto* packed = kernels::take<float>(scratch, floats(call));
  pack(call, packed);
  return packed;
}

}  // namespace pith::runtime
