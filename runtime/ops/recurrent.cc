#include "kernels/dense/recurrent.h"

#include <cstring>

#include "runtime/ops/activation.h"
#include "runtime/ops/layer.h"

namespace pith::runtime {
namespace {

enum Input : uint8_t { kX, kWeights, kBias, kLengths, kState, kMemory, kPeepholes };

kernels::RecurrentShape shape_of(const Call& call) {
  return {static_cast<kernels::Cell>(call.as<format::Recurrent>().cell()), call.input(kWeights).shape[1]};
}

Status check(Call& call) {
  const auto& layer = call.as<format::Recurrent>();
  PITH_TRY(call.require(
      is_valid(layer.cell()) && size_of(layer.functions()) == 3 && call.outputs.size() == 3 && layer.clip() > 0,
      "its cell, functions or clip are wrong"));
  for (const format::Unary* function : *layer.functions()) PITH_TRY(check_activation(call, function));
  return Status::kOk;
}

Status check_square(const Call& call) {
  PITH_TRY(check_weights(call, 2, 2, 1));
  const Shape& weights = call.input(kWeights).shape;
  return call.require(weights[1] != 0 && !conflict(weights[0], call.product(weights[1], shape_of(call).gates())),
                      "its recurrent weights cannot have shape {}", {weights});
}

Status infer(Call& call) {
  PITH_TRY(check_square(call));
  const Shape& x = call.input(kX).shape;
  const Dim hidden = shape_of(call).hidden;
  PITH_TRY(call.require(x.rank == 3 && !conflict(x[2], call.input(kWeights).shape[0]),
                        "its gates of shape {} do not fit {} hidden units", {x, hidden}));
  const auto expect = [&](Input input, const char* name, const Shape& shape) {
    return call.optional(input) == nullptr
               ? Status::kOk
               : call.require(!conflict(call.input(input).shape, shape), "its {} must have shape {}, not {}",
                              {name, shape, call.input(input).shape});
  };
  PITH_TRY(expect(kLengths, "sequence lengths", {x[1]}));
  PITH_TRY(expect(kState, "first state", {x[1], hidden}));
  PITH_TRY(expect(kMemory, "first cell state", {x[1], hidden}));
  PITH_TRY(expect(kPeepholes, "peepholes", {call.product(hidden, 3)}));
  call.output().shape = {x[0], x[1], hidden};
  call.output(1).shape = call.output(2).shape = {x[1], hidden};
  return Status::kOk;
}

constexpr Packing kPacking = {
    [](const Call& call) { return kernels::recurrent_packed_floats(call.machine->cpu, shape_of(call)); },
    [](const Call& call, float* packed) {
      kernels::pack_recurrent(call.machine->cpu, shape_of(call), call.input(kWeights).as<float>(),
                              call.optional_floats(kBias), packed);
    }};

Status load(Call& call, Loading& loading) {
  if (!has_constant_weights(call)) return Status::kOk;
  PITH_TRY(check_square(call));
  return kPacking.load(call, loading, static_cast<int64_t>(shape_of(call).cell));
}

Status prepare(Call& call) {
  call.scratch_bytes =
      kernels::recurrent_scratch_bytes(shape_of(call), call.input(kX).shape[1]) + kPacking.scratch_bytes(call);
  return Status::kOk;
}

Status run(Call& call) {
  const auto& layer = call.as<format::Recurrent>();
  const Shape& x = call.input(kX).shape;
  const int32_t* lengths = call.optional(kLengths) != nullptr ? call.input(kLengths).as<int32_t>() : nullptr;
  for (int64_t b = 0; lengths != nullptr && b < x[1]; ++b)
    PITH_TRY(call.require(lengths[b] >= 0 && lengths[b] <= x[0], "a sequence of {} steps cannot have the length {}",
                          {x[0], lengths[b]}));
  for (const Input first : {kState, kMemory}) {
    const Tensor& last = call.output(first - kState + 1);
    const auto bytes = static_cast<size_t>(last.bytes());
    call.optional(first) != nullptr ? std::memcpy(last.data, call.input(first).data, bytes)
                                    : std::memset(last.data, 0, bytes);
  }
  std::byte* scratch = call.scratch;
  const float* packed = kPacking.weights(call, scratch);
  const auto function = [&](flatbuffers::uoffset_t i) { return activation_of(layer.functions()->Get(i)); };
  kernels::recur(*call.machine,
                 {shape_of(call),
                  x[0],
                  x[1],
                  layer.reverse(),
                  layer.clip(),
                  {function(0), function(1), function(2)},
                  packed,
                  call.input(kX).as<float>(),
                  lengths,
                  call.optional_floats(kPeepholes),
                  call.output().as<float>(),
                  call.output(1).as<float>(),
                  call.output(2).as<float>()},
                 scratch);
  return Status::kOk;
}

constexpr uint32_t kMaybe = kFloat | kOptional;

}  // namespace

extern const Op kRecurrentOp = {
    .operands = {kFloat, kFloat | kStaysStored, kMaybe, type_bit(Element::kInt32) | kOptional, kMaybe, kMaybe, kMaybe},
    .most_outputs = 3,
    .check = check,
    .infer = infer,
    .load = load,
    .prepare = prepare,
    .run = run};

}  // namespace pith::runtime
