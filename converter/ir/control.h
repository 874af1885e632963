// Nodes that have graphs of their own.
#pragma once

#include "converter/ir/builder.h"

namespace pith::converter {

// A graph inside another. Its nodes may read the outer graphs' values, which become inputs after its own.
struct Body {
  explicit Body(Builder& outer);

  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  Builder b{*graph};
};

// The branches give these values, alike in number and type.
std::vector<Value*> add_if(Builder& b, Value* condition, Body& if_true, const std::vector<Value*>& true_results,
                           Body& if_false, const std::vector<Value*>& false_results);

// The values at the start of one round of a loop, or at its end.
struct Round {
  Value* keep_going = nullptr;  // At the end, null means true.
  std::vector<Value*> carried;
  std::vector<Value*> scanned;  // Only at the end. They are stacked along a new first axis.
};

// Gives the carried values, then the scanned ones. Either limit may be null. The body may be built several times, until
// what is assumed of the carried shapes holds.
std::vector<Value*> add_loop(Builder& b, Value* most_rounds, const Round& first,
                             const std::function<Round(Builder&, Value* number, const Round&)>& build);

// x, but the run fails with that message unless the condition holds.
Value* require(Builder& b, Value* x, Value* condition, std::string message);

}  // namespace pith::converter
