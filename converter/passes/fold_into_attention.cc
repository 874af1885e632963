// Walks back from each operand of an Attention, whoever made it, through scales, transposes and the repetition of
// grouped heads. A cache is then read by nothing else, so the runtime can let it grow in place.
#include "converter/ir/control.h"
#include "converter/passes/passes.h"
#include "converter/passes/scales.h"

namespace pith::converter {
namespace {

// The input of a Reshape or the like, if both ranks are known.
Value* viewed_by(const Value* value) {
  const Node* node = value->producer;
  const bool is_view =
      node != nullptr && (node->op.type == format::Op::Reshape || node->op.type == format::Op::Unsqueeze);
  return is_view && value->shape && node->inputs[0]->shape ? node->inputs[0] : nullptr;
}

// What the converter knows of an element of a list of sizes.
int64_t element_of(const Value* list, int index) {
  const std::optional<Array>& known = list->constant ? list->constant : list->elements;
  return known ? known->as<int64_t>()[index] : runtime::kAnyInteger;
}

// A value that has each head of x [batch, heads, rows, columns] several times in a row.
struct Repetition {
  Value* x = nullptr;
  Value* counts = nullptr;  // The five sizes that Expand or Tile takes.
  Value* sizes = nullptr;   // The four that Reshape takes.
  Dim heads = 0;            // Of the value.
  // It is a repetition only if these elements of the two lists together are x's sizes along these axes.
  Integers doubted;
  Integers axes;

  // Whether that element can be x's size. torch.export takes such sizes from the model's inputs, by algebra of its own,
  // so for a cache they are left to be checked at run time.
  bool admits(int index, int axis) {
    const int64_t size = index < 5 ? element_of(counts, index) : element_of(sizes, index - 5);
    if (size == (*x->shape)[axis]) return true;
    doubted.push_back(index);
    axes.push_back(axis);
    return runtime::is_unknown_code(size) && made_by(x, format::Op::Concat) != nullptr;
  }
};

std::optional<Repetition> match_repetition(const Value* value) {
  const Node* join = made_by(value, format::Op::Reshape);
  const Node* repeat = join != nullptr ? join->inputs[0]->producer : nullptr;
  if (repeat == nullptr || (repeat->op.type != format::Op::Tile && repeat->op.type != format::Op::Expand)) return {};
  Value* counts = repeat->inputs[1];
  Value* sizes = join->inputs[1];
  Repetition found = {viewed_by(repeat->inputs[0]), counts, sizes};
  if (found.x == nullptr || found.x->rank() != 4 || counts->shape != Shape{5} || sizes->shape != Shape{4}) return {};
  const Shape& shape = *found.x->shape;
  if (repeat->inputs[0]->shape != Shape{shape[0], shape[1], 1, shape[2], shape[3]} || !runtime::is_known(shape[1]) ||
      element_of(counts, 2) < 1)
    return {};
  found.heads = runtime::capped_product(shape[1], element_of(counts, 2));
  for (int axis = 0; axis < 4; ++axis) {
    const int index = axis < 2 ? axis : axis + 1;
    const bool stays =
        element_of(counts, index) == 1 || (repeat->op.type == format::Op::Expand && found.admits(index, axis));
    const bool is_joined = element_of(sizes, axis) == -1 ||
                           (axis == 1 ? element_of(sizes, 1) == found.heads : found.admits(5 + axis, axis));
    if (!stays || !is_joined) return {};
  }
  return found;
}

// The x of which the value is the last two axes exchanged, by way of a single batch axis.
Value* before_flat_transpose(Builder& b, const Value* value) {
  const Node* transpose = made_by(viewed_by(value), format::Op::Transpose);
  if (transpose == nullptr || transpose->op.AsTranspose()->permutation != Permutation{0, 2, 1}) return nullptr;
  const Value* flat = transpose->inputs[0];
  Value* x = viewed_by(flat);
  if (x == nullptr || value->rank() != 4) return nullptr;
  // Where all sizes are known, the view that gave x its four axes has been joined with the next.
  const Shape& keys = *value->shape;
  if (x->rank() != 4 && keys.is_static() && flat->shape->slice(1, 3) == Shape{keys[3], keys[2]})
    return b.reshape(x, b.integers({keys[0], keys[1], keys[3], keys[2]}));
  if (x->rank() != 4 || flat->shape->slice(1, 3) != x->shape->slice(2, 4)) return nullptr;
  const Shape& shape = *x->shape;
  return are_alike(keys, {shape[0], shape[1], shape[3], shape[2]}) ? x : nullptr;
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
    for (const Node* scaling : scalings_)
      inputs_[kQueries] = b_.add(scaling->op, {inputs_[kQueries], scaling->inputs[1]}, 1)[0];
    if (!wanted_.empty()) {
      Value* same = b_.cast(b_.binary(BinaryKind::Equal, b_.concat(wanted_), b_.concat(actual_)), Element::kInt32);
      inputs_[kQueries] =
          require(b_, inputs_[kQueries], b_.cast(b_.reduce(format::ReduceKind::Min, same, nullptr), Element::kBool),
                  "its cache does not have the sizes that the model's other inputs give it");
    }
    return inputs_ != given ? b_.add(op_, inputs_) : nullptr;
  }

 private:
  enum Operand : uint8_t { kQueries, kKeys, kValues };

  [[nodiscard]] bool has_heads_inside(Operand operand) const { return (op_.heads_inside >> operand & 1) != 0; }

  bool take_scale(Operand operand) {
    Value* given = inputs_[operand];
    inputs_[operand] = unscaled(given, op_.scale);
    if (const Node* view = is_private(inputs_[operand]) ? made_by(inputs_[operand], format::Op::Reshape) : nullptr) {
      Value* flat = unscaled(view->inputs[0], op_.scale);
      if (flat != view->inputs[0]) inputs_[operand] = b_.add(view->op, {flat, view->inputs[1]}, 1)[0];
    }
    const Node* scaling = scaling_at_run_time(inputs_[operand]);
    if (scaling != nullptr && scaling->inputs[0]->rank() >= 2) {
      inputs_[operand] = scaling->inputs[0];
      scalings_.push_back(scaling);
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
    Value* keys = has_heads_inside(kKeys) ? nullptr : before_flat_transpose(b_, inputs_[kKeys]);
    if (keys == nullptr) return false;
    inputs_[kKeys] = keys;
    op_.transpose_keys = !op_.transpose_keys;
    return true;
  }

  bool take_repetition() {
    if (op_.grouped || has_heads_inside(kKeys) || has_heads_inside(kValues) || inputs_[kQueries]->rank() != 4)
      return false;
    const std::optional<Repetition> keys = match_repetition(inputs_[kKeys]);
    const std::optional<Repetition> values = match_repetition(inputs_[kValues]);
    if (!keys || !values || keys->heads != values->heads || (*keys->x->shape)[1] != (*values->x->shape)[1])
      return false;
    // A single head of queries would broadcast against the repeated ones.
    const int axis = has_heads_inside(kQueries) ? 2 : 1;
    const Dim heads = (*inputs_[kQueries]->shape)[axis];
    if (heads != keys->heads && (runtime::is_known(heads) || made_by(keys->x, format::Op::Concat) == nullptr))
      return false;
    if (heads != keys->heads) {
      wanted_.push_back(b_.integers({keys->heads}));
      actual_.push_back(b_.size_of(inputs_[kQueries], axis));
    }
    for (const Repetition* repetition : {&*keys, &*values}) {
      if (repetition->doubted.empty()) continue;
      wanted_.push_back(
          b_.gather(b_.concat({repetition->counts, repetition->sizes}), b_.integers(repetition->doubted)));
      actual_.push_back(b_.gather(b_.shape_of(repetition->x), b_.integers(repetition->axes)));
    }
    inputs_[kKeys] = keys->x;
    inputs_[kValues] = values->x;
    op_.grouped = true;
    return true;
  }

  Builder& b_;
  format::AttentionT op_;
  std::vector<Value*> inputs_;
  std::vector<Value*> wanted_;  // Sizes that have to equal the actual ones at run time.
  std::vector<Value*> actual_;
  std::vector<const Node*> scalings_;  // They go onto the queries, which are never a cache.
};

void fold_around_attention(Builder& b, Node& node) {
  constexpr uint8_t kOfOutput = 8;
  if (node.op.type == format::Op::Attention) {
    if (Value* folded = AttentionFolder(b, node).fold()) b.replace(node.output(), folded);
    return;
  }
  const Node* attention =
      node.op.type == format::Op::Transpose ? made_by(node.inputs[0], format::Op::Attention) : nullptr;
  if (attention == nullptr || !is_private(node.inputs[0]) || attention->inputs[0]->rank() < 3) return;
  const int rank = node.inputs[0]->rank();
  if (rank < 3 || node.op.AsTranspose()->permutation != moving(rank, rank - 3, rank - 2)) return;
  format::OpUnion op = attention->op;
  op.AsAttention()->heads_inside ^= kOfOutput;
  b.replace(node.output(), add_in_place_of(b, *attention, std::move(op), attention->inputs));
}

}  // namespace

void fold_into_attention(Graph& graph) { rewrite(graph, fold_around_attention); }

}  // namespace pith::converter
