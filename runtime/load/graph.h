#pragma once

#include "runtime/load/constants.h"
#include "runtime/load/program.h"

namespace pith::runtime {

struct LoadContext {
  const format::Model& model;
  const Constants& constants;
  const kernels::Machine& machine;
  Pool& memory;
  Error& error;
  int64_t operand_budget;  // Falls with each operand. Nodes that share vectors could otherwise make loading quadratic.
  OpSet& ops;
  int depth = 0;  // Of bodies within bodies.
};

// Checks everything in a graph that does not depend on its inputs' shapes, and packs its weights.
Status load_graph(LoadContext& context, const format::Graph& graph, std::span<const Element> input_types,
                  Program& program);

}  // namespace pith::runtime
