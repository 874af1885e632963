// Unique, as a stable sort and a search for the places where the value changes.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

struct Sorted {
  Term values;
  Term order;
};

Sorted sorted_list(Builder& b, Value* list) {
  const std::vector<Value*> results = b.add(format::TopKT{{}, 0, false}, {list, b.size_of(list, 0)}, 2);
  return {{b, results[0]}, {b, results[1]}};
}

// The list whose item order[i] is items[i].
Value* unsorted_list(Builder& b, Value* items, Value* order) {
  return b.add(format::ScatterT{{}, format::Indexing::Elements}, {items, order, items});
}

// For each place in a list, the one before it. The first has itself.
Value* previous_places(Builder& b, Value* list) {
  const Term places(b, b.count_to(b.size_of(list, 0)));
  return (places - 1).with(BinaryKind::Max, places.number(0));
}

// The order of some items, and in that order, whether each differs from the one before it.
struct Ordering {
  Value* order;
  Term differs;
};

Ordering order_elements(Builder& b, Value* list) {
  const Sorted sorted = sorted_list(b, to_ordered(b, list));
  return {sorted.order, sorted.values.equals(b.gather(sorted.values, previous_places(b, list))).negated()};
}

// Dictionary order is that of stable sorts by each element of the slices, from the last to the first.
Ordering order_slices(Builder& b, Value* x, int axis) {
  Value* length = b.size_of(x, axis);
  const Term outer = count_of_axes(b, x, 0, axis);
  const Term inner = count_of_axes(b, x, axis == -1 ? kToTheEnd : int64_t{axis} + 1);
  Value* keys = b.transpose(b.reshape(to_ordered(b, x), b.concat({outer, length, inner})), {0, 2, 1});
  keys = b.reshape(keys, b.concat({outer * inner, length}));
  const auto sort_by_key = [&](Builder& body, Value* number, const Round& round) {
    Value* key = body.gather(body.gather(keys, Term(body, number) * -1 - 1), round.carried[0]);
    return Round{nullptr, {body.gather(round.carried[0], sorted_list(body, key).order)}};
  };
  Value* order = add_loop(b, outer * inner, {nullptr, {b.count_to(length)}}, sort_by_key)[0];
  Value* previous = b.gather(order, previous_places(b, order));
  const Term same = Term(b, b.gather(keys, order, 1)).equals(b.gather(keys, previous, 1));
  return {order, same.reduce(ReduceKind::Min, b.integers({0}), false).negated()};
}

void unique(Source& s) {
  Builder& b = s.b;
  Value* x = s.has("axis") ? s.input(0) : b.reshape(s.input(0), b.integers({-1}));
  const int axis = s.small("axis", 0);
  const Term places(b, b.count_to(b.size_of(x, axis)));
  const auto [order, differs] = x->rank() == 1 ? order_elements(b, x) : order_slices(b, x, axis);
  const Term is_new = differs.with(BinaryKind::Or, places.equals(places.number(0)));
  const Term starts(b, b.squeeze(b.add(format::NonZeroT{}, {is_new}), {1}));
  const Term ends(b, b.slice(b.concat({starts, b.size_of(x, axis)}), 0, 1, kToTheEnd));
  const Term numbers(b, b.add(format::AccumulateT{}, {is_new.to(Element::kInt64), b.integer(0)}));

  Value* firsts = b.gather(order, starts);
  Value* groups = unsorted_list(b, numbers - 1, order);
  Value* counts = ends - starts;
  if (!s.flag("sorted", true)) {
    const Sorted appearances = sorted_list(b, firsts);
    groups = b.gather(unsorted_list(b, b.count_to(b.size_of(firsts, 0)), appearances.order), groups);
    counts = b.gather(counts, appearances.order);
    firsts = appearances.values;
  }
  s.set(b.gather(x, firsts, axis));
  s.set(1, firsts);
  s.set(2, groups);
  s.set(3, counts);
}

}  // namespace

Importers unique_importers() { return {{"Unique", unique}}; }

}  // namespace pith::converter
