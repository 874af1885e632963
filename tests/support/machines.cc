#include "tests/support/machines.h"

#include <cstring>

namespace pith::tests {

void check_on_every_machine(std::span<const double> expected,
                            const std::function<Floats(const kernels::Machine&)>& compute, double absolute) {
  kernels::Threads one;
  kernels::Threads three;
  REQUIRE(three.start(3));
  std::vector<kernels::Cpu> cpus;
  for (int isa = 0; isa <= static_cast<int>(kernels::detect_cpu().isa); ++isa) {
    if (cpus.emplace_back(kernels::detect_cpu(static_cast<kernels::Isa>(isa))).has_dot_product)
      cpus.emplace_back(cpus.back()).has_dot_product = false;
  }
  for (kernels::Cpu cpu : cpus) {
    cpu.l2_bytes = int64_t{16} * 1024;  // So that small problems are cut into blocks too.
    INFO(std::string(kernels::isa_name(cpu.isa)));
    const Floats alone = compute({cpu, &one});
    check_close(alone, expected, absolute);
    CHECK(std::memcmp(compute({cpu, &three}).data(), alone.data(), alone.size() * sizeof(float)) == 0);
    three.rest();
  }
}

}  // namespace pith::tests
