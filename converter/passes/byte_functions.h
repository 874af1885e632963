// Finds the values that are element-wise functions of one 8-bit tensor, however many nodes spell them.
//
// Such a tensor has only 256 possible elements, so a function of it is known by its 256 results. They are carried
// forward through the graph by folding each node on them, with the same rounding at each inner quantizer as in a run.
#pragma once

#include "converter/ir/builder.h"

namespace pith::converter {

class ByteFunctions {
 public:
  // Call it for each node, in order.
  void visit(Builder& b, const Node& node);

  // What a Quantize would make of a value: a Lookup, or the 8-bit tensor itself. Null if the value is no such function.
  Value* quantized(Builder& b, const Value* value, const Node& quantize) const;

  // A Lookup that gives a float32 value. Null if it is no such function.
  Value* looked_up(Builder& b, const Value* value);

 private:
  struct Function {
    Value* source;
    Array results;  // From the lowest element up.
  };

  [[nodiscard]] std::optional<Function> function_of(Value* value) const;
  static void restate(Function& function, const Value* earlier_source);

  std::unordered_map<const Value*, Function> functions_;
};

// Gives x itself if the table changes nothing.
Value* add_lookup(Builder& b, Value* x, Element to, std::vector<int8_t> table);

}  // namespace pith::converter
