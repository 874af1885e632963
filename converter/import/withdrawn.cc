// The experimental operators that ONNX withdrew in version 1.5. Old files still have them, and ONNX Runtime runs most.
#include "converter/import/formulas.h"
#include "converter/import/importers.h"
#include "converter/ir/control.h"

namespace pith::converter {
namespace {

void scale_image(Source& s) {
  const Term x = term(s, 0) * s.real("scale", 1);
  const std::vector<float> bias = s.reals("bias");
  s.set(bias.empty() ? x : x + along_channels(s.b, s.b.cast(float_list(s.b, bias), x->type), x));
}

// The border is left, top, right and bottom. A `scale` is the result's height and width, and replaces the last two.
void crop_image(Source& s) {
  Builder& b = s.b;
  const std::vector<int32_t> border = s.smalls("border");
  if (border.size() != 4 || std::ranges::min(border) < 0) invalid("its border must be four sizes");
  Value* x = b.with_rank(s.input(0), 4);
  Value* axes = b.integers({2, 3});
  const Term sizes(b, b.gather(b.shape_of(x), axes));
  const Term starts(b, b.integers({border[1], border[0]}));
  const Term ends = s.has("scale") ? starts + Term(b, b.integers(s.integers("scale")))
                                   : sizes - Term(b, b.integers({border[3], border[2]}));
  const Term fits = starts.at_most(ends).with(BinaryKind::And, ends.at_most(sizes)).reduce(ReduceKind::Min, nullptr);
  s.set(b.add(format::SliceT{}, {require(b, x, fits, "its crop does not fit its input"), starts, ends, axes}));
}

void constant_fill(Source& s) {
  Builder& b = s.b;
  Value* sizes = b.integers(s.integers("shape"));
  const bool is_shape = s.flag("input_as_shape");
  if (s.is_given(0)) sizes = is_shape ? b.cast(s.input(0), Element::kInt64) : b.shape_of(s.input(0));
  const Operand element = carry(b, b.scalar(s.real("value", 0), onnx::element_type(s.integer("dtype", 1))));
  s.set(0, b.expand(element.value, b.concat({sizes, b.integers(s.integers("extra_shape"))})), element.type);
}

void dynamic_slice(Source& s) {
  s.set(s.b.add(format::SliceT{}, {s.input(0), s.indices(1), s.indices(2), s.optional_indices(3)}));
}

}  // namespace

Importers withdrawn_importers() {
  return {
      {"Affine", [](Source& s) { s.set(term(s, 0) * s.real("alpha", 1) + s.real("beta", 0)); }},
      {"ConstantFill", constant_fill},
      {"Crop", crop_image},
      {"DynamicSlice", dynamic_slice},
      {"ImageScaler", scale_image},
      {"ParametricSoftplus",
       [](Source& s) { s.set((term(s, 0) * s.real("beta")).apply(UnaryKind::Softplus) * s.real("alpha")); }},
      {"Scale", [](Source& s) { s.set(term(s, 0) * s.real("scale", 1)); }},
      {"ScaledTanh", [](Source& s) { s.set((term(s, 0) * s.real("beta")).apply(UnaryKind::Tanh) * s.real("alpha")); }},
  };
}

}  // namespace pith::converter
