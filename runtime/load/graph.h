#pragma once

#include "runtime/load/program.h"
#include "runtime/platform/system.h"
#include "runtime/weights/store.h"

namespace pith::runtime {

struct LoadContext {
  const format::Model& model;
  std::span<const std::byte> weights;
  const MappedFile& file;  // Which takes back the pages of what has been packed.
  WeightStore& store;
  const kernels::Machine& machine;
  Pool& memory;
  Error& error;
  int64_t operand_budget;  // Falls with each operand. Nodes that share vectors could otherwise make loading quadratic.
  OpSet& ops;
  const pith_model_options& options;
  uint32_t layer_traits = 0;
  int depth = 0;  // Of bodies within bodies.
};

// Checks everything in a graph that does not depend on its inputs' shapes, and packs its weights.
Status load_graph(LoadContext& context, const format::Graph& graph, std::span<const Element> input_types,
                  Program& program);

}  // namespace pith::runtime
