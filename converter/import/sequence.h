// Sequences and optionals, which the runtime does not have, as tensors.
#pragma once

#include "converter/import/formulas.h"

namespace pith::converter {

// Its items are known when packing; or they are computed on request; or they are packed into three tensors, which is
// how they pass through If and Loop.
struct Sequence {
  Value* length = nullptr;  // A scalar.
  int rank = -1;            // Of every item, or -1 if that is not known.
  std::optional<std::vector<Value*>> items;
  std::function<Value*(Builder&, Value* position)> item_at;
  std::vector<Value*> packed;  // All the elements; each item's number of them; each item's sizes.
};

// Which tensors an operand is passed as. Both sides of an If or a Loop use the same.
struct Form {
  explicit Form(const Operand& operand);
  void widen_to(const Operand& other);

  [[nodiscard]] std::vector<Value*> flatten(Builder& b, const Operand& operand) const;
  // Takes its values off the front of the list.
  Operand rebuild(Builder& b, std::span<Value* const>& values) const;

  Element type;
  onnx::SmallType small_type;
  bool is_sequence;
  bool is_optional;
  int rank;
};

}  // namespace pith::converter
