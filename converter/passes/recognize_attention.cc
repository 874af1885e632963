// Walks back from the second product of attention, through what exporters put around the softmax:
//
//     product -> scale -> soft cap -> Where(mask) -> Add(mask)... -> Softmax -> Where(IsNaN) -> product
#include "converter/passes/passes.h"
#include "converter/passes/scales.h"

namespace pith::converter {
namespace {

Value* before_casts(Value* value) {
  while (made_by(value, format::Op::Cast) != nullptr && value->producer->inputs[0]->type != Element::kFloat32)
    value = value->producer->inputs[0];
  return value;
}

std::optional<float> single_number(const Value* value) {
  if (!value->constant || value->type != Element::kFloat32 || value->constant->count() != 1) return {};
  return value->constant->as<float>()[0];
}

// The x of Where(IsNaN(x), 0, x), if nothing else reads it. IsNaN is imported as (x == x) xor 1.
Value* before_nan_guard(const Value* value) {
  const Node* choice = made_by(value, format::Op::Select);
  if (choice == nullptr || single_number(choice->inputs[1]) != 0.0F || !is_single(choice->inputs[1])) return nullptr;
  const Node* negation = made_by(before_casts(choice->inputs[0]), BinaryKind::Xor);
  if (negation == nullptr || !is_private(choice->inputs[0]) || !is_private(negation->output())) return nullptr;
  const Value* one = negation->inputs[1];
  if (!one->constant || one->type != Element::kInt32 || one->rank() != 0 || one->constant->as<int32_t>()[0] != 1)
    return nullptr;
  const Node* test = made_by(before_casts(negation->inputs[0]), BinaryKind::Equal);
  Value* x = choice->inputs[2];
  const bool matches = test != nullptr && test->inputs[0] == x && test->inputs[1] == x && is_private(test->output());
  return matches && x->readers == 3 ? x : nullptr;
}

// What lies between the first product and the softmax.
struct Scores {
  format::AttentionT op;
  const Node* product = nullptr;
  const Node* scaling = nullptr;
  std::vector<Value*> masks;
  Value* window_mask = nullptr;  // [1, windows, ...]: the batch has those windows of each picture in turn.
  Value* condition = nullptr;
  bool condition_blocks = false;
};

bool match_product(Value* value, Scores& scores) {
  value = unscaled(value, scores.op.scale);
  if (Value* argument = is_private(value) && scores.op.scale > 0 ? input_of(value, UnaryKind::Tanh) : nullptr) {
    scores.op.cap = scores.op.scale;
    value = unscaled(argument, scores.op.scale);
  }
  scores.scaling = scaling_at_run_time(value);
  if (scores.scaling != nullptr) value = scores.scaling->inputs[0];
  scores.product = made_by(value, format::Op::MatMul);
  if (scores.product == nullptr || !is_private(value)) return false;
  const Value* queries = scores.product->inputs[0];
  return queries->rank() >= 2 && queries->shape->back() != 0;
}

// Swin adds a mask for each window through a view [pictures, windows, heads, queries, keys]. Gives what it is added to.
Value* before_window_mask(const Value* value, Value*& mask) {
  const Node* sum =
      made_by(value, format::Op::Reshape) != nullptr ? made_by(value->producer->inputs[0], BinaryKind::Add) : nullptr;
  const Node* view = sum != nullptr ? made_by(sum->inputs[0], format::Op::Reshape) : nullptr;
  if (view == nullptr || !is_private(sum->output()) || !is_private(view->output())) return nullptr;
  Value* scores = view->inputs[0];
  mask = sum->inputs[1];
  if (value->rank() != 4 || scores->rank() != 4 || view->output()->rank() != 5 || mask->rank() != 5 ||
      !mask->has_static_shape())
    return nullptr;
  const Shape window = scores->shape->slice(1, 4);
  const Shape& viewed = *view->output()->shape;
  const bool fits = window.is_static() && window.count() > 0 && value->shape->slice(1, 4) == window &&
                    viewed.slice(2, 5) == window && sum->output()->shape == viewed && (*mask->shape)[0] == 1 &&
                    viewed[1] > 0 && (*mask->shape)[1] == viewed[1];
  return fits ? scores : nullptr;
}

std::optional<Scores> match_scores(Value* value, Scores scores) {
  constexpr size_t kMostMasks = 2;  // A bias for the positions, and one for the padding.
  if (!is_private(value)) return {};
  if (scores.window_mask == nullptr && scores.masks.empty()) {
    Scores further = scores;
    Value* inner = before_window_mask(value, further.window_mask);
    auto found = inner != nullptr ? match_scores(inner, further) : std::nullopt;
    const Value* queries = found ? found->product->inputs[0] : nullptr;
    if (queries != nullptr && queries->rank() == 4 && (*queries->shape)[0] == (*inner->shape)[0]) return found;
  }
  if (const Node* sum = made_by(value, BinaryKind::Add); sum != nullptr && scores.masks.size() < kMostMasks) {
    for (size_t side = 0; side < 2; ++side) {
      Scores further = scores;
      further.masks.push_back(sum->inputs[1 - side]);
      if (auto found = match_scores(sum->inputs[side], further)) return found;
    }
    return {};
  }
  if (const Node* choice = made_by(value, format::Op::Select)) {
    scores.condition = choice->inputs[0];
    scores.condition_blocks = single_number(choice->inputs[1]).has_value();
    const Value* filler = choice->inputs[scores.condition_blocks ? 1 : 2];
    value = choice->inputs[scores.condition_blocks ? 2 : 1];
    if (!single_number(filler) || filler->rank() > std::max(value->rank(), 2)) return {};
    scores.op.filler = *single_number(filler);
  }
  return match_product(value, scores) ? std::optional(scores) : std::nullopt;
}

void match_attention(Builder& b, Node& node) {
  if (node.op.type != format::Op::MatMul || node.op.AsMatMul()->transpose_b || node.output()->type != Element::kFloat32)
    return;
  Value* guarded = before_nan_guard(node.inputs[0]);
  const Node* softmax = made_by(guarded != nullptr ? guarded : node.inputs[0], format::Op::Softmax);
  if (softmax == nullptr || softmax->op.AsSoftmax()->logarithm || !is_private(node.inputs[0])) return;
  const int axis = softmax->op.AsSoftmax()->axis;
  if (axis != -1 && (axis < 0 || axis != softmax->inputs[0]->rank() - 1)) return;
  std::optional<Scores> scores = match_scores(softmax->inputs[0], {});
  if (!scores) return;

  scores->op.transpose_keys = scores->product->op.AsMatMul()->transpose_b;
  if (guarded != nullptr) scores->op.nan_rows = format::NanRows::Zero;
  Value* queries = unscaled(scores->product->inputs[0], scores->op.scale);
  Value* keys = unscaled(scores->product->inputs[1], scores->op.scale);
  if (scores->scaling != nullptr) queries = b.add(scores->scaling->op, {queries, scores->scaling->inputs[1]}, 1)[0];
  Value* mask = scores->window_mask;
  if (mask != nullptr) {
    Value* pictures = b.binary(BinaryKind::Div, b.size_of(queries, 0), b.integers({(*mask->shape)[1]}));
    mask = b.add(format::TileT{}, {b.squeeze(mask, {0}), b.concat({pictures, b.integers({1, 1, 1})})});
  }
  for (Value* term : scores->masks) mask = mask != nullptr ? b.binary(BinaryKind::Add, term, mask) : term;
  Value* admitted = scores->condition;
  if (scores->condition_blocks)
    admitted = b.binary(BinaryKind::Equal, b.cast(admitted, Element::kInt32), b.scalar(0, Element::kInt32));
  b.replace(node.output(), b.add(scores->op, {queries, keys, node.inputs[1], mask, admitted}));
}

}  // namespace

void recognize_attention(Graph& graph) { rewrite(graph, match_attention); }

}  // namespace pith::converter
