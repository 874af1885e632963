// What the classifiers and regressors of ai.onnx.ml share. ONNX's text says little about them, so the rules are ONNX
// Runtime's.
#pragma once

#include "converter/import/formulas.h"

namespace pith::converter {

inline constexpr std::string_view kNoStringLabels = "No strings: with such labels, only the scores can be an output.";

// Numbered as ONNX Runtime reads TreeEnsemble's attribute. ONNX's text has 1 and 2 the other way round.
enum class PostTransform : uint8_t { kNone, kLogistic, kSoftmax, kSoftmaxZero, kProbit };

PostTransform post_transform_of(Source& s);

// The first input as [rows, features].
Term feature_rows(Source& s, Element type = Element::kFloat32);

// Of [rows, columns]. A single column takes only the probit.
Term post_transformed(Builder& b, const Term& scores, int64_t columns, PostTransform transform);

// The scores of two classes, from that of the second: a probability, or a margin whose sign decides. Only the logistic
// function is applied, and it takes any score for a margin.
Term both_classes(Builder& b, const Term& score, bool is_probability, PostTransform transform);

// For each row, the first column with the highest score.
Value* best_column(Builder& b, Value* scores);

// For each row of one column, 1 if it is true and 0 if not.
Value* as_class(Builder& b, Value* condition);

class ClassLabels {
 public:
  ClassLabels(Source& s, std::string_view attribute);

  [[nodiscard]] int64_t count() const { return count_; }
  // Sets the first output to the labels of these classes.
  void set(Value* classes) const;
  // Or to their plain numbers.
  void set_numbers(Value* classes) const;

 private:
  Source& s_;
  Integers labels_;  // Empty if they are strings.
  int64_t count_;
};

}  // namespace pith::converter
