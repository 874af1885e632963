// Ranking, boxes and sampling at given places.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

void top_k(Source& s) {
  s.ignore({"sorted"});
  Value* k = s.opset < 10 ? s.b.integers({s.integer("k")}) : s.indices(1);
  const auto results =
      s.b.add(format::TopKT{{}, s.small("axis", -1), s.flag("largest", true)}, {to_ordered(s.b, s.input(0)), k}, 2);
  s.set(from_ordered(s.b, results[0], s.input(0)->type));
  s.set(1, results[1]);
}

void suppress_boxes(Source& s, const format::SuppressT& rule, Value* boxes) {
  const auto limit = [&](size_t i, double fallback, Element type) {
    return s.optional(i) != nullptr ? s.input(i) : s.b.scalar(fallback, type);
  };
  Value* rows = s.b.add(rule, {boxes, s.input(1), limit(2, 0, Element::kInt64), limit(3, 0, Element::kFloat32),
                               limit(4, -HUGE_VAL, Element::kFloat32)});
  s.set(s.b.with_rank(rows, 2));
}

void suppress(Source& s) { suppress_boxes(s, {{}, s.flag("center_point_box")}, s.input(0)); }

void suppress_rotated(Source& s) {
  Value* given = s.b.with_rank(s.input(0), 3);
  if (given->rank() != 3 || runtime::conflict(given->shape->back(), 5))
    invalid("its boxes have shape ", *given->shape, ", but each must be x, y, length, width and heading");
  Value* heading = s.b.slice(given, 2, 4, kToTheEnd);
  suppress_boxes(
      s, {{}, true, true},
      s.b.concat({s.b.slice(given, 2, 0, 4), s.b.unary(UnaryKind::Cos, heading), s.b.unary(UnaryKind::Sin, heading)},
                 2));
}

void roi_align(Source& s) {
  const bool half_pixel =
      s.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0 && s.opset >= 16;
  const format::RoiAlignT how = {{},
                                 s.small("output_height", 1),
                                 s.small("output_width", 1),
                                 s.small("sampling_ratio", 0),
                                 s.real("spatial_scale", 1),
                                 half_pixel,
                                 s.choice("mode", {"avg", "max"}) == 1};
  s.set(s.b.transpose(s.b.add(how, {s.b.transpose(s.input(0), {0, 2, 3, 1}), s.input(1), s.indices(2)}), {0, 3, 1, 2}));
}

void max_roi_pool(Source& s) {
  const std::vector<int32_t> bins = s.smalls("pooled_shape");
  if (bins.size() != 2) invalid("its pooled_shape must be a height and a width");
  const format::RoiPoolT how = {{}, bins[0], bins[1], s.real("spatial_scale", 1)};
  s.set(s.b.transpose(s.b.add(how, {s.b.transpose(s.input(0), {0, 2, 3, 1}), s.input(1)}), {0, 3, 1, 2}));
}

// A pixel that contributes to each sample, and how much.
struct Tap {
  Term index;
  Term weight;
};

Term cubic_weight(const Term& distance, bool is_near) {
  constexpr double kA = -0.75;
  const Term square = distance * distance;
  return is_near ? (distance * (kA + 2) - (kA + 3)) * square + 1
                 : ((distance - 5) * distance + 8) * distance * kA - 4 * kA;
}

std::vector<Tap> taps_along(Source& s, const Term& place, const Term& size) {
  const size_t mode = s.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const size_t padding = s.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = s.flag("align_corners");
  const Term length = size.to(place->type);
  const Term position = aligned ? (place + 1) / 2 * (length - 1) : ((place + 1) * length - 1) / 2;
  const Term whole = position.apply(mode == 2 ? UnaryKind::Round : UnaryKind::Floor);
  const Term rest = position - whole;
  const Term back = rest * -1 + 1;
  std::vector<Term> weights = {back, rest};
  if (mode == 2) weights = {rest * 0 + 1};
  if (mode >= 3)
    weights = {cubic_weight(rest + 1, false), cubic_weight(rest, true), cubic_weight(back, true),
               cubic_weight(back + 1, false)};

  std::vector<Tap> taps;
  for (const Term& weight : weights) {
    Term index = whole.to(Element::kInt64) + (static_cast<double>(taps.size()) - (mode >= 3 ? 1 : 0));
    if (padding == 2) {
      const Term period = (size * 2 - (aligned ? 2 : 0)).with(BinaryKind::Max, size.number(1));
      const Term phase = index.with(BinaryKind::Mod, period);
      index = phase.with(BinaryKind::Min, period - phase - (aligned ? 0 : 1));
    }
    const Term inside = index.with(BinaryKind::Max, size.number(0)).with(BinaryKind::Min, size - 1);
    taps.push_back({inside, padding == 0 ? inside.equals(index).choose(weight, weight.number(0)) : weight});
  }
  return taps;
}

// Each tap gathers whole rows of channels.
void grid_sample(Source& s) {
  Builder& b = s.b;
  const Value* ranked = s.input(0)->shape ? s.input(0) : s.input(1);
  const int rank = !ranked->shape && s.opset < 20 ? 4 : rank_of(ranked);  // Volumes came with opset 20.
  if (rank < 3 || rank > 5) unsupported("it has ", rank - 2, " spatial axes, but Pith takes one to three");
  const Term image(b, b.transpose(to_float(b, s.input(0)), to_channels_last(rank)));
  const Term grid = Term(b, b.with_rank(s.input(1), rank)).to(image->type);
  std::vector<Tap> taps = {{{b, along_axis(b, b.count_to(b.size_of(image, 0)), 0, rank - 1)}, grid.number(1)}};
  for (int axis = 1; axis < rank - 1; ++axis) {
    const Term size(b, b.squeeze(b.size_of(image, axis), {0}));
    const std::vector<Tap> own = taps_along(s, {b, b.gather(grid, b.integer(rank - 2 - axis), -1)}, size);
    for (const Tap& outer : std::exchange(taps, {})) {
      for (const Tap& inner : own) taps.push_back({outer.index * size + inner.index, outer.weight * inner.weight});
    }
  }
  Value* pixels = b.flatten(image, rank - 1);
  Value* sum = nullptr;
  for (const Tap& tap : taps) {
    const Term weight(b, b.unsqueeze(tap.weight, {-1}));
    const Term part = Term(b, b.gather(pixels, tap.index)) * weight;
    sum = sum != nullptr ? Term(b, sum) + part : part;
  }
  s.set(b.cast(b.transpose(sum, inverse(to_channels_last(rank))), s.input(0)->type));
}

void affine_grid(Source& s) {
  Builder& b = s.b;
  const Term theta(b, b.with_rank(s.input(0), 3));
  if (theta->rank() != 3) invalid("its matrices cannot have shape ", *theta->shape);
  const Dim rows = s.input(1)->has_static_shape() ? s.input(1)->shape->count() - 2 : (*theta->shape)[1];
  if (!runtime::is_known(rows)) unsupported("the number of its spatial axes is not known when packing");
  const int axes = static_cast<int>(std::clamp<Dim>(rows, 1, 3));
  const auto column = [&](int i) {
    return Term(b, b.reshape(b.gather(theta, b.integer(i), 2),
                             b.concat({b.integers({-1}), b.integers(Integers(axes, 1)), b.integers({axes})})));
  };
  Term result = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Term size(b, b.gather(s.indices(1), b.integer(2 + axis)));
    const Term steps = Term(b, along_axis(b, b.count_to(size), 1 + axis, axes + 2)).to(theta->type) * 2;
    const Term length = size.to(theta->type);
    const Term places = s.flag("align_corners") ? steps / (length - 1).with(BinaryKind::Max, length.number(1)) - 1
                                                : (steps + 1) / length - 1;
    result = result + places * column(axes - 1 - axis);
  }
  s.set(result);
}

void max_unpool(Source& s) {
  Builder& b = s.b;
  const Integers kernel = s.integers("kernel_shape");
  const Integers strides = s.has("strides") ? s.integers("strides") : Integers(kernel.size(), 1);
  const Integers pads = s.has("pads") ? s.integers("pads") : Integers(2 * kernel.size());
  Integers factors = {1, 1};
  Integers extra = {0, 0};
  for (size_t i = 0; i < kernel.size(); ++i) {
    factors.push_back(strides.at(i));
    extra.push_back(kernel[i] - strides.at(i) - pads.at(i) - pads.at(kernel.size() + i));
  }
  // As in ONNX Runtime and PyTorch, the indices count through the output, whatever its shape.
  Value* sizes = s.is_given(2)
                     ? s.indices(2)
                     : Term(b, b.shape_of(s.input(0))) * Term(b, b.integers(factors)) + Term(b, b.integers(extra));
  Value* flat = b.integers({-1});
  Value* zeros = b.reshape(b.expand(b.scalar(0, s.input(0)->type), sizes), flat);
  s.set(b.reshape(b.add(format::ScatterT{{}, format::Indexing::Elements},
                        {zeros, b.reshape(s.indices(1), flat), b.reshape(s.input(0), flat)}),
                  sizes));
}

}  // namespace

Importers detection_importers() {
  return {{"AffineGrid", affine_grid},
          {"GridSample", grid_sample, "One to three spatial axes."},
          {"MaxRoiPool", max_roi_pool, "No float64."},
          {"MaxUnpool", max_unpool},
          {"NonMaxSuppression", suppress},
          {"RoiAlign", roi_align, "No float64."},
          {"TopK", top_k},
          {"pith.RotatedNonMaxSuppression", suppress_rotated,
           "Pith's own [operator for boxes](lidar.md#the-pith-domain)."}};
}

}  // namespace pith::converter
