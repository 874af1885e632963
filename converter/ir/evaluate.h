#pragma once

#include "converter/ir/graph.h"

namespace pith::converter {

// Works out what can be known of a new node's outputs, by calling the runtime's own op: their types, shapes, and, where
// the inputs allow, their elements or whole contents.
//
// Throws if the node is invalid. If it `may_not_run`, as in a branch, a fault in its shapes or data is left to run
// time.
void evaluate(Node& node, SymbolTable& symbols, bool may_not_run);

}  // namespace pith::converter
