// Lets AddressSanitizer see into an arena: while a node runs, all but its own tensors and scratch memory is off limits.
#pragma once

#include "runtime/ops/op.h"

#ifdef PITH_POISONS_ARENA
#include <sanitizer/asan_interface.h>
#endif

namespace pith::runtime {

#ifdef PITH_POISONS_ARENA
class PoisonedArena {
 public:
  explicit PoisonedArena(const Buffer& arena) : arena_(arena) {
    ASAN_POISON_MEMORY_REGION(arena.data(), arena.capacity());
  }
  PoisonedArena(const PoisonedArena&) = delete;
  PoisonedArena& operator=(const PoisonedArena&) = delete;
  ~PoisonedArena() { ASAN_UNPOISON_MEMORY_REGION(arena_.data(), arena_.capacity()); }

  void allow(const Call& call, int64_t scratch_bytes) const {
    for (const std::span<Tensor* const> operands : {call.inputs, call.outputs, call.parts}) {
      for (const Tensor* tensor : operands) {
        if (tensor != nullptr)
          allow(tensor->as<std::byte>(), tensor->layout().count() * tensor->element_bytes() + kernels::kSlack);
      }
    }
    allow(call.scratch, scratch_bytes + kernels::kSlack);
  }

 private:
  void allow(const std::byte* start, int64_t bytes) const {
    const std::byte* end = arena_.data() + arena_.capacity();
    if (start >= arena_.data() && start < end)
      ASAN_UNPOISON_MEMORY_REGION(start, std::min<int64_t>(bytes, end - start));
  }

  const Buffer& arena_;
};
#else
struct PoisonedArena {
  explicit PoisonedArena(const Buffer& /*arena*/) {}
  void allow(const Call& /*call*/, int64_t /*scratch_bytes*/) const {}
};
#endif

}  // namespace pith::runtime
