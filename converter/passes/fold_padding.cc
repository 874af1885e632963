#include "converter/passes/match.h"
#include "converter/passes/passes.h"
#include "runtime/ops/window.h"

namespace pith::converter {
namespace {

// The beginnings and ends of the spatial axes, if a Pad only adds zeros there. Its axis i is the layer's places[i].
std::optional<std::vector<int32_t>> spatial_zeros(const Node& pad, const Permutation& places) {
  const auto rank = static_cast<int>(places.size());
  const Value* amounts = pad.inputs[1];
  const Value* value = pad.input(2);
  const Value* axes = pad.input(3);
  if (pad.op.AsPad()->mode != format::PadMode::Constant || !amounts->constant || (axes != nullptr && !axes->constant))
    return {};
  if (value != nullptr &&
      (!value->constant || std::ranges::any_of(value->constant->as<float>(), [](float x) { return x != 0; })))
    return {};
  const auto count = static_cast<int>(axes != nullptr ? axes->constant->count() : rank);
  if (std::ssize(amounts->constant->as<int64_t>()) != int64_t{2} * count) return {};
  std::vector<int32_t> pads(static_cast<size_t>(rank - 2) * 2);
  for (int i = 0; i < 2 * count; ++i) {
    const int64_t amount = amounts->constant->as<int64_t>()[i];
    int64_t axis = axes != nullptr ? axes->constant->as<int64_t>()[i % count] : i % count;
    if (axis < 0) axis += rank;
    if (amount == 0) continue;
    axis = axis >= 0 && axis < rank ? places[axis] : 0;
    if (amount < 0 || amount > runtime::kLargestWindow || axis < 1 || axis > rank - 2) return {};
    pads[int64_t{i / count} * (rank - 2) + axis - 1] = static_cast<int32_t>(amount);
  }
  return pads;
}

void fold_padding_into(Builder& b, Node& node) {
  if (node.op.type != format::Op::Conv || node.op.AsConv()->window->padding != format::Padding::Explicit) return;
  const int rank = node.inputs[1]->rank();
  const Node* transpose = node.inputs[0]->readers == 1 ? made_by(node.inputs[0], format::Op::Transpose) : nullptr;
  const Node* pad = made_by((transpose != nullptr ? transpose : &node)->inputs[0], format::Op::Pad);
  if (pad == nullptr || rank < 3) return;
  const Permutation layout = transpose != nullptr ? transpose->op.AsTranspose()->permutation : moving(rank, 0, 0);
  auto pads = std::ssize(layout) == rank ? spatial_zeros(*pad, inverse(layout)) : std::nullopt;
  format::OpUnion conv = node.op;
  std::vector<int32_t>& own = conv.AsConv()->window->pads;
  if (!pads || (!own.empty() && own.size() != pads->size())) return;
  for (size_t i = 0; i < own.size(); ++i) (*pads)[i] += own[i];
  if (std::ranges::max(*pads) > runtime::kLargestWindow) return;
  own = *pads;
  std::vector<Value*> inputs = node.inputs;
  inputs[0] = b.transpose(pad->inputs[0], layout);
  b.replace(node.output(), add_in_place_of(b, node, conv, inputs));
}

}  // namespace

void fold_padding(Graph& graph) { rewrite(graph, fold_padding_into); }

}  // namespace pith::converter
