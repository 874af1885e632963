// What kernels need to know of the processor.
#pragma once

#include <cstdint>

#include "kernels/base/target.h"

struct pith_processor;

namespace pith::kernels {

// The baseline is SSE2 on x86 and NEON on Arm.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// The kinds of Arm core that have microkernels or costs of their own. Each stands for its close kin too.
enum class Core : uint8_t {
  kOther,
  kCortexA7,
  kCortexA35,
  kCortexA53,
  kCortexA55,
  kCortexA72,
  kCortexA73,
  kCortexA76,
};
inline constexpr int kCoreKinds = static_cast<int>(Core::kCortexA76) + 1;

// At least one.
int physical_cores();

struct Cpu {
  Isa isa = Isa::kBaseline;
  Core core = Core::kOther;
  bool has_dot_product = false;            // Of four bytes at a time: VNNI at the width of `isa`, or Arm's SDOT.
  bool has_matrix_product = false;         // Of 2x8 by 8x2 bytes: Arm's i8mm. It implies the dot product.
  int64_t l2_bytes = int64_t{256} * 1024;  // One core's share.

  // Floats in a vector.
  [[nodiscard]] int lanes() const { return 4 << static_cast<int>(isa); }
  [[nodiscard]] int vector_registers() const;
  [[nodiscard]] bool converts_float16() const;
};

// Describes this processor, as if it had no instruction set beyond `limit`.
Cpu detect_cpu(Isa limit = Isa::kAvx512);

// The same from what was found out. `uarch` is cpuinfo's name of the largest core. That and `l2_bytes` may be 0.
Cpu describe_cpu(const pith_processor& processor, int uarch, int64_t l2_bytes, Isa limit);

// What this build needs and this processor lacks, or null. No kernel may run then.
const char* missing_instructions();

const char* isa_name(Isa isa);

}  // namespace pith::kernels
