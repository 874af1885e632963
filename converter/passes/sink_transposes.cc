// Makes a network channels-last inside. The importer puts each convolution between two transposes, which is right but
// slow. Going through the nodes in order, this pass swaps each one with a transpose that feeds it:
//
//   op(Transpose(x, p))  becomes  Transpose(op'(x), p)
//
// where op' has its axes, pads and other operands renumbered. So a transpose sinks toward the outputs until it meets
// its inverse before the next convolution, where both vanish, or a node that cannot change its layout, where it stays.
#include <numeric>

#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::Op;

// Empty unless the value is a transpose with its axes listed.
Permutation permutation_of(const Value* value) {
  const Node* node = made_by(value, Op::Transpose);
  return node != nullptr ? node->op.AsTranspose()->permutation : Permutation();
}

// Transposes x, in one step if x is a transpose itself.
Value* transposed(Builder& b, Value* x, Permutation permutation) {
  const Permutation earlier = permutation_of(x);
  if (earlier.size() != permutation.size()) return b.transpose(x, permutation);
  for (int32_t& axis : permutation) axis = earlier[axis];
  return b.transpose(x->producer->inputs[0], permutation);
}

// Rebuilds one node so that it reads its data before the transpose `outward`, which then follows it instead.
class Sinker {
 public:
  Sinker(Builder& builder, Node& node, Permutation outward)
      : b_(builder),
        node_(node),
        op_(node.op),
        inputs_(node.inputs),
        outward_(std::move(outward)),
        rank_(static_cast<int>(outward_.size())) {}

  void sink() {
    if (!adapt()) return;
    const std::vector<Value*> results = b_.add(std::move(op_), inputs_, node_.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const bool is_number = i > 0 && node_.op.type == Op::QuantizeDynamically;
      b_.replace(node_.outputs[i], is_number ? results[i] : b_.transpose(results[i], outward_));
    }
  }

 private:
  // Changes op_ and inputs_. Returns false if the node cannot work in the other layout.
  bool adapt() {
    switch (op_.type) {
      case Op::Quantize:
      case Op::Dequantize: return !transposes(op_) && move_first();
      case Op::QuantizeDynamically:
      case Op::Unary:
      case Op::Cast: return move_first();
      case Op::Binary:
      case Op::Select: return move_all();
      case Op::Concat: return move_axis(op_.AsConcat()->axis) && move_all();
      case Op::Split: return move_axis(op_.AsSplit()->axis) && move_first();
      case Op::Softmax: return move_axis(op_.AsSoftmax()->axis) && move_first();
      case Op::ArgExtreme: return move_axis(op_.AsArgExtreme()->axis) && move_first();
      case Op::Slice: return inputs_[1]->has_static_shape() && move_axes(3, inputs_[1]->shape->count()) && move_first();
      case Op::Pad: return move_axes(3, rank_) && move_first();
      case Op::Resize: return move_axes(4, rank_) && move_first();
      case Op::Reduce: return move_axes(1, rank_) && move_first() && (op_.AsReduce()->keep_dims || drop_reduced_axes());
      default: return false;
    }
  }

  bool move_first() {
    if (permutation_of(inputs_[0]) != outward_) return false;
    inputs_[0] = inputs_[0]->producer->inputs[0];
    return true;
  }

  // An operand in another layout gains a transpose. That pays off only where a convolution's is likely to cancel it.
  bool move_all() {
    const bool leaves_channels_last = outward_ == inverse(to_channels_last(rank_));
    for (const Value* input : inputs_) {
      if (input->rank() < 0 || input->rank() > rank_) return false;
      const bool is_free = permutation_of(input) == outward_ || input->constant || input->rank() == 0;
      if (!is_free && !leaves_channels_last) return false;
    }
    for (Value*& input : inputs_) {
      if (input->rank() == 0) continue;
      Integers missing(rank_ - input->rank());
      std::iota(missing.begin(), missing.end(), 0);
      input = transposed(b_, b_.unsqueeze(input, missing), inverse(outward_));
    }
    return true;
  }

  template <typename Integer>
  bool move_axis(Integer& axis) const {
    if (axis < -rank_ || axis >= rank_) return false;
    axis = outward_[axis < 0 ? axis + rank_ : axis];
    return true;
  }

  // An absent list of axes is the first `default_count`.
  bool move_axes(size_t slot, int64_t default_count) {
    inputs_.resize(std::max(inputs_.size(), slot + 1));
    const Value* given = inputs_[slot];
    if (given != nullptr ? !given->constant : default_count > rank_) return false;
    axes_.resize(given != nullptr ? given->constant->count() : default_count);
    std::iota(axes_.begin(), axes_.end(), 0);
    if (given != nullptr) std::ranges::copy(given->constant->as<int64_t>(), axes_.begin());
    if (!std::ranges::all_of(axes_, [&](int64_t& axis) { return move_axis(axis); })) return false;
    inputs_[slot] = b_.integers(axes_);
    return true;
  }

  bool drop_reduced_axes() {
    std::erase_if(outward_, [&](int axis) { return std::ranges::count(axes_, axis) > 0; });
    for (int32_t& axis : outward_)
      axis -= static_cast<int32_t>(std::ranges::count_if(axes_, [&](int64_t gone) { return gone < axis; }));
    return true;
  }

  Builder& b_;
  Node& node_;
  format::OpUnion op_;
  std::vector<Value*> inputs_;
  Permutation outward_;
  int rank_;
  Integers axes_;
};

// A channel shuffle views [N,C,H,W] as [N,G,C/G,H,W], swaps those two axes, and views the result as it was. Gives the
// same on the channels-last tensor before it, or null.
Value* sunk_shuffle(Builder& b, const Node& join) {
  const Node* swap = join.op.type == Op::Reshape ? made_by(join.inputs[0], Op::Transpose) : nullptr;
  const Node* part = swap != nullptr && permutation_of(swap->output()) == Permutation{0, 2, 1, 3, 4}
                         ? made_by(swap->inputs[0], Op::Reshape)
                         : nullptr;
  const Permutation outward = inverse(to_channels_last(4));
  if (part == nullptr || permutation_of(part->inputs[0]) != outward || join.output()->rank() != 4 ||
      part->output()->rank() != 5)
    return nullptr;
  const Shape& whole = *part->inputs[0]->shape;
  const Shape& groups = *part->output()->shape;
  if (groups[1] < 1 || groups[2] < 1 || runtime::capped_product(groups[1], groups[2]) != whole[1] ||
      (*join.output()->shape)[1] != whole[1] ||
      !are_alike(groups, {whole[0], groups[1], groups[2], whole[2], whole[3]}) ||
      !are_alike(*join.output()->shape, whole))
    return nullptr;
  Value* x =
      b.add(format::ReshapeT{}, {part->inputs[0]->producer->inputs[0], b.integers({0, 0, 0, groups[1], groups[2]})});
  x = b.add(format::ReshapeT{}, {b.transpose(x, {0, 1, 2, 4, 3}), b.integers({0, 0, 0, whole[1]})});
  return b.transpose(x, outward);
}

// Between a map and its tokens, a model goes to channels-first, and views the pixels as other axes. Gives that view of
// the channels-last tensor before, or null.
Value* view_of_pixels(Builder& b, const Node* view) {
  if (view == nullptr || view->inputs[0]->rank() < 3 || view->output()->rank() < 3) return nullptr;
  const Value* planes = view->inputs[0];
  const Shape& viewed = *view->output()->shape;
  if (permutation_of(planes) != inverse(to_channels_last(planes->rank())) ||
      viewed.slice(0, 2) != planes->shape->slice(0, 2) || viewed[1] < 1)
    return nullptr;
  Value* x = planes->producer->inputs[0];
  // A size that is known, or all the pixels, can be said without the list that the model gave.
  Value* pixels =
      viewed.rank > 3 ? nullptr : b.reduce(format::ReduceKind::Product, b.slice(b.shape_of(x), 0, 1, -1), nullptr);
  if (viewed.slice(2, viewed.rank).is_static()) pixels = b.integers({viewed.begin() + 2, viewed.end()});
  return pixels != nullptr ? b.reshape(x, b.concat({b.size_of(x, 0), pixels, b.integers({viewed[1]})})) : nullptr;
}

void sink_through(Builder& b, Node& node) {
  if (Value* shuffled = sunk_shuffle(b, node)) return b.replace(node.output(), shuffled);
  // Tokens that become a map go on to be one. A flattened map may be meant to stay channels-first.
  if (node.op.type == Op::Reshape && node.inputs[0]->rank() == 3 && node.output()->rank() == 4) {
    if (Value* map = view_of_pixels(b, &node))
      return b.replace(node.output(), b.transpose(map, inverse(to_channels_last(4))));
  } else if (node.op.type == Op::Transpose && node.output()->rank() >= 3 &&
             permutation_of(node.output()) == to_channels_last(node.output()->rank())) {
    if (Value* viewed = view_of_pixels(b, made_by(node.inputs[0], Op::Reshape)))
      return b.replace(node.output(), viewed);
  }
  const auto source =
      std::ranges::find_if(node.inputs, [](const Value* input) { return !permutation_of(input).empty(); });
  if (source == node.inputs.end()) return;
  const Permutation outward = permutation_of(*source);
  if (node.op.type == Op::Shape) {
    b.replace(node.output(),
              b.gather(b.shape_of((*source)->producer->inputs[0]), b.integers({outward.begin(), outward.end()})));
  } else if (node.op.type != Op::Transpose) {
    Sinker(b, node, outward).sink();
  } else if (permutation_of(node.output()).size() == outward.size()) {
    b.replace(node.output(), transposed(b, *source, permutation_of(node.output())));
  }
}

}  // namespace

void sink_transposes(Graph& graph) { rewrite(graph, sink_through); }

}  // namespace pith::converter
