#include "kernels/base/cpu.h"

#include <cpuinfo.h>
#include <hwy/detect_targets.h>

#include <algorithm>

#include "kernels/layer/costs.h"
#include "kernels/platform/processor.h"

namespace pith::kernels {
namespace {

Isa best_isa(const pith_processor& processor) {
  if (!processor.has_avx2) return Isa::kBaseline;
  constexpr bool kIsCompiled = (HWY_TARGETS & HWY_AVX3) != 0;  // Not by MSVC, nor for 32 bits.
  return kIsCompiled && processor.has_avx512 ? Isa::kAvx512 : Isa::kAvx2;
}

// As XNNPACK groups them.
Core kind_of(int uarch) {
  switch (uarch) {
    case cpuinfo_uarch_cortex_a5:
    case cpuinfo_uarch_cortex_a7:
    case cpuinfo_uarch_krait: return Core::kCortexA7;
    case cpuinfo_uarch_cortex_a32:
    case cpuinfo_uarch_cortex_a35: return Core::kCortexA35;
    case cpuinfo_uarch_cortex_a53:
    case cpuinfo_uarch_cortex_a55r0: return Core::kCortexA53;
    case cpuinfo_uarch_cortex_a55: return Core::kCortexA55;
    case cpuinfo_uarch_cortex_a57:
    case cpuinfo_uarch_cortex_a72: return Core::kCortexA72;
    case cpuinfo_uarch_cortex_a73: return Core::kCortexA73;
    case cpuinfo_uarch_cortex_a75:
    case cpuinfo_uarch_cortex_a76:
    case cpuinfo_uarch_neoverse_n1: return Core::kCortexA76;
    default: return Core::kOther;
  }
}

}  // namespace

int Cpu::vector_registers() const { return PITH_ARM64 || isa == Isa::kAvx512 ? 32 : 16; }
bool Cpu::converts_float16() const { return !PITH_X86 || isa != Isa::kBaseline; }

Cpu describe_cpu(const pith_processor& processor, int uarch, int64_t l2_bytes, Isa limit) {
  // CPUID describes whichever core runs it, so a hybrid CPU's answer changes from start to start. From Alder Lake on,
  // every performance core and every cluster of efficiency cores has at least this.
  constexpr int64_t kHybridL2 = int64_t{1280} * 1024;
  Cpu cpu;
  if (PITH_X86) {
    cpu.isa = std::min(best_isa(processor), limit);
    cpu.has_dot_product =
        cpu.isa == Isa::kAvx512 ? processor.has_avx512_vnni : cpu.isa == Isa::kAvx2 && processor.has_avx_vnni;
    if (processor.is_hybrid) l2_bytes = kHybridL2;
  } else {
    cpu.core = kind_of(uarch != cpuinfo_uarch_unknown ? uarch : processor.arm_uarch);
    cpu.has_dot_product = processor.has_sdot;
    cpu.has_matrix_product = processor.has_sdot && processor.has_i8mm;
    // An Arm core does not tell its caches, and cpuinfo's guess is for all the cores that share them.
    if (cpu.core != Core::kOther || l2_bytes == 0) l2_bytes = costs_of(cpu).l2_bytes;
  }
  // Virtual machines report sizes that no core has to itself.
  if (l2_bytes != 0) cpu.l2_bytes = std::clamp(l2_bytes, int64_t{128} * 1024, int64_t{2048} * 1024);
  return cpu;
}

Cpu detect_cpu(Isa limit) {
  const bool has_tables = cpuinfo_initialize();  // Without them, its getters would abort.
  // On Arm it lists the largest cores first.
  const cpuinfo_core* core = has_tables && !PITH_X86 ? cpuinfo_get_core(0) : nullptr;
  const cpuinfo_cache* l2 = has_tables ? cpuinfo_get_l2_cache(0) : nullptr;
  pith_processor processor;
  pith_ask_processor(&processor);
  return describe_cpu(processor, core != nullptr ? core->uarch : cpuinfo_uarch_unknown, l2 != nullptr ? l2->size : 0,
                      limit);
}

const char* missing_instructions() {
  pith_processor processor = {};
  if (PITH_ARMV7) pith_ask_processor(&processor);
  return processor.lacks_vfpv4 ? "NEON with VFPv4" : nullptr;
}

int physical_cores() { return cpuinfo_initialize() ? std::max(static_cast<int>(cpuinfo_get_cores_count()), 1) : 1; }

const char* isa_name(Isa isa) {
  if (isa == Isa::kAvx512) return "AVX-512";
  if (isa == Isa::kAvx2) return "AVX2";
  return PITH_X86 ? "SSE2" : "NEON";
}

}  // namespace pith::kernels
