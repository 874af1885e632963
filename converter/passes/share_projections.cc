// Queries, keys and values as one product, which Attention reads where it lies: each operand is then a run of the heads
// of one tensor [batch, rows, heads, size]. Models spell the three as three products, as stretches of one product's
// channels, or as places along an axis of three.
#include "converter/passes/parts.h"
#include "converter/passes/passes.h"
#include "converter/passes/scales.h"

namespace pith::converter {
namespace {

constexpr size_t kOperands = 3;

struct HeadRun {
  Value* source;  // Its axes from the third on hold heads of that size.
  Dim size;
  int64_t first;
  int64_t count;
};

// The x [batch, rows, channels] of which a value is the same with its channels cut into heads.
Value* before_heads(const Value* value) {
  const Node* view = made_by(value, format::Op::Reshape);
  if (view == nullptr || value->rank() != 4 || view->inputs[0]->rank() != 3) return nullptr;
  const Shape& flat = *view->inputs[0]->shape;
  const Shape& heads = *value->shape;
  const bool is_cut = heads[2] > 0 && heads[3] > 0 && runtime::capped_product(heads[2], heads[3]) == flat[2];
  return is_cut && are_alike(heads, {flat[0], flat[1], heads[2], heads[3]}) ? view->inputs[0] : nullptr;
}

std::optional<HeadRun> run_of_channels(const Value* operand) {
  const std::optional<Part> part = part_of(before_heads(operand));
  if (!is_of_channels(part)) return {};
  const Dim size = operand->shape->back();
  if (part->begin % size != 0 || part->whole->shape->back() % size != 0) return {};
  return HeadRun{part->whole, size, part->begin / size, part->size / size};
}

// Of a place along the third axis of [batch, rows, places, heads, size]. A transpose may lie before or after the
// taking.
std::optional<HeadRun> run_at_place(Value* operand, bool has_heads_inside) {
  Permutation axes = {0, 1, 2, 3, 4};
  const auto before_transpose = [&](Value* value) {
    const Node* transpose = made_by(value, format::Op::Transpose);
    if (transpose == nullptr || transpose->op.AsTranspose()->permutation.size() != axes.size()) return value;
    axes = transpose->op.AsTranspose()->permutation;
    return transpose->inputs[0];
  };
  const Node* squeeze = is_view(operand->producer) ? operand->producer : nullptr;
  const std::optional<Part> part = part_of(squeeze != nullptr ? before_transpose(squeeze->inputs[0]) : operand);
  if (!part || part->size != 1 || part->drops_axis == (squeeze != nullptr) || operand->rank() != 4) return {};
  Value* source = squeeze != nullptr ? part->whole : before_transpose(part->whole);
  const auto dropped = static_cast<int>(std::ranges::find(axes, 2) - axes.begin());
  if (source->rank() != 5 || part->axis != (squeeze != nullptr ? 2 : dropped)) return {};
  if (squeeze != nullptr) {
    Shape kept;
    for (int axis = 0; axis < 5; ++axis) {
      if (axis != dropped) kept.push_back((*squeeze->inputs[0]->shape)[axis]);
    }
    if (operand->shape != kept) return {};
  }
  axes.erase(axes.begin() + dropped);
  const Shape& shape = *source->shape;
  if (axes != (has_heads_inside ? Permutation{0, 1, 3, 4} : Permutation{0, 3, 1, 4}) || shape[3] < 1 || shape[4] < 1)
    return {};
  return HeadRun{source, shape[4], part->begin * shape[3], shape[3]};
}

// Of its bytes, which also tells floats that would fit in 16 bits from those that would not.
double share_of_zeros(const Array& weights) {
  const Array& values = weights.is_narrow() ? weights.narrow()->values : weights;
  const auto bytes = values.bytes();
  return static_cast<double>(std::ranges::count(bytes, std::byte{})) / static_cast<double>(bytes.size());
}

// The layer behind an operand, if it is a plain one that serves nothing else.
const Node* projection_of(const Value* operand) {
  const Node* layer = is_private(operand) ? open_layer(before_heads(operand)) : nullptr;
  if (layer == nullptr || layer->op.type != format::Op::Linear || layer->input(3) != nullptr) return nullptr;
  const Value* weights = layer->inputs[1];
  const bool is_constant = weights->constant && (layer->input(2) == nullptr || layer->inputs[2]->constant);
  return is_constant && weights->constant->count() > 0 && is_private(weights) ? layer : nullptr;
}

// Fills in the runs of the operands whose layers it joins. In cross-attention those are the keys and values.
void join_projections(Builder& b, const Node& attention, std::array<std::optional<HeadRun>, kOperands>& runs) {
  constexpr double kMostUnlikeZeros = 0.1;  // Pruned weights stay apart from dense ones.
  const Node* last = projection_of(attention.inputs[2]);
  if (last == nullptr) return;
  const Dim size = attention.inputs[2]->shape->back();
  const Array& like = *last->inputs[1]->constant;
  const double like_zeros = share_of_zeros(like);
  std::vector<size_t> operands;
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  for (size_t i = 0; i < kOperands; ++i) {
    const Node* layer = projection_of(attention.inputs[i]);
    if (layer == nullptr || layer->inputs[0] != last->inputs[0] || attention.inputs[i]->shape->back() != size ||
        (attention.op.AsAttention()->heads_inside >> i & 1) == 0 ||
        layer->op.AsLinear()->rounds_input != last->op.AsLinear()->rounds_input ||
        layer->inputs[1]->constant->is_narrow() != like.is_narrow() ||
        std::abs(share_of_zeros(*layer->inputs[1]->constant) - like_zeros) > kMostUnlikeZeros)
      continue;
    operands.push_back(i);
    const Dim outputs = (*weights.emplace_back(layer->inputs[1])->shape)[0];
    biases.push_back(layer->input(2) != nullptr ? layer->inputs[2] : float_vector(b, std::vector<float>(outputs)));
  }
  if (operands.size() < 2) return;
  Value* all_weights = b.concat(weights);
  if (!all_weights->constant || all_weights->constant->is_narrow() != like.is_narrow()) return;
  Value* all = add_in_place_of(b, *last, last->op, {last->inputs[0], all_weights, b.concat(biases)});
  int64_t first = 0;
  for (const size_t i : operands) {
    runs[i] = {all, size, first, (*attention.inputs[i]->shape)[2]};
    first += runs[i]->count;
  }
}

void read_runs(Builder& b, Node& node) {
  if (node.op.type != format::Op::Attention || !node.op.AsAttention()->head_runs.empty()) return;
  format::AttentionT op = *node.op.AsAttention();
  std::array<std::optional<HeadRun>, kOperands> runs;
  for (size_t i = 0; i < kOperands; ++i) {
    const bool has_heads_inside = (op.heads_inside >> i & 1) != 0;
    runs[i] = run_at_place(node.inputs[i], has_heads_inside);
    if (!runs[i] && has_heads_inside) runs[i] = run_of_channels(node.inputs[i]);
  }
  if (!b.graph().is_quantized) join_projections(b, node, runs);
  if (!runs[0] && !runs[1] && !runs[2]) return;

  std::vector<Value*> inputs = node.inputs;
  op.head_runs.resize(2 * kOperands);
  for (size_t i = 0; i < kOperands; ++i) {
    if (!runs[i]) continue;
    const auto [source, size, first, count] = *runs[i];
    const int64_t heads = source->shape->count(2, source->rank()) / size;
    if (heads > INT32_MAX) return;
    const bool is_shared = i > 0 && runs[i - 1] && runs[i - 1]->source == source && runs[i - 1]->size == size;
    inputs[i] = is_shared ? inputs[i - 1] : b.add(format::ReshapeT{}, {source, b.integers({0, 0, heads, size})});
    op.heads_inside |= 1U << i;
    op.head_runs[2 * i] = static_cast<int32_t>(first);
    op.head_runs[2 * i + 1] = static_cast<int32_t>(count);
  }
  b.set_origin(node);
  b.replace(node.output(), b.add(std::move(op), inputs));
}

}  // namespace

void share_projections(Graph& graph) { rewrite(graph, read_runs); }

}  // namespace pith::converter
