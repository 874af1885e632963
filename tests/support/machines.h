#pragma once

#include <functional>
#include <optional>

#include "kernels/base/threads.h"
#include "tests/support/numbers.h"

namespace pith::tests {

// The Arm core that the variable PITH_CORE says is being emulated, such as "a53" or "other+dot+i8mm".
std::optional<kernels::Cpu> named_core();

// This CPU, or the named core, with each instruction set that it has.
std::vector<kernels::Cpu> cpus_to_test();

// Calls compute() for each of those, on one thread and on three. Every result must be near `expected`, and the
// thread count must not change a bit of it.
void check_on_every_machine(std::span<const double> expected,
                            const std::function<Floats(const kernels::Machine&)>& compute, double absolute = 1e-5);

}  // namespace pith::tests
