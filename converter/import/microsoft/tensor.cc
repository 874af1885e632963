// Operators that exporters took from ONNX Runtime because ONNX did not have them, or not yet.
#include "converter/import/microsoft/families.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

void microsoft_range(Source& s) {
  Builder& b = s.b;
  Value* start = widen(b, s.input(0));
  Value* step = s.optional(2) != nullptr ? widen(b, s.input(2)) : b.scalar(1, start->type);
  s.set(b.cast(b.add(format::RangeT{}, {start, widen(b, s.input(1)), step}), s.input(0)->type));
}

void microsoft_pad(Source& s) {
  const auto mode = s.choice<format::PadMode>("mode", {"constant", "reflect", "edge", "wrap"});
  Value* value = s.optional(2);
  s.set(s.b.add(format::PadT{{}, mode}, {s.input(0), s.b.reshape(s.indices(1), s.b.integers({-1})),
                                         mode == format::PadMode::Constant ? value : nullptr}));
}

void expand_dims(Source& s) {
  s.set(s.b.add(format::UnsqueezeT{}, {s.input(0), s.b.reshape(s.indices(1), s.b.integers({1}))}));
}

// ONNX's Unique with sorted = 0, and without its second output.
void microsoft_unique(Source& s) {
  constexpr int64_t kFirstOpset = 11;
  constexpr size_t kPlaces[] = {0, 2, 3};
  const size_t count = std::min(s.output_count(), std::size(kPlaces));
  s.input(0);
  onnx::Node node = s.node();
  node.attributes.assign(1, {});
  node.attributes[0].name = "sorted";
  node.attributes[0].integers = {0};
  node.outputs.assign(4, {});
  for (size_t i = 0; i < count; ++i) node.outputs[kPlaces[i]] = s.node().outputs[i];
  Source standard(node, kFirstOpset, s.scope());
  find_importer("", "Unique")->import(standard);
  for (size_t i = 0; i < count; ++i) {
    if (s.wants(i)) s.set(i, standard.result(kPlaces[i]));
  }
}

// PyTorch's Tensor.unfold.
void unfold_tensor(Source& s) {
  Builder& b = s.b;
  Value* x = s.input(0);
  const int axis = resolve_axis(s.integer("dim", -1), rank_of(x));
  const int size = s.small("size");
  const int step = s.small("step", 1);
  if (size < 1 || step < 1) invalid("its size and step must be positive");
  const Term length(b, b.size_of(x, axis));
  Value* window = require(b, b.integer(size), length.number(size).at_most(length), "its size is larger than its input");
  Value* starts = b.add(format::RangeT{}, {b.integer(0), length - (size - 1), b.integer(step)});
  Value* windows = b.gather(x, Term(b, b.unsqueeze(starts, {1})) + Term(b, b.count_to(window)), axis);
  s.set(b.transpose(windows, moving(x->rank() + 1, axis + 1, x->rank())));
}

// |a - b|^2 = |a|^2 - 2ab + |b|^2, so that the work is one matrix product.
void pairwise_distances(Source& s) {
  Builder& b = s.b;
  const auto squares = [&](size_t i, bool as_column) {
    return (term(s, i) * term(s, i)).reduce(ReduceKind::Sum, b.integers({1}), as_column);
  };
  const Term partial = Term(b, b.matmul(s.input(0), s.input(1), true)) * -2 + squares(0, true);
  const Term squared = (partial + squares(1, false)).with(BinaryKind::Max, partial.number(0));
  s.set(s.choice("metric", {"sqeuclidean", "euclidean"}) == 1 ? squared.apply(UnaryKind::Sqrt) : squared);
}

// Where the samples of each box lie along one axis of the image, as [boxes, height, 1] or [boxes, 1, width].
struct CropSamples {
  Term is_inside;
  Term position;  // In pixels, and 0 if it is outside.
};

CropSamples crop_samples(Source& s, Value* image, int axis) {
  Builder& b = s.b;
  const auto edge = [&](int64_t column) {
    return Term(b, b.unsqueeze(b.gather(b.with_rank(s.input(1), 2), b.integer(column), 1), {1, 2}));
  };
  const Term start = edge(axis);
  const Term end = edge(2 + axis);
  const Term last_pixel = (Term(b, b.size_of(image, 1 + axis)) - 1).to(start->type);
  const Term count(b, b.gather(s.indices(3), b.integer(axis)));
  const Term last = (count - 1).to(start->type);
  const Term numbers = Term(b, along_axis(b, b.count_to(count), 1 + axis, 3)).to(start->type);
  const Term step = (end - start) * last_pixel / last;
  const Term stepped = start * last_pixel + numbers * step;
  // The last sample is not left to rounding, which could push it out of the image. A single one is in the middle.
  const Term final_edge = last.equals(last.number(0)).choose((start + end) * 0.5, end);
  const Term position = numbers.equals(last).choose(final_edge * last_pixel, stepped);
  const Term is_inside = last.number(0).at_most(position).with(BinaryKind::And, position.at_most(last_pixel));
  return {is_inside, is_inside.choose(position, last.number(0))};
}

// TensorFlow's crop_and_resize, with channels first. Each sample gathers whole rows of channels.
void crop_and_resize(Source& s) {
  Builder& b = s.b;
  Value* image = b.transpose(s.input(0), {0, 2, 3, 1});
  const CropSamples y = crop_samples(s, image, 0);
  const CropSamples x = crop_samples(s, image, 1);
  Value* pixels = b.flatten(image, 3);
  const Term first_row = Term(b, along_axis(b, s.indices(2), 0, 3)) * Term(b, b.size_of(image, 1));
  const auto read = [&](const Term& row, const Term& column) {
    const Term start = (first_row + row.to(Element::kInt64)) * Term(b, b.size_of(image, 2));
    return Term(b, b.gather(pixels, start + column.to(Element::kInt64)));
  };
  const auto between = [&](const Term& position, const std::function<Term(const Term&)>& at) {
    const Term whole = position.apply(UnaryKind::Floor);
    const Term low = at(whole);
    const Term rise = at(position.apply(UnaryKind::Ceil)) - low;
    return low + rise * Term(b, b.unsqueeze(position - whole, {3}));
  };
  const auto along_row = [&](const Term& row) {
    return between(x.position, [&](const Term& column) { return read(row, column); });
  };
  const auto nearest = [](const Term& position) { return (position + 0.5).apply(UnaryKind::Floor); };
  const Term samples = s.choice("mode", {"bilinear", "nearest"}) == 0 ? between(y.position, along_row)
                                                                      : read(nearest(y.position), nearest(x.position));
  const Term is_inside(b, b.unsqueeze(y.is_inside.with(BinaryKind::And, x.is_inside), {3}));
  s.set(b.transpose(is_inside.choose(samples, samples.number(s.real("extrapolation_value", 0))), {0, 3, 1, 2}));
}

}  // namespace

Importers microsoft_tensor_importers() {
  return {
      {"com.microsoft.CDist", pairwise_distances, "The metrics euclidean and sqeuclidean, as in ONNX Runtime."},
      {"com.microsoft.CropAndResize", crop_and_resize},
      {"com.microsoft.ExpandDims", expand_dims},
      {"com.microsoft.GatherND", [](Source& s) { as_standard(s, "GatherND"); }},
      {"com.microsoft.GridSample", [](Source& s) { as_standard(s, "GridSample"); }},
      {"com.microsoft.Pad", microsoft_pad},
      {"com.microsoft.Range", microsoft_range},
      {"com.microsoft.Trilu", [](Source& s) { as_standard(s, "Trilu"); }},
      {"com.microsoft.UnfoldTensor", unfold_tensor},
      {"com.microsoft.Unique", microsoft_unique},
  };
}

}  // namespace pith::converter
