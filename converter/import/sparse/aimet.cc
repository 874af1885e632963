// AIMET's dialect, in the domain "spconv". Every layer is a regular one.
#include "converter/import/scope.h"
#include "converter/import/sparse/dialects.h"
#include "converter/import/sparse/sites.h"

namespace pith::converter {
namespace {

// The first layer has no batch size of its own.
int32_t batch_of_model(Source& s) {
  for (const onnx::Node& node : s.scope().context().model.graph.nodes) {
    const onnx::Attribute* size =
        s.scope().attribute(node, node.op_type == "ScatterDense" ? "output_shape" : "batch_size");
    if (node.domain == "spconv" && size != nullptr && !size->integers.empty())
      return static_cast<int32_t>(std::clamp<int64_t>(size->integers[0], 0, INT32_MAX));
  }
  return 1;
}

// Every site of a dense tensor is active.
std::pair<Value*, Sites> from_dense(Source& s, const Triple& declared_grid) {
  Builder& b = s.b;
  if (rank_of(s.input(0)) != 5) invalid("its input is neither sparse nor of rank 5");
  Value* dense = b.transpose(s.input(0), to_channels_last(5));
  Sites sites = {nullptr, declared_grid, batch_of_model(s)};
  for (int i = 0; i < 4; ++i) {
    const Dim size = (*dense->shape)[i];
    if (runtime::is_known(size))
      (i == 0 ? sites.batch : sites.grid[i - 1]) = static_cast<int32_t>(std::min<Dim>(size, INT32_MAX));
  }
  Value* everywhere = b.expand(b.scalar(1, Element::kBool), b.slice(b.shape_of(dense), 0, 0, 4));
  sites.coordinates = b.cast(b.add(format::NonZeroT{}, {everywhere}), Element::kInt32);
  return {b.flatten(dense, 4), sites};
}

void aimet_convolution(Source& s) {
  s.ignore({"in_channels", "out_channels", "ndim", "spatial_shape", "batch_size", "input_shape", "output_bound",
            "rulebook"});
  s.choice("activation", {"None"});
  if (s.integer("groups", 1) != 1) unsupported("a sparse layer has only one group");
  const Triple grid = triple(s, "input_spatial_shape", 0);
  const size_t weights = s.input(1)->rank() == 5 ? 1 : 2;
  Value* features = s.input(weights - 1);
  Sites sites;
  if (weights == 2) {
    sites = sites_of(s, s.input(0), grid, batch_of_model(s));
  } else if (s.operand(0).sites) {
    sites = *s.operand(0).sites;
  } else {
    std::tie(features, sites) = from_dense(s, grid);
  }
  SiteGeometry geometry = read_geometry(s, format::SiteRule::Regular);
  if (geometry.is_pointwise()) geometry.rule = format::SiteRule::Submanifold;
  const Search search = search_neighbours(s, sites, geometry);
  set_rows(s, spconv_layer(s.b, features, s.input(weights), s.optional(weights + 1), geometry, search.map),
           s.operand(weights - 1).type, search.outputs);
}

void aimet_scatter_dense(Source& s) {
  s.ignore({"format", "input_spatial_shape", "output_shape"});
  s.set(densify(s.b, s.input(0), carried_sites(s, 0)));
}

}  // namespace

Importers aimet_importers() {
  constexpr std::string_view kDialect = "AIMET's dialect of sparse convolution.";
  return {{"spconv.ScatterDense", aimet_scatter_dense, kDialect},
          {"spconv.SparseConvolution", aimet_convolution, kDialect}};
}

}  // namespace pith::converter
