// Unique, as a stable sort and a search for the places where the value changes.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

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

void unique(Source& s) {
  Builder& b = s.b;
  if (s.has("axis") && rank_of(s.input(0)) > 1) unsupported("Pith finds unique elements, but not unique slices");
  if (s.has("axis")) resolve_axis(s.integer("axis"), rank_of(s.input(0)));
  Value* x = b.reshape(s.input(0), b.integers({-1}));
  const auto [values, order] = sorted_list(b, to_ordered(b, x));
  const Term places(b, b.count_to(b.size_of(x, 0)));
  Value* previous = b.gather(values, (places - 1).with(BinaryKind::Max, places.number(0)));
  const Term is_new = values.equals(previous).negated().with(BinaryKind::Or, places.equals(places.number(0)));
  const Term starts(b, b.squeeze(b.add(format::NonZeroT{}, {is_new}), {1}));
  const Term ends(b, b.slice(b.concat({starts, b.size_of(x, 0)}), 0, 1, kToTheEnd));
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
  s.set(b.gather(x, firsts));
  s.set(1, firsts);
  s.set(2, groups);
  s.set(3, counts);
}

}  // namespace

Importers unique_importers() { return {{"Unique", unique, "An axis only for a vector."}}; }

}  // namespace pith::converter
