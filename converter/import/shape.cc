// Operators that read or change only a shape.
#include "converter/import/formulas.h"
#include "converter/import/sparse/dialects.h"

namespace pith::converter {
namespace {

void shape(Source& s) {
  Value* sizes = s.b.shape_of(s.input(0));
  s.set(s.has("start") || s.has("end") ? s.b.slice(sizes, 0, s.integer("start", 0), s.integer("end", kToTheEnd))
                                       : sizes);
}

void reshape_tensor(Source& s) {
  if (import_nvidia_reshape(s)) return;
  Value* sizes = s.opset < 5 && !s.is_given(1) ? s.b.integers(s.integers("shape")) : s.indices(1);
  s.set(s.b.add(format::ReshapeT{{}, s.flag("allowzero")}, {s.input(0), sizes}));
}

void unsqueeze(Source& s) {
  Value* axes = s.moved_list("axes", 1, 13);
  if (axes == nullptr) invalid("it has no axes");
  s.set(s.b.add(format::UnsqueezeT{}, {s.input(0), axes}));
}

}  // namespace

Importers shape_importers() {
  return {
      {"Flatten", [](Source& s) { s.set(s.b.flatten(s.input(0), s.small("axis", 1))); }},
      {"Reshape", reshape_tensor},
      {"Shape", shape},
      {"Size", [](Source& s) { s.set(s.b.reduce(ReduceKind::Product, s.b.shape_of(s.input(0)), nullptr, false)); }},
      {"Squeeze", [](Source& s) { s.set(s.b.add(format::SqueezeT{}, {s.input(0), s.moved_list("axes", 1, 13)})); }},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace pith::converter
