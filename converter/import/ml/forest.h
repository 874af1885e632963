// Decision trees, read from either of ONNX's two forms, and written as the runtime's Trees op.
#pragma once

#include "converter/import/formulas.h"
#include "runtime/ops/trees.h"

namespace pith::converter {

// A place p is a branch, or the leaf -1 - p. The branches may come in any order.
struct Forest {
  struct Vote {
    int32_t target;
    double weight;
  };

  std::vector<int32_t> roots;
  std::vector<runtime::Branch> branches;
  std::vector<double> thresholds;
  std::vector<std::vector<Vote>> leaves;
  int32_t targets = 0;
};

// From TreeEnsembleRegressor or TreeEnsembleClassifier, whose attributes for the votes start with "target" or "class".
Forest read_listed_forest(Source& s, std::string_view votes, int32_t targets);
// From TreeEnsemble.
Forest read_indexed_forest(Source& s);

// An attribute that is a list of floats, or under its name and "_as_tensor", a tensor.
std::vector<double> precise_reals(Source& s, std::string_view name);

// [rows, targets]. The aggregate is Sum, Max or Min.
Term add_forest(Builder& b, const Forest& forest, Value* x, ReduceKind aggregate);

// For each target, whether some tree is known to vote for it in all its leaves, so that no row is without a vote.
std::vector<bool> always_voted(const Forest& forest);

}  // namespace pith::converter
