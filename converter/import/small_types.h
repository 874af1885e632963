// ONNX's 2-bit, 4-bit and 8-bit-float types, which the runtime has no tensors of. Their numbers are carried exactly in
// int8, uint8 or float32, so ordinary ops move and widen them. They are codes only in a model's file and at its ports.
#pragma once

#include <functional>

#include "converter/import/formulas.h"

namespace pith::converter {

// For a value of onnx::stored_type(). `type` is kNone if that is its real type.
Operand from_stored(Builder& b, Value* stored, onnx::SmallType type);
// The reverse, for an output of any type.
Value* to_stored(Builder& b, const Operand& operand);

bool is_small_integer(onnx::SmallType type);
// The least and the greatest number of an integer type.
std::pair<float, float> range_of(onnx::SmallType type);

enum class PowerRounding : uint8_t { kUp, kDown, kNearest };

// As the attributes of Cast.
struct SmallRounding {
  bool saturates = true;
  PowerRounding mode = PowerRounding::kUp;  // For float8e8m0.
};

Operand cast_to_small(Builder& b, Value* x, onnx::SmallType type, SmallRounding rounding);

// Turns each byte into int8 numbers part(byte, 0) to part(byte, parts - 1), which follow each other on the last axis.
Value* split_bytes(Builder& b, Value* bytes, int parts, const std::function<int(int byte, int part)>& part);

// codebook[value + half its size] for each int8 value. There are 16 or 256 numbers. Constants stay narrow.
Value* from_codebook(Builder& b, Value* values, const std::vector<float>& codebook);

}  // namespace pith::converter
