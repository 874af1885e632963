// What kernels need to know of the processor.
#pragma once

#include <cstdint>

namespace pith::kernels {

// The baseline is SSE2 on x64 and NEON on Arm.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// Arm cores for which XNNPACK schedules its kernels differently.
enum class Core : uint8_t { kOther, kCortexA53, kCortexA55, kCortexA73 };

// At least one.
int physical_cores();

struct Cpu {
  Isa isa = Isa::kBaseline;
  Core core = Core::kOther;
  bool has_dot_product = false;            // Of four bytes at a time: VNNI at the width of `isa`, or Arm's SDOT.
  int64_t l2_bytes = int64_t{256} * 1024;  // One core's share.

  // Floats in a vector.
  [[nodiscard]] int lanes() const { return 4 << static_cast<int>(isa); }
  [[nodiscard]] int vector_registers() const;
  [[nodiscard]] bool converts_float16() const;
};

// Describes this processor, as if it had no instruction set beyond `limit`.
Cpu detect_cpu(Isa limit = Isa::kAvx512);

const char* isa_name(Isa isa);

}  // namespace pith::kernels
