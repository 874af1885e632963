#include "converter/passes/byte_functions.h"
#include "converter/passes/integers.h"
#include "converter/passes/passes.h"

namespace pith::converter {
namespace {

using format::Op;

// Moves one Lookup up the graph, to where it takes no pass of its own or has fewer elements.
class TableMover {
 public:
  TableMover(Builder& builder, const Node& lookup)
      : b_(builder),
        lookup_(lookup),
        table_(lookup.op.AsLookup()->table),
        from_(lookup.inputs[0]->type),
        to_(lookup.output()->type) {}

  [[nodiscard]] bool pays(const Value* value, int depth = 0) const {
    if (value->producer == nullptr || value->readers != 1 || depth == kMostRearrangements) return false;
    const Node& node = *value->producer;
    if (node.op.type == Op::Lookup || node.op.type == Op::IntegerLayer) return true;
    if (node.op.type == Op::Requantize) return only_clamps(node);
    if (node.op.type == Op::Concat)
      return std::ranges::all_of(node.inputs, [&](const Value* part) { return pays(part, depth + 1); });
    if (!rearranges(node) || node.op.type == Op::Slice || node.op.type == Op::Gather) return false;
    return enlarges(node) || pays(node.inputs[0], depth + 1);
  }

  // The value after the table.
  Value* applied(Value* value, int depth = 0) {
    if (!pays(value, depth)) {
      b_.set_origin(lookup_);
      return add_lookup(b_, value, to_, table_);
    }
    const Node& node = *value->producer;
    if (const format::LookupT* earlier = node.op.AsLookup()) {
      b_.set_origin(node);
      return add_lookup(b_, node.inputs[0], to_, after(earlier->table));
    }
    format::OpUnion op = node.op;
    std::vector<Value*> inputs = node.inputs;
    if (op.type == Op::Requantize) {
      clamp(op.AsRequantize()->activation, *op.AsRequantize()->to);
    } else if (op.type == Op::IntegerLayer && only_clamps(node)) {
      clamp(*activation_slot(op), *op.AsIntegerLayer()->to);
    } else if (format::IntegerLayerT* layer = op.AsIntegerLayer()) {
      layer->table = layer->table.empty() ? table_ : after(layer->table);
      layer->to->type = static_cast<format::Type>(to_);
      layer->to->zero += offset_of(from_) - offset_of(to_);
    } else {
      for (size_t i = 0; i < (op.type == Op::Concat ? inputs.size() : 1); ++i)
        inputs[i] = applied(inputs[i], depth + 1);
    }
    return add_in_place_of(b_, node, op, inputs);
  }

 private:
  // A Resize of unknown sizes is taken to enlarge, as most do.
  static bool enlarges(const Node& node) {
    if (node.op.type != Op::Resize && node.op.type != Op::Expand && node.op.type != Op::Tile) return false;
    return !node.inputs[0]->has_static_shape() || !node.output()->has_static_shape() ||
           node.output()->shape->count() > node.inputs[0]->shape->count();
  }

  [[nodiscard]] std::vector<int8_t> after(std::vector<int8_t> earlier) const {
    for (int8_t& entry : earlier) entry = table_[static_cast<uint8_t>(entry ^ offset_of(from_))];
    return earlier;
  }

  // As a number from 0 to 255.
  [[nodiscard]] int entry(int i) const { return static_cast<uint8_t>(table_[i] ^ offset_of(to_)); }

  // Whether the table is a clamp, as a ReLU between equal quantizers is, and the node has room for one.
  [[nodiscard]] bool only_clamps(const Node& node) const {
    const format::UnaryT* activation = activation_of(node.op);
    if (from_ != to_ || (activation != nullptr && activation->kind != UnaryKind::Clamp) ||
        (node.op.type == Op::IntegerLayer && !node.op.AsIntegerLayer()->table.empty()))
      return false;
    for (int i = 0; i < std::ssize(table_); ++i) {
      if (entry(i) != std::min(std::max(i, entry(0)), entry(255))) return false;
    }
    return true;
  }

  void clamp(std::unique_ptr<format::UnaryT>& activation, const LevelsT& levels) const {
    const auto number = [&](int i) {
      return static_cast<float>(entry(i) - offset_of(to_) - levels.zero) * levels.scale;
    };
    const auto within = [&](float bound) { return std::min(std::max(bound, number(0)), number(255)); };
    const float low = within(activation ? activation->alpha : -HUGE_VALF);
    const float high = within(activation ? activation->beta : HUGE_VALF);
    activation = std::make_unique<format::UnaryT>(format::UnaryT{{}, UnaryKind::Clamp, low, high});
  }

  Builder& b_;
  const Node& lookup_;
  const std::vector<int8_t>& table_;
  Element from_;
  Element to_;
};

}  // namespace

void fuse_lookups(Graph& graph) {
  rewrite(graph, [](Builder& b, Node& node) {
    if (node.op.type != Op::Lookup || !is_quantized(node.output()->type)) return;
    if (TableMover mover(b, node); mover.pays(node.inputs[0])) b.replace(node.output(), mover.applied(node.inputs[0]));
  });
}

}  // namespace pith::converter
