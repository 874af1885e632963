// What the converter shares with the Custom op: both show a node to the app's functions.
#pragma once

#include <pith/operators.h>

#include "runtime/ops/op.h"

namespace pith::runtime {

// Copies an operator of any version, and checks that it has its names.
Status read_operator(const pith_operator* given, pith_operator& custom, Error& error);

// Checks the stored attributes, and fills in all of the node but its context, state, name and inputs.
Status describe_custom_node(const format::Custom& stored, Pool& memory, pith_node& node, Error& error);

// Calls the operator's shape function, if it has one, and checks that it gave ranks and types that exist.
Status find_custom_shapes(const pith_operator& custom, const pith_node& node, const pith_tensor* inputs,
                          pith_result* outputs, Error& error);

}  // namespace pith::runtime
