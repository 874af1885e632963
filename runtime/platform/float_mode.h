#pragma once

#include <cstdint>

#include "kernels/base/float_control.h"

namespace pith::runtime {

enum class Denormals : uint8_t { kFlush, kKeep };

// While it lives, this thread rounds to nearest, traps nothing, and flushes denormals or not. Afterwards the caller has
// its own modes and flags back.
class FloatMode {
 public:
  explicit FloatMode(Denormals denormals = Denormals::kFlush) : saved_(kernels::float_state()) {
    kernels::set_float_state(kernels::plain_float_state(denormals == Denormals::kFlush));
  }
  ~FloatMode() { kernels::set_float_state(saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  kernels::FloatState saved_;
};

}  // namespace pith::runtime
