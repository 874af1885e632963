#pragma once

#include "kernels/tensor/unary.h"
#include "runtime/ops/op.h"

namespace pith::runtime {

#define PITH_KIND(name) static_assert(int(format::UnaryKind::name) == int(kernels::UnaryKind::k##name));
PITH_UNARY_KINDS(PITH_KIND)
#undef PITH_KIND

// An absent table is the identity.
inline kernels::Activation activation_of(const format::Unary* table) {
  if (table == nullptr) return {};
  const auto kind = static_cast<kernels::UnaryKind>(table->kind());
  // Microkernels apply a clamp's bounds in either order, which matters only if they cross.
  return {kind, kind == kernels::UnaryKind::kClamp ? std::min(table->alpha(), table->beta()) : table->alpha(),
          table->beta()};
}

inline Status check_activation(const Call& call, const format::Unary* table) {
  return call.require(table == nullptr || is_valid(table->kind()), "its function is unknown");
}

}  // namespace pith::runtime
