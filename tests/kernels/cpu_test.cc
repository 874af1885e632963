#include <cpuinfo.h>

#include "kernels/layer/costs.h"
#include "kernels/platform/processor.h"
#include "tests/support/machines.h"

namespace pith::tests {
namespace {

using kernels::Core;
using kernels::describe_cpu;
using kernels::Isa;

constexpr int64_t kKib = 1024;

TEST_CASE("x86's instruction sets need nothing from the operating system" * doctest::skip(!PITH_X86)) {
  const pith_processor processor = {.has_avx2 = true, .has_avx_vnni = true};
  const kernels::Cpu cpu = describe_cpu(processor, 0, 0, Isa::kAvx512);
  CHECK(cpu.isa == Isa::kAvx2);
  CHECK(cpu.has_dot_product);
  CHECK(cpu.l2_bytes == 256 * kKib);
  CHECK(!describe_cpu(processor, 0, 0, Isa::kBaseline).has_dot_product);
}

TEST_CASE("a hybrid CPU has one L2 size, whichever core is asked" * doctest::skip(!PITH_X86)) {
  // Alder Lake's performance core and its cluster of efficiency cores, and Raptor Lake's cluster.
  for (const int64_t kib : {1280, 2048, 4096})
    CHECK(describe_cpu({.has_avx2 = true, .is_hybrid = true}, 0, kib * kKib, Isa::kAvx512).l2_bytes == 1280 * kKib);
  CHECK(describe_cpu({.has_avx2 = true}, 0, 2048 * kKib, Isa::kAvx512).l2_bytes == 2048 * kKib);
}

TEST_CASE("an Arm CPU is described by its largest core, with that kind's caches" * doctest::skip(PITH_X86)) {
  const pith_processor on_little_core = {.has_sdot = true, .arm_uarch = cpuinfo_uarch_cortex_a55};
  const kernels::Cpu big = describe_cpu(on_little_core, cpuinfo_uarch_cortex_a76, 128 * kKib, Isa::kAvx512);
  CHECK(big.core == Core::kCortexA76);
  CHECK(big.l2_bytes == 512 * kKib);
  CHECK(costs_of(big).l1_bytes == 64 * kKib);

  const kernels::Cpu sandboxed = describe_cpu(on_little_core, cpuinfo_uarch_unknown, 0, Isa::kAvx512);
  CHECK(sandboxed.core == Core::kCortexA55);
  CHECK(sandboxed.has_dot_product);
  CHECK(describe_cpu({}, cpuinfo_uarch_neoverse_v2, 1024 * kKib, Isa::kAvx512).l2_bytes == 1024 * kKib);
}

TEST_CASE("the emulated core is recognised" * doctest::test_suite("cores")) {
  const std::optional<kernels::Cpu> named = named_core();
  // A 32-bit program learns the others' names from /proc/cpuinfo, which Debian 12's QEMU does not emulate.
  if (!named || (PITH_ARMV7 && named->core != Core::kCortexA7)) return;
  const kernels::Cpu found = kernels::detect_cpu();
  CHECK(found.core == named->core);
  CHECK(found.has_dot_product == named->has_dot_product);
  CHECK(found.has_matrix_product == named->has_matrix_product);
}

}  // namespace
}  // namespace pith::tests
