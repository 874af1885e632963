// Two passes. The first walks back from the second product of attention, through what exporters put around the softmax:
//
//     product -> scale -> soft cap -> Where(mask) -> Add(mask)... -> Softmax -> Where(IsNaN) -> product
//
// The second walks back from each operand of an Attention, whoever made it, through scales, transposes and the
// repetition of grouped heads. A cache is then read by nothing else, so the runtime can let it grow in place.
#include "converter/passes/match.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

bool is_private(const Value* value) { return value->readers == 1; }

// Steps back over products with a number, which it gathers into `scale`.
Value* unscaled(Value* value, float& scale) {
  while (is_private(value)) {
    const WithNumber product = with_number(value, BinaryKind::Mul);
    const WithNumber quotient = with_number(value, BinaryKind::Div);
    const float factor = product.value != nullptr ? product.number : 1 / quotient.number;
    if (!(std::abs(scale * factor) > 1e-4F && std::abs(scale * factor) < 1e4F)) break;
    scale *= factor;
    value = product.value != nullptr ? product.value : quotient.value;
  }
  return value;
}

// Whether it is one number that adds no axes to a matrix.
bool is_single(const Value* value) {
  return value->has_static_shape() && value->shape->count() == 1 && value->rank() <= 2;
}

// A private product or quotient with one number that is known only at run time, as when it follows from a shape.
const Node* scaling_at_run_time(const Value* value) {
  const Node* node = made_by(value, BinaryKind::Mul);
  if (node == nullptr) node = made_by(value, BinaryKind::Div);
  return node != nullptr && is_private(value) && is_single(node->inputs[1]) && !node->inputs[1]->constant ? node
                                                                                                          : nullptr;
}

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

std::optional<Scores> match_scores(Value* value, Scores scores) {
  constexpr size_t kMostMasks = 2;  // A bias for the positions, and one for the padding.
  if (!is_private(value)) return {};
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
  Value* mask = nullptr;
  for (Value* term : scores->masks) mask = mask != nullptr ? b.binary(BinaryKind::Add, term, mask) : term;
  Value* admitted = scores->condition;
  if (scores->condition_blocks)
    admitted = b.binary(BinaryKind::Equal, b.cast(admitted, Element::kInt32), b.scalar(0, Element::kInt32));
  b.replace(node.output(), b.add(scores->op, {queries, keys, node.inputs[1], mask, admitted}));
}

// Whether two shapes of equally many elements are sure to be the same: one unknown size follows from the others.
bool are_alike(const Shape& shape, const Shape& expected) {
  if (runtime::conflict(shape, expected)) return false;
  int doubts = 0;
  for (int axis = 0; axis < shape.rank; ++axis) doubts += shape[axis] != expected[axis] ? 1 : 0;
  return doubts <= 1;
}

// The input of a Reshape or the like, if both ranks are known.
Value* viewed_by(const Value* value) {
  const Node* node = value->producer;
  const bool is_view = node != nullptr && (node->op.type == format::Op::Reshape || node->op.type == format::Op::Unsqueeze);
  return is_view && value->shape && node->inputs[0]->shape ? node->inputs[0] : nullptr;
}

// The x [batch, heads, rows, columns] of which the value has each head several times in a row.
Value* before_repetition(const Value* value) {
  const Value* repeated = viewed_by(value);
  const bool is_tile = made_by(repeated, format::Op::Tile) != nullptr;
  if ((!is_tile && made_by(repeated, format::Op::Expand) == nullptr) || value->rank() != 4) return nullptr;
  const Value* spread = repeated->producer->inputs[0];
  const Value* sizes = repeated->producer->inputs[1];
  const std::optional<Array>& list = sizes->constant ? sizes->constant : sizes->elements;
  Value* x = viewed_by(spread);
  if (x == nullptr || x->rank() != 4 || !list || list->count() != 5) return nullptr;
  Shape shape = *x->shape;
  const Shape expected = {shape[0], shape[1], 1, shape[2], shape[3]};
  const auto wanted = list->as<int64_t>();
  if (*spread->shape != expected || !runtime::is_known(shape[1]) || wanted[2] < 1) return nullptr;
  for (const int axis : {0, 1, 3, 4}) {
    if (wanted[axis] != 1 && (is_tile || wanted[axis] != expected[axis])) return nullptr;
  }
  shape[1] = runtime::capped_product(shape[1], wanted[2]);
  return are_alike(*value->shape, shape) ? x : nullptr;
}

// The x of which the value is the last two axes exchanged, by way of a single batch axis.
Value* before_flat_transpose(const Value* value) {
  const Node* transpose = made_by(viewed_by(value), format::Op::Transpose);
  if (transpose == nullptr || transpose->op.AsTranspose()->permutation != Permutation{0, 2, 1}) return nullptr;
  const Value* flat = transpose->inputs[0];
  Value* x = viewed_by(flat);
  if (x == nullptr || x->rank() != 4 || flat->shape->slice(1, 3) != x->shape->slice(2, 4)) return nullptr;
  const Shape& shape = *x->shape;
  return are_alike(*value->shape, {shape[0], shape[1], shape[3], shape[2]}) ? x : nullptr;
}

class AttentionFolder {
 public:
  AttentionFolder(Builder& b, const Node& node) : b_(b), op_(*node.op.AsAttention()), inputs_(node.inputs) {}

  // Null if nothing changed.
  Value* fold() {
    const std::vector<Value*> given = inputs_;
    while (take_scale(kQueries) || take_scale(kKeys) || take_transpose(kQueries) || take_transpose(kKeys) ||
           take_transpose(kValues) || take_flat_transpose() || take_repetition()) {
    }
    return inputs_ != given ? b_.add(op_, inputs_) : nullptr;
  }

 private:
  enum Operand : uint8_t { kQueries, kKeys, kValues };

  [[nodiscard]] bool has_heads_inside(Operand operand) const { return (op_.heads_inside >> operand & 1) != 0; }

  bool take_scale(Operand operand) {
    Value* given = inputs_[operand];
    inputs_[operand] = unscaled(given, op_.scale);
    const Node* scaling = operand == kKeys ? scaling_at_run_time(inputs_[kKeys]) : nullptr;
    if (scaling != nullptr && scaling->inputs[0]->rank() >= 2) {
      inputs_[kKeys] = scaling->inputs[0];
      inputs_[kQueries] = b_.add(scaling->op, {inputs_[kQueries], scaling->inputs[1]}, 1)[0];
    }
    return inputs_[operand] != given;
  }

  bool take_transpose(Operand operand) {
    const Node* transpose = made_by(inputs_[operand], format::Op::Transpose);
    Permutation axes = transpose != nullptr ? transpose->op.AsTranspose()->permutation : Permutation();
    const auto rank = static_cast<int>(axes.size());
    if (rank < 3) return false;
    if (has_heads_inside(operand)) std::swap(axes[rank - 3], axes[rank - 2]);
    const bool flips = operand == kKeys && axes[rank - 2] == rank - 1;
    if (flips) std::swap(axes[rank - 2], axes[rank - 1]);
    const bool is_inside = axes == moving(rank, rank - 3, rank - 2);
    if (!is_inside && !std::ranges::is_sorted(axes)) return false;
    op_.transpose_keys = op_.transpose_keys != flips;
    if (is_inside != has_heads_inside(operand)) op_.heads_inside ^= 1U << operand;
    inputs_[operand] = transpose->inputs[0];
    return true;
  }

  bool take_flat_transpose() {
    Value* keys = has_heads_inside(kKeys) ? nullptr : before_flat_transpose(inputs_[kKeys]);
    if (keys == nullptr) return false;
    inputs_[kKeys] = keys;
    op_.transpose_keys = !op_.transpose_keys;
    return true;
  }

  bool take_repetition() {
    if (op_.grouped || has_heads_inside(kKeys) || has_heads_inside(kValues) || inputs_[kQueries]->rank() != 4)
      return false;
    Value* keys = before_repetition(inputs_[kKeys]);
    Value* values = before_repetition(inputs_[kValues]);
    if (keys == nullptr || values == nullptr || (*keys->shape)[1] != (*values->shape)[1]) return false;
    // A single head of queries would broadcast against the repeated ones.
    const Dim heads = (*inputs_[kQueries]->shape)[has_heads_inside(kQueries) ? 2 : 1];
    if (heads != (*inputs_[kKeys]->shape)[1] || heads != (*inputs_[kValues]->shape)[1]) return false;
    inputs_[kKeys] = keys;
    inputs_[kValues] = values;
    op_.grouped = true;
    return true;
  }

  Builder& b_;
  format::AttentionT op_;
  std::vector<Value*> inputs_;
};

void fold_around_attention(Builder& b, Node& node) {
  constexpr uint8_t kOfOutput = 8;
  if (node.op.type == format::Op::Attention) {
    if (Value* folded = AttentionFolder(b, node).fold()) b.replace(node.output(), folded);
    return;
  }
  const Node* attention = node.op.type == format::Op::Transpose ? made_by(node.inputs[0], format::Op::Attention) : nullptr;
  if (attention == nullptr || !is_private(node.inputs[0]) || attention->inputs[0]->rank() < 3) return;
  const int rank = node.inputs[0]->rank();
  if (rank < 3 || node.op.AsTranspose()->permutation != moving(rank, rank - 3, rank - 2)) return;
  format::OpUnion op = attention->op;
  op.AsAttention()->heads_inside ^= kOfOutput;
  b.replace(node.output(), add_in_place_of(b, *attention, std::move(op), attention->inputs));
}

}  // namespace

void recognize_attention(Graph& graph) { rewrite(graph, match_attention); }

void fold_into_attention(Graph& graph) { rewrite(graph, fold_around_attention); }

}  // namespace pith::converter
