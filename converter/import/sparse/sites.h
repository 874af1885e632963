// What the dialects of sparse convolution share. They all mean what spconv means.
#pragma once

#include <array>
#include <map>

#include "converter/import/source.h"

namespace pith::converter {

using Triple = std::array<int32_t, 3>;

// The active sites that go with rows of features.
struct Sites {
  Value* coordinates = nullptr;
  Triple grid = {};
  int32_t batch = 1;
};

struct SiteGeometry {
  format::SiteRule rule = format::SiteRule::Regular;
  Triple kernel = {1, 1, 1};
  Triple strides = {1, 1, 1};
  Triple pads = {};
  Triple dilations = {1, 1, 1};
  Triple output_padding = {};

  // spconv runs such a layer as a matrix product, which keeps the sites and reads the weights as [inputs, outputs].
  [[nodiscard]] bool is_pointwise() const {
    return kernel == Triple{1, 1, 1} && (rule == format::SiteRule::Submanifold || strides == kernel);
  }
  auto operator<=>(const SiteGeometry&) const = default;
};

// One neighbour search.
struct Search {
  Sites inputs;
  SiteGeometry geometry;
  Value* map = nullptr;
  Sites outputs;
};

// What the sparse nodes of one model know of each other.
struct SparseContext {
  std::map<std::tuple<Value*, Triple, int32_t, SiteGeometry>, Search> searches;
  std::map<Value*, Triple> grids;                       // Of coordinates that a layer has read or made.
  std::map<std::string_view, Search> rulebooks;         // NVIDIA's names for searches.
  std::map<const Value*, Integers> shapes_in_the_file;  // Of NVIDIA's dense values, which --grid may have changed.
  Value* added_coordinates = nullptr;                   // The input that NVIDIA's dialect lacks.
  bool used_grid_option = false;
};

// A list attribute of up to three sizes, aligned to the right. The fallback fills the rest.
Triple triple(Source& s, std::string_view name, int32_t fallback);
// The attributes kernel_size, stride, padding and dilation.
SiteGeometry read_geometry(Source& s, format::SiteRule rule);

// The sites of coordinates for which the node declares this grid. --grid replaces it at the first layer, and from there
// on each grid follows from the one before.
Sites sites_of(Source& s, Value* coordinates, Triple declared_grid, int32_t batch);

// Equal searches give the same values.
Search search_neighbours(Source& s, const Sites& inputs, SiteGeometry geometry);
// Back from a regular search's outputs, now at `coordinates`, to its inputs.
Search search_backwards(Source& s, const Sites& partner_inputs, const SiteGeometry& partner_geometry,
                        Value* coordinates);

// Takes the weights as spconv stores them.
Value* spconv_layer(Builder& b, Value* features, Value* weights, Value* bias, const SiteGeometry& geometry, Value* map);
// Gives [batch, channels, grid...].
Value* densify(Builder& b, Value* features, const Sites& sites);

// Sets the first output to rows that carry their sites along.
void set_rows(Source& s, Value* features, Element type, const Sites& sites);
// The sites that an input carries. Throws if it is an ordinary tensor.
const Sites& carried_sites(Source& s, size_t input);

}  // namespace pith::converter
