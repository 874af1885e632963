#include "tests/support/machines.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

namespace pith::tests {

std::optional<kernels::Cpu> named_core() {
  constexpr std::string_view kKinds[kernels::kCoreKinds] = {"other", "a7", "a35", "a53", "a55", "a72", "a73", "a76"};
  const char* variable = std::getenv("PITH_CORE");
  if (variable == nullptr) return {};
  const std::string_view name = variable;
  const auto* kind = std::ranges::find(kKinds, name.substr(0, name.find('+')));
  REQUIRE(kind != std::end(kKinds));
  return kernels::Cpu{.core = static_cast<kernels::Core>(kind - kKinds),
                      .has_dot_product = name.find("+dot") != std::string_view::npos,
                      .has_matrix_product = name.find("+i8mm") != std::string_view::npos};
}

std::vector<kernels::Cpu> cpus_to_test() {
  std::vector<kernels::Cpu> cpus;
  for (int isa = 0; isa <= static_cast<int>(kernels::detect_cpu().isa); ++isa) {
    kernels::Cpu cpu = named_core().value_or(kernels::detect_cpu(static_cast<kernels::Isa>(isa)));
    cpus.push_back(cpu);
    if (std::exchange(cpu.has_matrix_product, false)) cpus.push_back(cpu);
    if (std::exchange(cpu.has_dot_product, false)) cpus.push_back(cpu);
  }
  return cpus;
}

void check_on_every_machine(std::span<const double> expected,
                            const std::function<Floats(const kernels::Machine&)>& compute, double absolute) {
  kernels::Threads one;
  kernels::Threads three;
  REQUIRE(three.start(3));
  for (kernels::Cpu cpu : cpus_to_test()) {
    cpu.l2_bytes = int64_t{16} * 1024;  // So that small problems are cut into blocks too.
    INFO(std::string(kernels::isa_name(cpu.isa)), ", dot product ", cpu.has_dot_product, ", i8mm ",
         cpu.has_matrix_product);
    const Floats alone = compute({cpu, &one});
    check_close(alone, expected, absolute);
    CHECK(std::memcmp(compute({cpu, &three}).data(), alone.data(), alone.size() * sizeof(float)) == 0);
    three.rest();
  }
}

}  // namespace pith::tests
