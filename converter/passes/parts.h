// Values that are one stretch of another, whether a Split, a Slice or a Gather took them.
#pragma once

#include "converter/passes/match.h"

namespace pith::converter {

struct Part {
  Value* whole;
  int axis;
  int64_t begin;
  int64_t size;
  bool drops_axis = false;
};

// The one element of a constant list. An absent list has `otherwise`.
inline std::optional<int64_t> only_integer(const Value* list, int64_t otherwise = 0) {
  if (list == nullptr) return otherwise;
  if (!list->constant || list->type != Element::kInt64 || list->constant->count() != 1) return {};
  return list->constant->as<int64_t>()[0];
}

// Nothing unless the stretch is known, and is not empty.
inline std::optional<Part> part_of(const Value* value) {
  const Node* node = value != nullptr && value->shape ? value->producer : nullptr;
  if (node == nullptr || node->input(0) == nullptr || node->inputs[0]->rank() < 1) return {};
  Value* whole = node->inputs[0];
  const auto along = [&](std::optional<int64_t> axis, std::optional<int64_t> begin, bool drops) -> std::optional<Part> {
    if (!axis || !begin || *axis < -whole->rank() || *axis >= whole->rank()) return {};
    const auto at = static_cast<int>(*axis < 0 ? *axis + whole->rank() : *axis);
    const Dim length = (*whole->shape)[at];
    const Dim size = drops ? 1 : (*value->shape)[at];
    const int64_t first = *begin < 0 && length > 0 ? *begin + length : *begin;
    if (size < 1 || length < 1 || first < 0 || first > length - size) return {};
    return Part{whole, at, first, size, drops};
  };
  switch (node->op.type) {
    case format::Op::Slice:
      if (only_integer(node->input(4), 1) != 1) return {};
      return along(only_integer(node->input(3)), only_integer(node->inputs[1]), false);
    case format::Op::Gather:
      if (node->op.AsGather()->indexing != format::Indexing::Slices || node->inputs[1]->rank() != 0) return {};
      return along(node->op.AsGather()->axis, only_integer(node->inputs[1]), true);
    case format::Op::Split: {
      std::optional<Part> part = along(node->op.AsSplit()->axis, 0, false);
      for (size_t i = 0; part && node->outputs[i] != value; ++i) part->begin += (*node->outputs[i]->shape)[part->axis];
      return part;
    }
    default: return {};
  }
}

// Whether it is a stretch of the last axis.
inline bool is_of_channels(const std::optional<Part>& part) {
  return part && !part->drops_axis && part->axis == part->whole->rank() - 1;
}

}  // namespace pith::converter
