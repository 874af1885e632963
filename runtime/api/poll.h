#pragma once

#include <pith/pith.h>

#include "kernels/base/threads.h"

namespace pith::runtime {

// What pith_session_poll was given.
struct CallerPoll : kernels::Poll {
  pith_poll call = nullptr;
  void* context = nullptr;
  uintptr_t thread = 0;
  int64_t due_ms = 0;  // Zero at the start of a run.
};

}  // namespace pith::runtime
