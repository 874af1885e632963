// Factors that attention can take from what lies before it.
#pragma once

#include "converter/passes/match.h"

namespace pith::converter {

inline bool is_private(const Value* value) { return value->readers == 1; }

// Steps back over products with a number, which it gathers into `scale`.
inline Value* unscaled(Value* value, float& scale) {
  while (is_private(value)) {
    const WithNumber product = with_number(value, BinaryKind::Mul);
    const WithNumber quotient = with_number(value, BinaryKind::Div);
    const float factor = product.value != nullptr ? product.number : 1 / quotient.number;
    if (!(std::abs(scale * factor) > 1e-4F && std::abs(scale * factor) < 1e4F)) break;
    scale *= factor;
    value = product.value != nullptr ? product.value : quotient.value;
  }
  return value;
}

// Whether it is one number that adds no axes to a matrix.
inline bool is_single(const Value* value) {
  return value->has_static_shape() && value->shape->count() == 1 && value->rank() <= 2;
}

// A private product or quotient with one number that is known only at run time, as when it follows from a shape.
inline const Node* scaling_at_run_time(const Value* value) {
  const Node* node = made_by(value, BinaryKind::Mul);
  if (node == nullptr) node = made_by(value, BinaryKind::Div);
  return node != nullptr && is_private(value) && is_single(node->inputs[1]) && !node->inputs[1]->constant ? node
                                                                                                          : nullptr;
}

}  // namespace pith::converter
