// The dialect of NVIDIA's Lidar_AI_Solution, in ONNX's own domain. The batch is 1, and the graph has no coordinates.

#include "converter/import/scope.h"
#include "converter/import/sparse/dialects.h"
#include "converter/import/sparse/sites.h"

namespace pith::converter {
namespace {

using format::SiteRule;

Search search_of(Source& s, const Sites& sites, SiteGeometry& geometry) {
  auto& rulebooks = s.scope().context().sparse.rulebooks;
  const std::string_view rulebook = s.string("rulebook", "");
  if (geometry.is_pointwise()) geometry.rule = SiteRule::Submanifold;
  if (geometry.rule != SiteRule::Inverse) {
    const Search search = search_neighbours(s, sites, geometry);
    if (geometry.rule != SiteRule::Submanifold) rulebooks[rulebook] = search;
    return search;
  }
  if (rulebook.empty() || !rulebooks.contains(rulebook))
    invalid("it is an inverse layer, but no earlier strided layer has its rulebook ", in_quotes(rulebook));
  const Search& partner = rulebooks.at(rulebook);
  if (partner.outputs.coordinates != sites.coordinates)
    invalid("its input does not have the sites that the layer with rulebook ", in_quotes(rulebook), " made");
  return search_backwards(s, partner.inputs, partner.geometry, sites.coordinates);
}

void nvidia_convolution(Source& s) {
  s.ignore(
      {"in_channels", "out_channels", "ndim", "output_spatial_shape", "input_shape", "output_shape", "output_bound"});
  if (s.integer("groups", 1) != 1) unsupported("a sparse layer has only one group");
  s.choice("precision", {"fp16"});
  s.choice("output_precision", {"fp16"});
  const bool flags[] = {s.flag("subm"), s.flag("inverse"), s.flag("transposed")};
  SiteGeometry geometry = read_geometry(s, flags[0]   ? SiteRule::Submanifold
                                           : flags[1] ? SiteRule::Inverse
                                           : flags[2] ? SiteRule::Transposed
                                                      : SiteRule::Regular);
  geometry.output_padding = triple(s, "output_padding", 0);
  const Triple grid = triple(s, "input_spatial_shape", 0);
  Value* added = s.scope().context().sparse.added_coordinates;
  if (!s.operand(0).sites && added == nullptr) unsupported("a sparse layer must be in the main graph");
  const Search search = search_of(s, s.operand(0).sites ? *s.operand(0).sites : sites_of(s, added, grid, 1), geometry);

  Value* result = spconv_layer(s.b, s.input(0), s.input(1), s.optional(2), geometry, search.map);
  if (s.string("activation", "None") == "LeakyReLU") unsupported("the file does not have the slope of its LeakyReLU");
  const size_t activation = s.choice("activation", {"None", "ReLU", "Sigmoid"});
  if (activation == 1) result = s.b.unary(format::UnaryKind::Clamp, result, 0, HUGE_VALF);
  if (activation == 2) result = s.b.unary(format::UnaryKind::Sigmoid, result);
  set_rows(s, result, s.operand(0).type, search.outputs);
}

void set_dense(Source& s, Value* result, const Integers& shape_in_the_file) {
  s.scope().context().sparse.shapes_in_the_file[result] = shape_in_the_file;
  s.set(result);
}

Integers shape_in_the_file(Source& s) {
  const auto& shapes = s.scope().context().sparse.shapes_in_the_file;
  const auto known = shapes.find(s.input(0));
  return known != shapes.end() && std::ssize(known->second) == s.input(0)->rank() ? known->second : Integers();
}

void nvidia_scatter_dense(Source& s) {
  s.ignore({"format", "input_spatial_shape"});
  set_dense(s, densify(s.b, s.input(0), carried_sites(s, 0)), s.integers("output_shape"));
}

// The sizes that join the same axes of `now` as `sizes` do of `before`.
Integers regrouped(const Integers& sizes, const Integers& before, const Shape& now) {
  Integers result;
  size_t axis = 0;
  for (const int64_t size : sizes) {
    int64_t joined = 1;
    result.push_back(1);
    const size_t end = before.size() - std::min(before.size(), sizes.size() - result.size());
    for (const size_t start = axis;
         axis < end && (joined < size || axis == start || (before[axis] == 1 && result.size() == 2)); ++axis) {
      joined = runtime::capped_product(joined, std::max<int64_t>(before[axis], 0));
      result.back() *= now[static_cast<int64_t>(axis)];
    }
    if (joined != size) unsupported("--grid cannot adapt its fixed sizes; cut the graph before it with --outputs");
  }
  return result;
}

}  // namespace

bool import_nvidia_reshape(Source& s) {
  if (!s.has("dims")) return false;
  const Integers sizes = s.integers("dims");
  const Integers before = shape_in_the_file(s);
  const bool adapts = s.scope().context().options.grid && !before.empty() && s.input(0)->has_static_shape() &&
                      !std::ranges::equal(before, *s.input(0)->shape);
  set_dense(s, s.b.reshape(s.input(0), s.b.integers(adapts ? regrouped(sizes, before, *s.input(0)->shape) : sizes)),
            sizes);
  return true;
}

bool import_nvidia_transpose(Source& s) {
  if (!s.has("dims")) return false;
  const Permutation permutation = s.smalls("dims");
  Value* result = s.b.add(format::TransposeT{{}, permutation}, {s.input(0)});
  const Integers before = shape_in_the_file(s);
  Integers after;
  for (size_t i = 0; i < permutation.size() && !before.empty(); ++i) after.push_back(before.at(permutation[i]));
  set_dense(s, result, after);
  return true;
}

Importers nvidia_importers() {
  constexpr std::string_view kDialect =
      "NVIDIA's dialect of sparse convolution. No int8, and no LeakyReLU, whose slope the file lacks.";
  return {{"ScatterDense", nvidia_scatter_dense, kDialect}, {"SparseConvolution", nvidia_convolution, kDialect}};
}

}  // namespace pith::converter
