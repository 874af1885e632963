#pragma once

#include "converter/ir/graph.h"

namespace pith::converter {

// Works out what can be known of a new node's outputs, by calling the runtime's own op: their types, shapes, and, where
// the inputs allow, their elements or whole contents.
//
// Throws if the node is invalid.
void evaluate(Node& node, SymbolTable& symbols, double& folding_allowance);

}  // namespace pith::converter
