// What the passes for quantized graphs ask of a value.
#pragma once

#include "converter/passes/match.h"

namespace pith::converter {

using format::LevelsT;

inline bool is_quantized(Element type) { return type == Element::kInt8 || type == Element::kUint8; }

// Added to a quantized value, this makes it unsigned.
inline int offset_of(Element type) { return type == Element::kInt8 ? 128 : 0; }

inline std::unique_ptr<LevelsT> boxed(const LevelsT& table) { return std::make_unique<LevelsT>(table); }

// Whether a Quantize or a Dequantize also moves the channels.
inline bool transposes(const format::OpUnion& op) {
  return (op.AsQuantize() != nullptr && op.AsQuantize()->transposes) ||
         (op.AsDequantize() != nullptr && op.AsDequantize()->transposes);
}

// The Dequantize that makes a value, element for element. Null if there is none.
inline const Node* dequantizer_of(const Value* value) {
  const Node* node = made_by(value, format::Op::Dequantize);
  return node != nullptr && !transposes(node->op) ? node : nullptr;
}

// Of a Quantize or a Dequantize, if they are known when packing.
inline std::optional<LevelsT> quantization_of(const Node* node) {
  if (node == nullptr || !node->inputs[1]->constant || !node->inputs[2]->constant) return {};
  const Array& zero = *node->inputs[2]->constant;
  if (zero.count() != 1 || node->inputs[1]->constant->count() != 1) return {};
  const float scale = node->inputs[1]->constant->as<float>()[0];
  if (!(scale > 1e-30F && scale < 1e30F)) return {};
  return LevelsT{{},
                 static_cast<format::Type>(zero.type()),
                 scale,
                 zero.type() == Element::kInt8 ? int32_t{zero.as<int8_t>()[0]} : int32_t{zero.as<uint8_t>()[0]}};
}

inline std::optional<LevelsT> source_quantization(const Value* value) { return quantization_of(dequantizer_of(value)); }

// For a value that has a dequantizer.
inline Value* quantized_behind(const Value* value) { return value->producer->inputs[0]; }

// Whether it has one element, and adds no axes to `result` by broadcasting.
inline bool is_one_number(const Value* value, const Value* result) {
  return value->has_static_shape() && value->shape->count() == 1 && value->rank() <= result->rank();
}

inline bool pads_with_zeros(const Node& node) {
  const Value* value = node.input(2);
  return node.op.type == format::Op::Pad && (value == nullptr || (value->constant && value->constant->count() == 1 &&
                                                                  value->constant->as<float>()[0] == 0));
}

// Whether it is a max pool with an input under every window, so that each result is one of its inputs.
inline bool selects_maxima(const Node& node) {
  const format::PoolT* pool = node.op.AsPool();
  if (pool == nullptr || pool->kind != format::PoolKind::Max || node.outputs.size() != 1) return false;
  const std::vector<int32_t>& pads = pool->window->pads;
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= pool->kernel[i % pool->kernel.size()]) return false;
  }
  return std::ranges::all_of(pool->window->dilations, [](int32_t dilation) { return dilation == 1; });
}

inline Value* integer_pool(Builder& b, const Node& pool, Value* x, const LevelsT& from, const LevelsT& to) {
  b.set_origin(pool);
  format::IntegerPoolT table;
  table.pool = std::make_unique<format::PoolT>(*pool.op.AsPool());
  table.x = boxed(from);
  table.to = boxed(to);
  return b.add(std::move(table), {x});
}

// Whether it is sure to interpolate along no axes but the two before the channels.
inline bool resizes_pixels(const Node& node) {
  const format::ResizeT& resize = *node.op.AsResize();
  const int rank = node.inputs[0]->rank();
  if (rank < 3 || node.output()->rank() != rank || resize.interpolation == format::Interpolation::Nearest ||
      resize.coordinates == format::Coordinates::CropAndResize || resize.aspect_ratio != format::AspectRatio::Stretch)
    return false;
  int changes = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if ((*node.inputs[0]->shape)[axis] == (*node.output()->shape)[axis]) continue;
    if (axis < rank - 3 || axis == rank - 1) return false;
    ++changes;
  }
  const Value* scales = node.input(1);
  return scales == nullptr ||
         (scales->constant &&
          std::ranges::count_if(scales->constant->as<float>(), [](float scale) { return scale != 1; }) <= changes);
}

// Null if the kernel cannot do it.
inline Value* integer_resize(Builder& b, const Node& resize, Value* x, const LevelsT& from, const LevelsT& to) {
  if (!resizes_pixels(resize)) return nullptr;
  b.set_origin(resize);
  format::IntegerResizeT table;
  table.resize = std::make_unique<format::ResizeT>(*resize.op.AsResize());
  table.x = boxed(from);
  table.to = boxed(to);
  return b.add(std::move(table), with_input(resize.inputs, 0, x));
}

}  // namespace pith::converter
