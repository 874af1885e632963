#include "converter/import/sparse/sites.h"

#include "converter/import/scope.h"
#include "runtime/ops/sites.h"

namespace pith::converter {
namespace {

using format::SiteRule;

std::vector<int32_t> listed(const Triple& sizes) { return {sizes.begin(), sizes.end()}; }

format::NeighboursT table_of(const Sites& sites, const SiteGeometry& geometry) {
  return {{},
          geometry.rule,
          sites.batch,
          listed(sites.grid),
          listed(geometry.kernel),
          listed(geometry.strides),
          listed(geometry.dilations),
          listed(geometry.pads),
          listed(geometry.output_padding)};
}

SiteGeometry as_submanifold(SiteGeometry geometry) {
  geometry = {SiteRule::Submanifold, geometry.kernel, {1, 1, 1}, {}, geometry.dilations};
  for (size_t i = 0; i < 3; ++i) {
    if (geometry.kernel[i] % 2 == 0) invalid("a submanifold kernel must have odd sizes, not ", geometry.kernel[i]);
    geometry.pads[i] = static_cast<int32_t>(
        std::clamp<int64_t>(int64_t{geometry.kernel[i] / 2} * geometry.dilations[i], -1, INT32_MAX));
  }
  return geometry;
}

}  // namespace

Triple triple(Source& s, std::string_view name, int32_t fallback) {
  const std::vector<int32_t> list = s.smalls(name);
  if (list.size() > 3) unsupported("it has ", list.size(), " spatial axes, but Pith takes up to three");
  Triple sizes = {fallback, fallback, fallback};
  std::ranges::copy_backward(list, sizes.end());
  return sizes;
}

SiteGeometry read_geometry(Source& s, SiteRule rule) {
  if (!s.has("kernel_size")) invalid("it has no kernel_size");
  return {rule, triple(s, "kernel_size", 1), triple(s, "stride", 1), triple(s, "padding", 0), triple(s, "dilation", 1)};
}

Sites sites_of(Source& s, Value* coordinates, Triple declared_grid, int32_t batch) {
  if (coordinates->type != Element::kInt32 && coordinates->type != Element::kInt64)
    invalid("its coordinates must be integers, not ", coordinates->type);
  ImportContext& context = s.scope().context();
  if (const auto known = context.sparse.grids.find(coordinates);
      context.options.grid && known != context.sparse.grids.end()) {
    declared_grid = known->second;
  } else if (context.options.grid) {
    if (context.sparse.used_grid_option)
      unsupported("--grid cannot tell the grid of its coordinates, which no sparse layer made");
    declared_grid = context.sparse.grids[coordinates] = *context.options.grid;
    context.sparse.used_grid_option = true;
  }
  if (coordinates->type == Element::kInt32) return {coordinates, declared_grid, batch};
  // Wrapping around could bring a wrong coordinate into the grid.
  Value* bounded = s.b.binary(format::BinaryKind::Min, coordinates, s.b.integer(INT32_MAX));
  bounded = s.b.cast(s.b.binary(format::BinaryKind::Max, bounded, s.b.integer(INT32_MIN)), Element::kInt32);
  return {bounded, context.sparse.grids[bounded] = declared_grid, batch};
}

Search search_neighbours(Source& s, const Sites& inputs, SiteGeometry geometry) {
  if (geometry.rule == SiteRule::Submanifold) geometry = as_submanifold(geometry);
  SparseContext& context = s.scope().context().sparse;
  const auto key = std::tuple(inputs.coordinates, inputs.grid, inputs.batch, geometry);
  if (context.searches.contains(key)) return context.searches.at(key);
  const bool keeps_sites = geometry.rule == SiteRule::Submanifold;
  const std::vector<Value*> results = s.b.add(table_of(inputs, geometry), {inputs.coordinates}, keeps_sites ? 1 : 2);
  Sites outputs = inputs;
  for (size_t i = 0; !keeps_sites && i < 3; ++i) {
    const kernels::WindowAxis axis = {
        inputs.grid[i], 0, geometry.kernel[i], geometry.strides[i], geometry.dilations[i], geometry.pads[i]};
    outputs.grid[i] = static_cast<int32_t>(
        runtime::output_cells(axis, geometry.rule == SiteRule::Transposed, geometry.output_padding[i]));
    outputs.coordinates = results[1];
  }
  context.grids[outputs.coordinates] = outputs.grid;
  return context.searches[key] = {inputs, geometry, results[0], outputs};
}

Search search_backwards(Source& s, const Sites& partner_inputs, const SiteGeometry& partner_geometry,
                        Value* coordinates) {
  if (partner_geometry.rule != SiteRule::Regular) unsupported("an inverse layer needs a regular layer as its partner");
  SiteGeometry geometry = partner_geometry;
  geometry.rule = SiteRule::Inverse;
  return {{},
          geometry,
          s.b.add(table_of(partner_inputs, geometry), {coordinates, partner_inputs.coordinates}),
          partner_inputs};
}

Value* spconv_layer(Builder& b, Value* features, Value* weights, Value* bias, const SiteGeometry& geometry,
                    Value* map) {
  if (!weights->has_static_shape() || weights->rank() != 5)
    unsupported("its weights must have a fixed shape [outputs, k0, k1, k2, inputs]");
  const Shape shape = *weights->shape;
  const Shape kernel = {geometry.kernel[0], geometry.kernel[1], geometry.kernel[2]};
  if (shape.slice(1, 4) != kernel) invalid("its weights of shape ", shape, " do not fit its ", kernel, " kernel");
  if (geometry.is_pointwise()) {
    Value* matrix = b.transpose(b.reshape(weights, b.integers({shape[4], shape[0]})), {1, 0});
    weights = b.unsqueeze(matrix, {1, 2, 3});
  }
  return b.add(format::SparseConvT{}, {features, weights, bias, nullptr, map});
}

Value* densify(Builder& b, Value* features, const Sites& sites) {
  Value* dense =
      b.add(format::DensifyT{{}, sites.batch, listed(sites.grid), {0, 1, 2, 3, 4}}, {features, sites.coordinates});
  return b.transpose(dense, {0, 4, 1, 2, 3});
}

void set_rows(Source& s, Value* features, Element type, const Sites& sites) {
  s.set(0, Operand{features, type, false, std::make_shared<Sites>(sites)});
}

const Sites& carried_sites(Source& s, size_t input) {
  if (!s.operand(input).sites) invalid("its input ", input, " does not come from a sparse layer");
  return *s.operand(input).sites;
}

}  // namespace pith::converter
