// Matrix products.
#include <cmath>
#include <numeric>

#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

Value* swap_last_axes(Builder& b, Value* x) {
  Permutation permutation(x->shape ? x->rank() : 2);
  std::iota(permutation.begin(), permutation.end(), 0);
  if (permutation.size() >= 2) std::swap(permutation.back(), permutation[permutation.size() - 2]);
  return b.transpose(x, permutation);
}

void gemm(Source& s) {
  const double alpha = s.real("alpha", 1);
  const double beta = s.real("beta", 1);
  Value* left = s.flag("transA") ? swap_last_axes(s.b, s.input(0)) : s.input(0);
  Value* right = s.flag("transB") ? swap_last_axes(s.b, s.input(1)) : s.input(1);
  const bool fractional = !is_float(left->type) && (alpha != std::trunc(alpha) || beta != std::trunc(beta));
  const Element type = fractional ? Element::kFloat64 : left->type;
  Term result = matrix_product(s.b, left, right).to(type) * alpha;
  if (s.optional(2) != nullptr && beta != 0) result = result + term(s, 2).to(type) * beta;
  s.set(result.to(left->type));
}

}  // namespace

Importers matrix_importers() {
  return {{"Gemm", gemm}, {"MatMul", [](Source& s) { s.set(matrix_product(s.b, s.input(0), s.input(1))); }}};
}

}  // namespace pith::converter
