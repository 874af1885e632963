#include "converter/ir/cost.h"

namespace pith::converter {
namespace {

// NaN stands for unknown.
double product(const Value* value, int from, int to) {
  if (!value->shape) return NAN;
  double result = 1;
  const auto place = [&](int axis) { return std::clamp(axis < 0 ? axis + value->rank() : axis, 0, value->rank()); };
  for (int axis = place(from); axis < place(to); ++axis) {
    const Dim size = (*value->shape)[axis];
    result *= runtime::is_known(size) ? static_cast<double>(size) : axis == 0 ? 1 : NAN;
  }
  return result;
}

double flops(const Node& node) {
  constexpr int kEnd = runtime::kMaxRank;
  using enum format::Op;
  const auto outputs = [&] { return product(node.output(), 0, kEnd); };
  const auto* integer = node.op.AsIntegerLayer();
  if (integer != nullptr && integer->sparse_conv) return NAN;
  switch (integer != nullptr && integer->conv_transpose ? ConvTranspose : node.op.type) {
    case Conv:
    case DeformConv:
    case IntegerLayer:
    case Linear: return 2 * outputs() * product(node.inputs[1], 1, kEnd);
    case ConvTranspose: return 2 * product(node.inputs[0], 0, -1) * product(node.inputs[1], 0, kEnd);
    case IntegerMatMul:
    case MatMul: return 2 * outputs() * product(node.inputs[0], -1, kEnd);
    case Attention: {
      const int keys = (node.op.AsAttention()->heads_inside & 4) != 0 ? -3 : -2;
      return 2 * product(node.output(), 0, -1) * product(node.inputs[2], keys, keys + 1) *
             (product(node.inputs[0], -1, kEnd) + product(node.inputs[2], -1, kEnd));
    }
    case Recurrent: return 2 * product(node.inputs[0], 0, -1) * product(node.inputs[1], 0, kEnd);
    case Determinant: return 2 * product(node.inputs[0], 0, kEnd) * product(node.inputs[0], -1, kEnd) / 3;
    case Invert: return 8 * product(node.inputs[0], 0, kEnd) * product(node.inputs[0], -1, kEnd) / 3;
    case IntegerPool:
    case Pool: {
      double total = outputs();
      for (const int32_t size : (node.op.type == Pool ? *node.op.AsPool() : *node.op.AsIntegerPool()->pool).kernel)
        total *= size;
      return total;
    }
    case SparseConv:
    case If:
    case Loop: return NAN;
    default: return 0;
  }
}

}  // namespace

std::optional<double> flops_of(const Node& node) {
  const double count = flops(node);
  return std::isnan(count) ? std::nullopt : std::optional(count);
}

}  // namespace pith::converter
