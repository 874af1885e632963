// Operators that move elements to or from places given by a tensor.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

using format::Indexing;
using format::ScatterKind;

template <Indexing kIndexing>
void gather(Source& s) {
  s.set(s.b.gather(s.input(0), s.indices(1), s.small(kIndexing == Indexing::Tuples ? "batch_dims" : "axis", 0),
                   kIndexing));
}

template <Indexing kIndexing>
void scatter(Source& s) {
  const auto kind = s.choice<ScatterKind>("reduction", {"none", "add", "mul", "max", "min"});
  const int axis = kIndexing == Indexing::Tuples ? 0 : s.small("axis", 0);
  const auto operand = [&](size_t i) { return kind == ScatterKind::Replace ? s.input(i) : widen(s.b, s.input(i)); };
  s.set(s.b.cast(s.b.add(format::ScatterT{{}, kIndexing, axis, kind}, {operand(0), s.indices(1), operand(2)}),
                 s.input(0)->type));
}

void non_zero(Source& s) {
  Value* flags = s.b.cast(s.input(0), Element::kBool);
  s.set(s.b.transpose(s.b.add(format::NonZeroT{}, {flags}), {1, 0}));
}

void compress(Source& s) {
  Value* x = s.has("axis") ? s.input(0) : s.b.reshape(s.input(0), s.b.integers({-1}));
  s.set(
      s.b.gather(x, s.b.squeeze(s.b.add(format::NonZeroT{}, {s.b.with_rank(s.input(1), 1)}), {1}), s.small("axis", 0)));
}

void one_hot(Source& s) {
  Builder& b = s.b;
  const int rank = rank_of(s.input(0)) + 1;
  const int axis = resolve_axis(s.integer("axis", -1), rank);
  const Term depth = term(s, 1).to(Element::kInt64);
  Term chosen(b, b.unsqueeze(term(s, 0).to(Element::kInt64), {axis}));
  if (s.opset >= 11) chosen = chosen.below(chosen.number(0)).choose(chosen + depth, chosen);
  Integers sizes(rank - axis, 1);
  sizes[0] = -1;
  Value* classes = b.count_to(depth);
  Value* which = chosen.equals(b.reshape(classes, b.integers(sizes))).to(Element::kInt64);
  s.set(0, b.gather(s.input(2), which), s.operand(2).type);
}

void reverse_sequence(Source& s) {
  Builder& b = s.b;
  Value* x = s.input(0);
  const int rank = rank_of(x);
  const int time_axis = resolve_axis(s.integer("time_axis", 0), rank);
  const auto along = [&](Value* vector, int axis) { return Term(b, along_axis(b, vector, axis, rank)); };
  const Term lengths = along(s.indices(1), resolve_axis(s.integer("batch_axis", 1), rank));
  const Term times = along(b.count_to(b.size_of(x, time_axis)), time_axis);
  const Term mirrored = lengths - 1 - times;
  const Term sources = times.below(lengths).choose(mirrored, times);
  s.set(b.gather(x, b.expand(sources, b.shape_of(x)), time_axis, Indexing::Elements));
}

}  // namespace

Importers indexing_importers() {
  using enum Indexing;
  return {
      {"Compress", compress},
      {"Gather", gather<Slices>},
      {"GatherElements", gather<Elements>},
      {"GatherND", gather<Tuples>},
      {"NonZero", non_zero},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter<Elements>},
      {"ScatterElements", scatter<Elements>},
      {"ScatterND", scatter<Tuples>},
  };
}

}  // namespace pith::converter
