#pragma once

#include <functional>

#include "kernels/base/threads.h"
#include "tests/support/numbers.h"

namespace pith::tests {

// Calls compute() for each instruction set that this CPU has, on one thread and on three. Every result must be near
// `expected`, and the thread count must not change a bit of it.
void check_on_every_machine(std::span<const double> expected,
                            const std::function<Floats(const kernels::Machine&)>& compute, double absolute = 1e-5);

}  // namespace pith::tests
