#include "converter/ir/fold_narrow.h"

#include <utility>

#include "converter/ir/narrow.h"

namespace pith::converter {
namespace {

using format::BinaryKind;

const Narrow* narrow_of(const Value* value) {
  return value != nullptr && value->constant ? value->constant->narrow() : nullptr;
}

bool is_byte(Element type) { return type == Element::kInt8 || type == Element::kUint8; }

// Short lists are biases, scales and sizes.
bool may_be_weights(const Array& array) {
  constexpr size_t kShortestList = 1024;
  return array.count() > 0 && array.count() <= size_t{std::numeric_limits<int32_t>::max()} &&
         (array.shape().rank >= 2 || array.count() >= kShortestList);
}

// Takes the contents of a value that was made only for them.
std::optional<Array> taken(Value* value) { return std::exchange(value->constant, {}); }

Value* from_cast(Builder& b, const Array& values, Element to) {
  const bool is_half = values.type() == Element::kFloat16 || values.type() == Element::kBfloat16;
  if (to != Element::kFloat32 || !(is_half || is_byte(values.type())) || !may_be_weights(values)) return nullptr;
  return b.constant(Array(Narrow::of(values)));
}

// Applies change(scale, zero point, number) to each block, after making them so small that each meets one number.
template <typename Change>
Value* combined(Builder& b, const Narrow& narrow, const Array& numbers, const Change& change) {
  const Shape& shape = narrow.values.shape();
  const int missing = shape.rank - numbers.shape().rank;
  // A number for each element leaves nothing narrow.
  if (missing < 0 || (numbers.count() == narrow.values.count() && shape.count() > shape[0])) return nullptr;
  Shape block = narrow.block;
  for (int axis = missing; axis < shape.rank; ++axis) {
    const Dim size = numbers.shape()[axis - missing];
    if (size != 1 && size != shape[axis]) return nullptr;
    if (size != 1) block[axis] = 1;
  }
  Narrow result = narrow.with_block(block);
  const Shape grid = result.grid();
  const std::span<const float> given = numbers.as<float>();
  for (int64_t i = 0; i < grid.count(); ++i) {
    int64_t place = 0;
    for (int64_t axis = shape.rank - 1, rest = i, stride = 1; axis >= missing; rest /= grid[axis--]) {
      const Dim size = numbers.shape()[axis - missing];
      place += size > 1 ? rest % size * stride : 0;
      stride *= size;
    }
    change(result.scales[i], result.zero_points[i], given[place]);
    if (!std::isfinite(result.scales[i]) || !std::isfinite(result.zero_points[i])) return nullptr;
  }
  return b.constant(Array(std::move(result)));
}

Value* from_binary(Builder& b, const Node& node, size_t side) {
  const Narrow* narrow = narrow_of(node.inputs[side]);
  const Array& numbers = *node.inputs[1 - side]->constant;
  if (narrow == nullptr || numbers.type() != Element::kFloat32) return nullptr;
  const BinaryKind kind = node.op.AsBinary()->kind;
  if (kind == BinaryKind::Mul || (kind == BinaryKind::Div && side == 0)) {
    return combined(b, *narrow, numbers, [&](float& scale, float&, float number) {
      scale = kind == BinaryKind::Mul ? scale * number : scale / number;
    });
  }
  const bool is_unscaled =
      narrow->is_integer() && std::ranges::count(narrow->scales, 1.0F) == std::ssize(narrow->scales);
  // Whole numbers and halves, which zero points are, add up exactly in any order.
  const auto is_exact = [](float number) { return std::abs(number) <= 65536 && 2 * number == std::floor(2 * number); };
  if (!is_unscaled || !(kind == BinaryKind::Add || (kind == BinaryKind::Sub && side == 0)) ||
      !std::ranges::all_of(numbers.as<float>(), is_exact))
    return nullptr;
  return combined(b, *narrow, numbers, [&](float&, float& zero_point, float number) {
    zero_point += kind == BinaryKind::Sub ? number : -number;
  });
}

// Runs the op twice: on the values, and on the numbers of their blocks.
std::vector<Value*> moved(Builder& b, const Node& node) {
  const size_t data_inputs = node.op.type == format::Op::Concat ? node.inputs.size() : 1;
  const Narrow& first = *narrow_of(node.inputs[0]);
  Narrow all = {first.values, {}, {}, {}, first.codebook};  // With the lists of every input.
  std::vector<float>& scales = all.scales;
  for (const Value* input : std::span(node.inputs).first(data_inputs)) {
    const Narrow* narrow = narrow_of(input);
    if (narrow == nullptr || narrow->values.type() != first.values.type() ||
        !std::ranges::equal(std::as_bytes(std::span(narrow->codebook)), std::as_bytes(std::span(first.codebook))))
      return {};
    scales.insert(scales.end(), narrow->scales.begin(), narrow->scales.end());
    all.zero_points.insert(all.zero_points.end(), narrow->zero_points.begin(), narrow->zero_points.end());
  }
  const auto run_on = [&](const auto& array_of) {
    std::vector<Value*> inputs = node.inputs;
    for (size_t i = 0; i < data_inputs; ++i) inputs[i] = b.model_constant(array_of(*narrow_of(node.inputs[i])));
    std::vector<Array> results;
    for (Value* output : b.add(node.op, inputs, node.outputs.size())) {
      if (output->constant && may_be_weights(*output->constant)) results.push_back(*taken(output));
    }
    for (size_t i = 0; i < data_inputs && inputs[i]->readers == 0; ++i) taken(inputs[i]);
    return results;
  };
  const std::vector<Array> values = run_on([](const Narrow& narrow) { return narrow.values; });
  if (values.size() != node.outputs.size()) return {};
  int32_t next = 0;
  const std::vector<Array> numbers = scales.size() == 1 ? values : run_on([&](const Narrow& narrow) {
    return narrow.block_numbers(std::exchange(next, next + static_cast<int32_t>(narrow.scales.size())));
  });
  std::vector<Value*> outputs;
  for (size_t i = 0; i < values.size() && numbers.size() == values.size(); ++i) {
    outputs.push_back(b.constant(Array(scales.size() == 1
                                           ? Narrow{values[i], values[i].shape(), scales, all.zero_points, all.codebook}
                                           : regrouped(values[i], numbers[i], all))));
  }
  return outputs;
}

Value* single_output(Builder& b, const Node& node) {
  const Value* x = node.inputs[0];
  if (node.op.type == format::Op::Cast) return from_cast(b, *x->constant, static_cast<Element>(node.op.AsCast()->to));
  if (node.op.type == format::Op::Dequantize && node.inputs.size() == 3)
    return dequantized_blocks(b, x, node.inputs[1], node.inputs[2], x->constant->shape());
  if (node.op.type != format::Op::Binary || node.inputs.size() != 2 || node.inputs[1] == nullptr) return nullptr;
  Value* result = from_binary(b, node, 0);
  return result != nullptr ? result : from_binary(b, node, 1);
}

}  // namespace

std::vector<Value*> fold_narrow(Builder& b, const Node& node) {
  if (node.input(0) == nullptr ||
      std::ranges::any_of(node.inputs, [](const Value* input) { return input != nullptr && !input->constant; }))
    return {};
  using enum format::Op;
  constexpr std::array kMoves = {Reshape, Flatten, Squeeze, Unsqueeze, Transpose, Slice, Split, Concat, Gather};
  if (std::ranges::count(kMoves, node.op.type) > 0)
    return narrow_of(node.inputs[0]) != nullptr ? moved(b, node) : std::vector<Value*>();
  Value* result = node.outputs.size() == 1 ? single_output(b, node) : nullptr;
  return result != nullptr ? std::vector{result} : std::vector<Value*>();
}

Value* dequantized_blocks(Builder& b, const Value* values, Value* scales, Value* zero_points, const Shape& block) {
  const Narrow* coded = narrow_of(values);
  const bool is_plain_codes = coded != nullptr && !coded->codebook.empty() && coded->scales == std::vector{1.0F} &&
                              coded->zero_points == std::vector{0.0F};
  if (!values->constant || !(is_byte(values->type) || is_plain_codes) || !may_be_weights(*values->constant) ||
      scales == nullptr || !scales->constant || (zero_points != nullptr && !zero_points->constant))
    return nullptr;
  Narrow narrow = is_plain_codes ? *coded : Narrow::of(*values->constant);
  const float shift = narrow.zero_points[0];
  for (int axis = 0; axis < block.rank; ++axis)
    narrow.block[axis] = std::clamp<Dim>(block[axis], 1, narrow.block[axis]);
  const auto count = static_cast<size_t>(narrow.grid().count());
  if (scales->constant->count() != count || (zero_points != nullptr && zero_points->constant->count() != count))
    return nullptr;
  const auto floats_of = [](const Value* list) {
    const Array floats = converted(*list->constant, Element::kFloat32);
    return std::vector<float>(floats.as<float>().begin(), floats.as<float>().end());
  };
  narrow.scales = floats_of(scales);
  narrow.zero_points = zero_points != nullptr ? floats_of(zero_points) : std::vector<float>(count);
  for (float& zero_point : narrow.zero_points) zero_point += shift;
  return b.constant(Array(std::move(narrow)));
}

}  // namespace pith::converter
