// Autoware's dialect: a pair node finds the neighbours, and convolutions read its outputs.
#include "converter/import/scope.h"
#include "converter/import/sparse/dialects.h"
#include "converter/import/sparse/sites.h"

namespace pith::converter {
namespace {

using format::SiteRule;

void find_pairs(Source& s) {
  s.ignore({"algo", "is_train"});
  const bool flags[] = {s.flag("subm"), s.flag("transpose")};
  SiteGeometry geometry = {flags[0]   ? SiteRule::Submanifold
                           : flags[1] ? SiteRule::Transposed
                                      : SiteRule::Regular,
                           triple(s, "ksize", 1),
                           triple(s, "stride", 1),
                           triple(s, "padding", 0),
                           triple(s, "dilation", 1),
                           triple(s, "out_padding", 0)};
  if (geometry.is_pointwise() && geometry.pads == Triple{}) geometry.rule = SiteRule::Submanifold;
  const Triple declared_grid = triple(s, "spatial_shape", 0);
  const Sites sites = sites_of(s, s.input(0), declared_grid, s.small("batch_size"));
  const auto scatters = [](const onnx::Node& node) { return node.op_type.starts_with("Scatter"); };
  if (sites.grid != declared_grid && s.scope().context().options.outputs.empty() &&
      std::ranges::any_of(s.scope().context().model.graph.nodes, scatters)) {
    unsupported(
        "--grid cannot adapt the sizes that ordinary nodes use to densify; export the model again, or cut it with "
        "--outputs");
  }
  const Search search = search_neighbours(s, sites, geometry);
  s.set(0, search.outputs.coordinates);
  // The other outputs are private to the convolutions, so the map stands for all of them.
  for (size_t i = 1; i < s.output_count(); ++i) s.set(i, search.map);
}

void autoware_convolution(Source& s) {
  s.ignore({"is_subm", "is_train", "algo", "act_alpha", "act_beta"});
  if (s.real("output_scale", 1) != 1 || s.real("output_add_scale", 0) != 0)
    unsupported("it scales its output, as an int8 layer does");
  Value* map = s.input(2);
  const auto& searches = s.scope().context().sparse.searches;
  const auto search = std::ranges::find(searches, map, [](const auto& entry) { return entry.second.map; });
  if (search == searches.end() || s.input(3) != map || s.input(4) != map)
    invalid("its pairs do not come from one pair node");
  s.set(spconv_layer(s.b, s.input(0), s.input(1), nullptr, search->second.geometry, map));
}

}  // namespace

Importers autoware_importers() {
  constexpr std::string_view kDialect = "Autoware's dialect of sparse convolution. No int8.";
  return {{"autoware.GetIndicePairs", find_pairs, kDialect},
          {"autoware.GetIndicePairsImplicitGemm", find_pairs, kDialect},
          {"autoware.ImplicitGemm", autoware_convolution, kDialect},
          {"autoware.IndiceConv", autoware_convolution, kDialect}};
}

}  // namespace pith::converter
