#pragma once

#include "converter/ir/graph.h"

namespace pith::converter {

// Two for each multiply-add that the node's definition asks for, and one for each element under a pool's window. A free
// batch counts as one. It is zero for light ops, and nothing if it depends on another free size.
std::optional<double> flops_of(const Node& node);

}  // namespace pith::converter
