#include "converter/ir/control.h"

namespace pith::converter {
namespace {

std::optional<Shape> covering(Builder& b, std::optional<Shape> shape, const std::optional<Shape>& other) {
  if (!shape || !other || shape->rank != other->rank) return {};
  for (int axis = 0; axis < shape->rank; ++axis) {
    if ((*shape)[axis] != (*other)[axis]) (*shape)[axis] = b.graph().symbols->fresh();
  }
  return shape;
}

void finish(Body& body, const std::vector<Value*>& results) {
  for (Value* result : results) body.graph->outputs.push_back(body.b.local(result));
}

// What is assumed of a carried value. Sizes that were given up on stand for one round only.
struct Assumption {
  std::optional<Shape> shape;
  std::array<bool, runtime::kMaxRank> is_free{};

  // Returns false if it had to change.
  bool covers(Builder& b, const std::optional<Shape>& next) {
    if (shape && (!next || next->rank != shape->rank)) return shape.reset(), false;
    bool holds = true;
    for (int axis = 0; shape && axis < shape->rank; ++axis) {
      if (is_free[axis] || (*shape)[axis] == (*next)[axis]) continue;
      (*shape)[axis] = b.graph().symbols->fresh();
      is_free[axis] = true;
      holds = false;
    }
    return holds;
  }
};

}  // namespace

Body::Body(Builder& outer) {
  graph->outer = &outer.graph();
  graph->symbols = outer.graph().symbols;
  graph->folding_allowance = outer.graph().folding_allowance;
  b.copy_origin(outer);
}

std::vector<Value*> add_if(Builder& b, Value* condition, Body& if_true, const std::vector<Value*>& true_results,
                           Body& if_false, const std::vector<Value*>& false_results) {
  if (condition->type != Element::kBool) invalid("its condition is ", condition->type, ", not bool");
  finish(if_true, true_results);
  finish(if_false, false_results);
  std::vector<Value*> outputs;
  for (size_t i = 0; i < true_results.size(); ++i) {
    if (true_results[i]->type != false_results[i]->type)
      invalid("its branches give ", true_results[i]->type, " and ", false_results[i]->type);
    outputs.push_back(
        b.placeholder(true_results[i]->type, covering(b, true_results[i]->shape, false_results[i]->shape)));
  }
  format::OpUnion op;
  op.Set(format::IfT{});
  b.add_with_bodies(std::move(op), {condition}, {if_true.graph, if_false.graph}, outputs);
  return outputs;
}

std::vector<Value*> add_loop(Builder& b, Value* most_rounds, const Round& first,
                             const std::function<Round(Builder&, Value* number, const Round&)>& build) {
  std::vector<Value*> inputs = {most_rounds != nullptr ? most_rounds : b.integer(kToTheEnd),
                                first.keep_going != nullptr ? first.keep_going : b.scalar(1, Element::kBool)};
  if (inputs[1]->type != Element::kBool) invalid("its condition is ", inputs[1]->type, ", not bool");
  inputs.insert(inputs.end(), first.carried.begin(), first.carried.end());
  std::vector<Assumption> assumptions;
  assumptions.reserve(first.carried.size());
  for (const Value* value : first.carried) assumptions.push_back({value->shape});
  while (true) {
    Body body(b);
    Value* number = body.b.input(Element::kInt64, Shape{});
    Round start = {body.b.input(Element::kBool, Shape{})};
    for (size_t i = 0; i < assumptions.size(); ++i)
      start.carried.push_back(body.b.input(first.carried[i]->type, assumptions[i].shape));
    const Round end = build(body.b, number, start);
    if (!std::ranges::equal(start.carried, end.carried, {}, &Value::type, &Value::type))
      invalid("its body changes the type of a carried value");
    bool holds = true;
    for (size_t i = 0; i < assumptions.size(); ++i) holds = assumptions[i].covers(b, end.carried[i]->shape) && holds;
    if (!holds) continue;

    finish(body, {end.keep_going != nullptr ? body.b.cast(end.keep_going, Element::kBool) : start.keep_going});
    finish(body, end.carried);
    finish(body, end.scanned);
    std::vector<Value*> outputs;
    outputs.reserve(assumptions.size());
    for (size_t i = 0; i < assumptions.size(); ++i)
      outputs.push_back(
          b.placeholder(first.carried[i]->type, covering(b, assumptions[i].shape, first.carried[i]->shape)));
    format::LoopT loop;
    loop.carried = static_cast<int32_t>(assumptions.size());
    for (const Value* row : end.scanned) {
      if (row->rank() >= runtime::kMaxRank)
        unsupported("a scan output would have more than ", runtime::kMaxRank, " axes");
      Shape stacked = {b.graph().symbols->fresh()};
      Integers& empty = loop.empty_scans.emplace_back(std::make_unique<format::SizesT>())->sizes = {0};
      for (const Dim size : row->shape.value_or(Shape{})) {
        stacked.push_back(runtime::is_known(size) ? size : b.graph().symbols->fresh());
        empty.push_back(std::max<Dim>(size, 0));
      }
      outputs.push_back(b.placeholder(row->type, row->shape ? std::optional(stacked) : std::nullopt));
    }
    format::OpUnion op;
    op.Set(std::move(loop));
    b.add_with_bodies(std::move(op), inputs, {body.graph}, outputs);
    return outputs;
  }
}

Value* require(Builder& b, Value* x, Value* condition, std::string message) {
  Value* result = b.add(format::RequireT{{}, std::move(message)}, {x, condition});
  if (!result->shape) result->shape = x->shape;
  return result;
}

}  // namespace pith::converter
