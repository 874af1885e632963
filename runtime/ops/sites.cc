#include "runtime/ops/sites.h"

#include "runtime/ops/window.h"

namespace pith::runtime {

Status check_triple(const Call& call, const char* name, const flatbuffers::Vector<int32_t>* list, int least) {
  PITH_TRY(call.require(size_of(list) == 3, "has {} {}, but needs 3", {size_of(list), name}));
  return check_entries(call, name, list, least);
}

Status check_grids(const Call& call, const kernels::Window& window) {
  const auto& [depth, height, width] = window.axes;
  const Shape input = {depth.input, height.input, width.input};
  const Shape output = {depth.output, height.output, width.output};
  PITH_TRY(call.require(window.batch >= 1, "cannot have a batch of {}", {window.batch}));
  PITH_TRY(call.require(std::ranges::min(output) >= 1, "the grid {} is too small for its kernel", {input}));
  if (std::ranges::max(output) <= kLargestWindow && kernels::KeyLayout(window).bits() <= 62) return Status::kOk;
  return call.error->fail(Status::kUnsupported, "{} grids of {} have too many cells to number", {window.batch, output});
}

Status check_coordinates(const Call& call, const Shape& coordinates) {
  PITH_TRY(call.require(coordinates.rank == 2 && !conflict(coordinates[1], 4),
                        "its coordinates have shape {}, but must be [N,4]: the batch, then the cell", {coordinates}));
  return call.require(coordinates[0] <= kernels::kMostSites, "has {} sites, but the limit is {}",
                      {coordinates[0], kernels::kMostSites});
}

Status check_features(const Call& call, const Shape& features, Dim sites) {
  PITH_TRY(call.require(features.rank == 2, "its features have shape {}, but must be [N,C]", {features}));
  if (!conflict(features[0], sites)) return Status::kOk;
  return call.fail(
      "row {} has no {}: there are {} rows of features and {} of coordinates",
      {std::min(features[0], sites), features[0] < sites ? "features" : "coordinates", features[0], sites});
}

Status read_sites(const Call& call, const Tensor& coordinates, const kernels::Window& window, bool are_outputs,
                  std::byte* memory, kernels::Sites& sites) {
  Shape grid;
  for (const kernels::WindowAxis& axis : window.axes) grid.push_back(are_outputs ? axis.output : axis.input);
  const auto [row, twin] = kernels::sort_sites(kernels::KeyLayout(window), {window.batch, grid[0], grid[1], grid[2]},
                                               coordinates.as<int32_t>(), coordinates.shape[0], memory, sites);
  if (row < 0) return Status::kOk;
  const int32_t* at = coordinates.as<int32_t>() + 4 * row;
  const Shape site = {at[0], at[1], at[2], at[3]};
  if (twin >= 0) return call.fail("row {} of the coordinates, {}, is a duplicate of row {}", {row, site, twin});
  if (site[0] < 0 || site[0] >= window.batch)
    return call.fail("row {} of the coordinates, {}, is outside the batch of {}", {row, site, window.batch});
  return call.fail("row {} of the coordinates, {}, is outside the grid {}", {row, site, grid});
}

}  // namespace pith::runtime
