// Where a run tells of each layer, for pith_session_trace.
#pragma once

#include "runtime/ops/op.h"

namespace pith::runtime {

struct Tracer {
  enum Moment : uint8_t { kStart, kPause, kEnd };  // A layer of a chain pauses after each band.

  void tell(const Call& call, Moment moment) const {
    if (emit != nullptr) emit(*this, call, moment);
  }

  void (*emit)(const Tracer&, const Call&, Moment) = nullptr;  // A pointer, so that only those who trace link it.
  pith_tracer listener = nullptr;
  void* context = nullptr;
  uintptr_t thread = 0;
};

}  // namespace pith::runtime
