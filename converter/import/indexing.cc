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
  const int64_t axis = s.integer("axis", -1);
  const Term depth = term(s, 1).to(Element::kInt64);
  Term chosen(b, b.unsqueeze(term(s, 0).to(Element::kInt64), {axis}));
  if (s.opset >= 11) chosen = chosen.below(chosen.number(0)).choose(chosen + depth, chosen);
  Value* which = chosen.equals(along_axis_of(b, b.count_to(depth), chosen, axis)).to(Element::kInt64);
  s.set(0, b.gather(s.input(2), which), s.operand(2).type);
}

void reverse_sequence(Source& s) {
  Builder& b = s.b;
  Value* x = s.input(0);
  const int time_axis = s.small("time_axis", 0);
  const Term lengths = along_axis_of(b, s.indices(1), x, s.integer("batch_axis", 1));
  const Term times = along_axis_of(b, b.count_to(b.size_of(x, time_axis)), x, time_axis);
  const Term mirrored = lengths - 1 - times;
  const Term sources = times.below(lengths).choose(mirrored, times);
  s.set(b.gather(x, b.expand(sources, b.shape_of(x)), time_axis, Indexing::Elements));
}

// A draw is the number of running totals that a uniform share of the whole total has reached.
void multinomial(Source& s) {
  Builder& b = s.b;
  const Element type = onnx::element_type(s.integer("dtype", static_cast<int64_t>(Element::kInt32)));
  if (type != Element::kInt32 && type != Element::kInt64) invalid("its dtype must be int32 or int64, not ", type);
  const Term logits(b, b.with_rank(s.input(0), 2));
  const Term odds = (logits - logits.reduce(ReduceKind::Max, b.integers({1}))).apply(UnaryKind::Exp);
  Value* totals = b.add(format::AccumulateT{}, {odds.to(Element::kFloat64), b.integer(1)});
  Value* sizes = b.concat({b.size_of(logits, 0), b.integers({s.integer("sample_size", 1)})});
  const Term shares(b, b.add(format::RandomT{{}, false, s.real("seed", 0)}, {sizes}));
  const Term marks = shares.to(Element::kFloat64) * Term(b, b.slice(totals, 1, -1, kToTheEnd));
  const auto is_reached = [&](const Term& places) {
    return Term(b, b.gather(totals, b.expand(places, sizes), 1, Indexing::Elements)).at_most(marks);
  };
  const Term last = Term(b, b.squeeze(b.size_of(logits, 1), {0})) - 1;
  const int64_t most = last->constant ? last->constant->as<int64_t>()[0] : std::numeric_limits<int32_t>::max();
  s.set(leading_places(b, last, most, is_reached).to(type));
}

// Adds each block onto a padded image, and cuts the padding off.
void columns_to_image(Source& s) {
  Builder& b = s.b;
  const Value* image_sizes = s.input(1);
  if (!image_sizes->has_static_shape()) unsupported("the length of its image_shape must be known when packing");
  if (image_sizes->shape->count() < 1 || image_sizes->shape->count() > 3)
    unsupported("Pith takes one to three spatial axes");
  const auto axes = static_cast<int>(image_sizes->shape->count());
  const auto list = [&](std::string_view name, int length, int32_t least) {
    const std::vector<int32_t> given = s.has(name) ? s.smalls(name) : std::vector<int32_t>(length, least);
    if (std::ssize(given) != length || std::ranges::min(given) < least) invalid("its ", name, " do not fit its image");
    return Integers(given.begin(), given.end());
  };
  const Integers pads = list("pads", 2 * axes, 0);
  const Term before(b, b.integers({pads.begin(), pads.begin() + axes}));
  const Term ends = before + Term(b, s.indices(1));
  const Term padded = ends + Term(b, b.integers({pads.begin() + axes, pads.end()}));
  const Term dilations(b, b.integers(list("dilations", axes, 1)));
  const Term strides(b, b.integers(list("strides", axes, 1)));
  const Term block(b, s.indices(2));
  const Term blocks = (padded - (block - 1) * dilations - 1 + strides) / strides;
  Term places(b, b.integer(0));
  for (int axis = 0; axis < axes; ++axis) {
    const auto own = [&](Value* sizes) { return Term(b, b.gather(sizes, b.integer(axis))); };
    const auto steps = [&](Value* counts, int along) {
      return Term(b, along_axis(b, b.count_to(own(counts)), along, 2 * axes));
    };
    places = places * own(padded) + steps(block, axis) * own(dilations) + steps(blocks, axes + axis) * own(strides);
  }

  const Term x(b, widen(b, b.with_rank(s.input(0), 3)));
  const auto product = [](const Term& sizes) { return sizes.reduce(ReduceKind::Product, nullptr); };
  Value* planes = b.concat({b.size_of(x, 0), Term(b, b.size_of(x, 1)) / product(block)});
  Value* updates = b.reshape(x, b.concat({planes, product(block), product(blocks)}));
  Value* image = b.add(format::ScatterT{{}, Indexing::Slices, 2, ScatterKind::Add},
                       {b.expand(x.number(0), b.concat({planes, product(padded)})),
                        b.reshape(places, b.concat({product(block), product(blocks)})), updates});
  image = b.reshape(image, b.concat({planes, padded}));
  s.set(b.cast(b.add(format::SliceT{}, {image, before, ends, axes_from(b, image, 2)}), s.input(0)->type));
}

}  // namespace

Importers indexing_importers() {
  using enum Indexing;
  return {
      {"Col2Im", columns_to_image, "One to three spatial axes."},
      {"Compress", compress},
      {"Gather", gather<Slices>},
      {"GatherElements", gather<Elements>},
      {"GatherND", gather<Tuples>},
      {"Multinomial", multinomial,
       "The draws follow from the node's seed and the session's. They are not ONNX Runtime's."},
      {"NonZero", non_zero},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter<Elements>},
      {"ScatterElements", scatter<Elements>},
      {"ScatterND", scatter<Tuples>},
  };
}

}  // namespace pith::converter
