// The domain "pith", which pith.spconv.export writes. docs/lidar.md defines it.
#include "converter/import/scope.h"
#include "converter/import/sparse/dialects.h"
#include "converter/import/sparse/sites.h"

namespace pith::converter {
namespace {

using format::SiteRule;

Sites sites_at(Source& s, size_t input) {
  return sites_of(s, s.input(input), triple(s, "grid", 0), s.small("batch_size"));
}

Search search_of(Source& s) {
  SiteGeometry geometry =
      read_geometry(s, s.choice<SiteRule>("rule", {"submanifold", "regular", "transposed", "inverse"}));
  geometry.output_padding = triple(s, "output_padding", 0);
  if (geometry.rule != SiteRule::Inverse) return search_neighbours(s, sites_at(s, 1), geometry);
  geometry.rule = SiteRule::Regular;
  return search_backwards(s, sites_at(s, 4), geometry, s.input(1));
}

void pith_convolution(Source& s) {
  const Search search = search_of(s);
  s.set(s.b.add(format::SparseConvT{}, {s.input(0), s.input(2), s.optional(3), nullptr, search.map}));
  s.set(1, search.outputs.coordinates);
}

template <bool kAverage>
void pith_pool(Source& s) {
  const Search search = search_of(s);
  s.set(s.b.add(format::SparsePoolT{{}, kAverage}, {s.input(0), search.map}));
  s.set(1, search.outputs.coordinates);
}

}  // namespace

Importers pith_sparse_importers() {
  constexpr std::string_view kDialect = "Pith's own [sparse operators](lidar.md#the-pith-domain).";
  return {{"pith.SparseConv", pith_convolution, kDialect},
          {"pith.SparseAveragePool", pith_pool<true>, kDialect},
          {"pith.SparseMaxPool", pith_pool<false>, kDialect},
          {"pith.SparseToDense", [](Source& s) { s.set(densify(s.b, s.input(0), sites_at(s, 1))); }, kDialect}};
}

}  // namespace pith::converter
