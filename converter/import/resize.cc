// Resize, and Upsample before it.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"

namespace pith::converter {
namespace {

using format::Interpolation;

Value* unless_empty(Value* list) {
  return list != nullptr && list->has_static_shape() && list->shape->count() == 0 ? nullptr : list;
}

// Integers are interpolated as float32, then rounded; a byte's overshoot saturates.
Value* add_resize(Builder& b, const format::ResizeT& method, std::vector<Value*> inputs) {
  const Element type = inputs[0]->type;
  const bool only_copies =
      method.interpolation == Interpolation::Nearest && method.coordinates != format::Coordinates::CropAndResize;
  if (only_copies || is_float(type) || type == Element::kInt64 || type == Element::kUint64)
    return b.add(method, inputs);
  inputs[0] = b.cast(inputs[0], Element::kFloat32);
  Term result = Term(b, b.add(method, inputs)).apply(UnaryKind::Round);
  if (type == Element::kUint8) result = result.apply(UnaryKind::Clamp, 0, 255);
  if (type == Element::kInt8) result = result.apply(UnaryKind::Clamp, -128, 127);
  return result.to(type);
}

void old_resize(Source& s) {
  format::ResizeT method;
  method.interpolation =
      s.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Interpolation::Nearest : Interpolation::Linear;
  method.coordinates = format::Coordinates::Asymmetric;
  const std::vector<float> listed = s.has("width_scale")
                                        ? std::vector<float>{1, 1, s.real("height_scale"), s.real("width_scale")}
                                        : s.reals("scales");
  const Term scales(s.b, s.opset < 9 ? float_list(s.b, listed) : s.input(1));
  if (method.interpolation == Interpolation::Linear) {
    s.set(add_resize(s.b, method, {s.input(0), scales}));
    return;
  }
  // The nearest element is the next one along axes that shrink, and the previous one along those that grow.
  Value* x = s.input(0);
  for (const BinaryKind part : {BinaryKind::Min, BinaryKind::Max}) {
    const Term factors = scales.with(part, scales.number(1));
    if (factors->constant &&
        std::ranges::all_of(factors->constant->as<float>(), [](float factor) { return factor == 1; }))
      continue;
    method.rounding = part == BinaryKind::Min ? format::Rounding::Up : format::Rounding::Down;
    x = add_resize(s.b, method, {x, factors});
  }
  s.set(x);
}

void resize(Source& s) {
  if (s.opset < 11) {
    old_resize(s);
    return;
  }
  format::ResizeT method;
  method.interpolation = s.choice<Interpolation>("mode", {"nearest", "linear", "cubic"});
  method.coordinates = s.choice<format::Coordinates>(
      "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  method.rounding =
      s.choice<format::Rounding>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.aspect_ratio =
      s.choice<format::AspectRatio>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  method.antialias = s.flag("antialias");
  method.exclude_outside = s.flag("exclude_outside");
  method.cubic_a = s.real("cubic_coeff_a", -0.75F);
  method.extrapolation = s.real("extrapolation_value", 0);
  Value* region = unless_empty(s.optional(1));
  region = region != nullptr && method.coordinates == format::Coordinates::CropAndResize
               ? s.b.cast(region, Element::kFloat32)
               : nullptr;
  Value* axes = s.has("axes") ? s.b.integers(s.integers("axes")) : nullptr;
  s.set(add_resize(s.b, method,
                   {s.input(0), unless_empty(s.optional(2)), unless_empty(s.optional_indices(3)), region, axes}));
}

}  // namespace

Importers resize_importers() {
  constexpr std::string_view kLimits = "64-bit types only in nearest mode.";
  return {{"Resize", resize, kLimits}, {"Upsample", old_resize, kLimits}};
}

}  // namespace pith::converter
