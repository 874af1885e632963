#pragma once

#include "runtime/load/program.h"

namespace pith::runtime {

// Decides, once for a checked graph, which nodes run while preparing, where stages end, and where each value lives.
Status plan_stages(Program& program, Pool& memory, Error& error);

}  // namespace pith::runtime
