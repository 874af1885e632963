#include "kernels/base/cpu.h"

#include <cpuinfo.h>

#include <algorithm>

namespace pith::kernels {
namespace {

Isa best_isa() {
  if (!cpuinfo_has_x86_avx2() || !cpuinfo_has_x86_fma3() || !cpuinfo_has_x86_bmi2() || !cpuinfo_has_x86_f16c()) {
    return Isa::kBaseline;
  }
  const bool avx512 = cpuinfo_has_x86_avx512f() && cpuinfo_has_x86_avx512vl() && cpuinfo_has_x86_avx512dq() &&
                      cpuinfo_has_x86_avx512bw();
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
}

Core first_core() {
  const cpuinfo_core* core = cpuinfo_get_core(0);
  switch (core != nullptr ? core->uarch : cpuinfo_uarch_unknown) {
    case cpuinfo_uarch_cortex_a53:
    case cpuinfo_uarch_cortex_a55r0: return Core::kCortexA53;
    case cpuinfo_uarch_cortex_a35:
    case cpuinfo_uarch_cortex_a55: return Core::kCortexA55;
    case cpuinfo_uarch_cortex_a73: return Core::kCortexA73;
    default: return Core::kOther;
  }
}

}  // namespace

int Cpu::vector_registers() const { return CPUINFO_ARCH_ARM64 || isa == Isa::kAvx512 ? 32 : 16; }
bool Cpu::converts_float16() const { return CPUINFO_ARCH_ARM64 || isa != Isa::kBaseline; }

Cpu detect_cpu(Isa limit) {
  Cpu cpu;
  if (!cpuinfo_initialize()) return cpu;  // Its getters would abort.
  cpu.isa = std::min(best_isa(), limit);
  cpu.core = first_core();
  cpu.has_dot_product = cpu.isa == Isa::kAvx512 ? cpuinfo_has_x86_avx512vnni()
                        : cpu.isa == Isa::kAvx2 ? cpuinfo_has_x86_avxvnni()
                                                : cpuinfo_has_arm_neon_dot();
  if (const cpuinfo_cache* l2 = cpuinfo_get_l2_cache(0)) {
    // Virtual machines report sizes that no core has to itself.
    cpu.l2_bytes = std::clamp<int64_t>(l2->size, int64_t{128} * 1024, int64_t{2048} * 1024);
  }
  return cpu;
}

int physical_cores() { return cpuinfo_initialize() ? std::max(static_cast<int>(cpuinfo_get_cores_count()), 1) : 1; }

const char* isa_name(Isa isa) {
  if (isa == Isa::kAvx512) return "AVX-512";
  if (isa == Isa::kAvx2) return "AVX2";
  return CPUINFO_ARCH_ARM64 ? "NEON" : "SSE2";
}

}  // namespace pith::kernels
