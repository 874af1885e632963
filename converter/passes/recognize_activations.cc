#include <numbers>

#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

Value* as_clamp(Builder& b, const Value* result) {
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
  Value* x = nullptr;
  if (const WithNumber bound = with_number(result, BinaryKind::Max); !std::isnan(bound.number))
    std::tie(x, low) = std::pair(bound.value, bound.number);
  if (const WithNumber bound = with_number(result, BinaryKind::Min); !std::isnan(bound.number))
    std::tie(x, high) = std::pair(bound.value, bound.number);
  const Node* own = made_by(result, UnaryKind::Clamp);
  if (own != nullptr)
    std::tie(x, low, high) = std::tuple(own->inputs[0], own->op.AsUnary()->alpha, own->op.AsUnary()->beta);

  const Node* earlier = made_by(x, UnaryKind::Clamp);
  if (earlier == nullptr || x->readers != 1)
    return x != nullptr && own == nullptr ? b.unary(UnaryKind::Clamp, x, low, high) : nullptr;
  const auto through = [&](float bound) { return std::min(std::max(bound, low), high); };
  return b.unary(UnaryKind::Clamp, earlier->inputs[0], through(earlier->op.AsUnary()->alpha),
                 through(earlier->op.AsUnary()->beta));
}

// A product, taken apart into its constant numbers and the other factors.
struct Product {
  explicit Product(Value* result) { add(result, 0); }

  void add(Value* value, int depth) {
    constexpr int kDeepest = 3;
    const bool may_open = depth == 0 || (depth < kDeepest && value->readers == 1);
    const WithNumber times = with_number(value, BinaryKind::Mul);
    const WithNumber over = with_number(value, BinaryKind::Div);
    if (may_open && (times.value != nullptr || over.value != nullptr)) {
      number *= times.value != nullptr ? times.number : 1.0 / over.number;
      add(times.value != nullptr ? times.value : over.value, depth + 1);
    } else if (const Node* node = made_by(value, BinaryKind::Mul); node != nullptr && may_open) {
      for (Value* factor : node->inputs) add(factor, depth + 1);
    } else {
      factors.push_back(value);
    }
  }

  [[nodiscard]] bool has_number(double expected) const { return std::abs(number - expected) <= 2e-7 * expected; }

  double number = 1;
  std::vector<Value*> factors;
};

// Whether `value` is x + 0.044715 x^3.
bool is_gelu_cubic(const Value* value, const Value* x) {
  const Node* sum = made_by(value, BinaryKind::Add);
  if (sum == nullptr || std::ranges::count(sum->inputs, x) != 1) return false;
  const Product cube(sum->inputs[sum->inputs[0] == x ? 1 : 0]);
  return cube.has_number(0.044715) && cube.factors.size() == 3 && std::ranges::count(cube.factors, x) == 3;
}

// The function that `product`, which is x times gate times a number, spells.
std::optional<format::UnaryT> gated(const Product& product, const Value* x, const Value* gate) {
  const format::UnaryT* function = gate->producer != nullptr ? gate->producer->op.AsUnary() : nullptr;
  if (product.has_number(1) && function != nullptr) {
    const Value* argument = gate->producer->inputs[0];
    const WithNumber sharpened = with_number(argument, BinaryKind::Mul);
    if (function->kind == UnaryKind::Sigmoid && argument == x) return {{{}, UnaryKind::Silu, 1}};
    if (function->kind == UnaryKind::Sigmoid && sharpened.value == x) return {{{}, UnaryKind::Silu, sharpened.number}};
    if (function->kind == UnaryKind::HardSigmoid && argument == x)
      return {{{}, UnaryKind::HardSwish, function->alpha, function->beta}};
  }
  if (product.has_number(1.0 / 6) &&
      with_number(input_of(gate, UnaryKind::Clamp), BinaryKind::Add).if_number_is(3) == x && function->alpha == 0 &&
      function->beta == 6) {
    return {{{}, UnaryKind::HardSwish, 1.0F / 6, 0.5F}};
  }
  const Value* curve = product.has_number(0.5) ? with_number(gate, BinaryKind::Add).if_number_is(1) : nullptr;
  if (scaled_by(input_of(curve, UnaryKind::Erf), std::numbers::sqrt2 / 2) == x) return {{{}, UnaryKind::Gelu}};
  if (is_gelu_cubic(scaled_by(input_of(curve, UnaryKind::Tanh), std::sqrt(2 / std::numbers::pi)), x))
    return {{{}, UnaryKind::GeluTanh}};
  return {};
}

Value* as_gated(Builder& b, Value* result) {
  const Product product(result);
  for (size_t i = 0; product.factors.size() == 2 && i < 2; ++i) {
    if (const auto function = gated(product, product.factors[i], product.factors[1 - i]))
      return b.add(*function, {product.factors[i]});
  }
  return nullptr;
}

}  // namespace

void recognize_activations(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    if (node.output()->type != Element::kFloat32) return;
    Value* function = as_clamp(b, node.output());
    if (function == nullptr) function = as_gated(b, node.output());
    if (const WithNumber slope = with_number(node.output(), BinaryKind::PRelu); slope.value != nullptr)
      function = b.unary(UnaryKind::LeakyRelu, slope.value, slope.number);
    if (function != nullptr) b.replace(node.output(), function);
  });
}

}  // namespace pith::converter
