// Questions that passes ask of a value. All of them take null, and answer no.
#pragma once

#include <cmath>

#include "converter/ir/builder.h"

namespace pith::converter {

using format::BinaryKind;
using format::UnaryKind;

inline Node* made_by(const Value* value, format::Op op) {
  return value != nullptr && value->producer != nullptr && value->producer->op.type == op ? value->producer : nullptr;
}

inline Node* made_by(const Value* value, BinaryKind kind) {
  Node* node = made_by(value, format::Op::Binary);
  return node != nullptr && node->op.AsBinary()->kind == kind ? node : nullptr;
}

inline Node* made_by(const Value* value, UnaryKind kind) {
  Node* node = made_by(value, format::Op::Unary);
  return node != nullptr && node->op.AsUnary()->kind == kind ? node : nullptr;
}

inline Value* input_of(const Value* result, UnaryKind kind) {
  return made_by(result, kind) != nullptr ? result->producer->inputs[0] : nullptr;
}

// Whether two shapes of equally many elements are sure to be the same: one unknown size follows from the others.
inline bool are_alike(const Shape& shape, const Shape& expected) {
  if (runtime::conflict(shape, expected)) return false;
  int doubts = 0;
  for (int axis = 0; axis < shape.rank; ++axis) doubts += shape[axis] != expected[axis] ? 1 : 0;
  return doubts <= 1;
}

inline bool is_view(const Node* node) {
  return node != nullptr && node->op.type != format::Op::Require &&
         runtime::find_op(node->op.type)->has(runtime::kView);
}

// Whether the node's result is made of copies of its first input's elements, whatever their type.
inline bool rearranges(const Node& node) {
  switch (node.op.type) {
    case format::Op::Reshape:
    case format::Op::Flatten:
    case format::Op::Squeeze:
    case format::Op::Unsqueeze:
    case format::Op::Transpose:
    case format::Op::Slice:
    case format::Op::Gather:
    case format::Op::Expand:
    case format::Op::Tile: return true;
    case format::Op::Pad: return node.op.AsPad()->mode != format::PadMode::Constant;
    case format::Op::Resize:
      return node.op.AsResize()->interpolation == format::Interpolation::Nearest &&
             node.op.AsResize()->coordinates != format::Coordinates::CropAndResize;
    default: return false;
  }
}

// How far the passes look through such nodes.
inline constexpr int kMostRearrangements = 16;

// A reduction of one value over one axis, which stays.
struct Reduced {
  Value* value = nullptr;
  int axis = 0;  // Counted from the end, if the rank is known.
};

inline Reduced reduced_by(const Value* result, format::ReduceKind kind) {
  const Node* node = made_by(result, format::Op::Reduce);
  if (node == nullptr || node->op.AsReduce()->kind != kind || !node->op.AsReduce()->keep_dims) return {};
  const Value* axes = node->input(1);
  if (axes == nullptr || !axes->constant || axes->constant->count() != 1) return {};
  const int64_t axis = axes->constant->as<int64_t>()[0];
  if (axis < -runtime::kMaxRank || axis >= runtime::kMaxRank) return {};
  return {node->inputs[0], static_cast<int>(axis < 0 ? axis : axis - std::max(result->rank(), 0))};
}

// A float32 function of one value and a constant number, which does not add axes by broadcasting.
struct WithNumber {
  Value* value = nullptr;
  float number = NAN;

  [[nodiscard]] Value* if_number_is(double expected) const {
    return std::abs(number - expected) <= 2e-7 * std::abs(expected) ? value : nullptr;
  }
};

// For Sub, Div and PRelu, the number is the second operand.
inline WithNumber with_number(const Value* result, BinaryKind kind) {
  const Node* node = made_by(result, kind);
  if (node == nullptr || result->type != Element::kFloat32) return {};
  for (size_t i = kind == BinaryKind::Sub || kind == BinaryKind::Div || kind == BinaryKind::PRelu ? 1 : 0; i < 2; ++i) {
    const std::optional<Array>& constant = node->inputs[i]->constant;
    Value* other = node->inputs[1 - i];
    if (constant && constant->count() == 1 && constant->shape().rank <= std::max(other->rank(), 0))
      return {other, constant->as<float>()[0]};
  }
  return {};
}

// The x in `x * factor`, also where that is written as a division.
inline Value* scaled_by(const Value* result, double factor) {
  Value* x = with_number(result, BinaryKind::Mul).if_number_is(factor);
  return x != nullptr ? x : with_number(result, BinaryKind::Div).if_number_is(1 / factor);
}

// If `constant` varies only along the last axis of `x` and does not enlarge it: its value for each place on that axis.
inline std::optional<std::vector<float>> along_last_axis(const Value* constant, const Value* x, Dim size) {
  if (constant == nullptr || !constant->constant || constant->type != Element::kFloat32 || !runtime::is_known(size))
    return {};
  const auto values = constant->constant->as<float>();
  if (constant->rank() > std::max(x->rank(), 1)) return {};
  if (values.size() == 1) return std::vector<float>(size, values[0]);
  if (std::ssize(values) != size || constant->constant->shape().back() != size) return {};
  return std::vector<float>(values.begin(), values.end());
}

inline Value* float_vector(Builder& b, const std::vector<float>& values) {
  return b.constant(Array::of<float>(Element::kFloat32, {std::ssize(values)}, values));
}

// The layer that makes a value for one reader, if nothing has been put after its sum yet.
inline Node* open_layer(const Value* value, bool of_integers = false) {
  Node* node = value != nullptr && value->readers == 1 ? value->producer : nullptr;
  const bool is_open = node != nullptr && is_layer(node->op) && activation_of(node->op) == nullptr;
  return is_open && (node->op.type == format::Op::IntegerLayer) == of_integers ? node : nullptr;
}

inline bool are_large_and_shared(const Value* weights) {
  return weights->constant && weights->constant->count() >= kLargeWeights && weights->readers > 1;
}

// A node's inputs, with one set that may have been absent.
inline std::vector<Value*> with_input(std::vector<Value*> inputs, size_t slot, Value* value) {
  inputs.resize(std::max(inputs.size(), slot + 1));
  inputs[slot] = value;
  return inputs;
}

// Adds a changed copy of a node, under the old one's name.
inline Value* add_in_place_of(Builder& b, const Node& old, format::OpUnion op, std::vector<Value*> inputs) {
  b.set_origin(old);
  return b.add(std::move(op), std::move(inputs), 1)[0];
}

}  // namespace pith::converter
