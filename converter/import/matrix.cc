// Matrix products, determinants and inverses.
#include <cmath>

#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

Value* gemm_operand(Source& s, size_t input, std::string_view transposes) {
  const bool is_transposed = s.flag(transposes);
  // From opset 29, the first may have any rank.
  Value* x = input == 0 && s.opset >= 29 && !is_transposed ? s.input(0) : s.b.with_rank(s.input(input), 2);
  if (!is_transposed || x->rank() < 2) return x;
  return s.b.transpose(x, moving(x->rank(), x->rank() - 1, x->rank() - 2));
}

void gemm(Source& s) {
  if (s.opset < 7) s.ignore({"broadcast"});
  const double alpha = s.real("alpha", 1);
  const double beta = s.real("beta", 1);
  Value* left = gemm_operand(s, 0, "transA");
  Value* right = gemm_operand(s, 1, "transB");
  const bool fractional = !is_float(left->type) && (alpha != std::trunc(alpha) || beta != std::trunc(beta));
  const Element type = fractional ? Element::kFloat64 : left->type;
  Term result = matrix_product(s.b, left, right).to(type) * alpha;
  if (s.optional(2) != nullptr && beta != 0) result = result + term(s, 2).to(type) * beta;
  s.set(result.to(left->type));
}

template <typename Table>
void eliminate(Source& s) {
  const Term x = term(s, 0);
  if (!is_float(x->type)) invalid("its input cannot be ", x->type);
  s.set(s.b.cast(s.b.add(Table{}, {x.to(Element::kFloat64)}), x->type));
}

}  // namespace

Importers matrix_importers() {
  return {{"Det", eliminate<format::DeterminantT>},
          {"com.microsoft.Inverse", eliminate<format::InvertT>},
          {"Gemm", gemm},
          {"MatMul", [](Source& s) { s.set(matrix_product(s.b, s.input(0), s.input(1))); }}};
}

}  // namespace pith::converter
