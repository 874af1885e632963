#include "kernels/voxel/neighbours.h"

#include "runtime/ops/sites.h"

namespace pith::runtime {
namespace {

using format::SiteRule;

bool makes_sites(SiteRule rule) { return rule == SiteRule::Regular || rule == SiteRule::Transposed; }

kernels::SiteWindow window_of(const format::Neighbours& search) {
  kernels::SiteWindow window = {{search.batch()}, search.rule() >= SiteRule::Transposed};
  for (flatbuffers::uoffset_t i = 0; i < 3; ++i) {
    kernels::WindowAxis& axis = window.axes[i] = {search.grid()->Get(i),      0,
                                                  search.kernel()->Get(i),    search.strides()->Get(i),
                                                  search.dilations()->Get(i), search.pads()->Get(i)};
    axis.output = search.rule() == SiteRule::Submanifold
                      ? axis.input
                      : output_cells(axis, search.rule() == SiteRule::Transposed, search.output_padding()->Get(i));
    if (search.rule() == SiteRule::Inverse) std::swap(axis.input, axis.output);
  }
  return window;
}

Status check(Call& call) {
  constexpr int64_t kMostTaps = 1 << 15;
  const auto& search = call.as<format::Neighbours>();
  PITH_TRY(call.require(is_valid(search.rule()) && call.outputs.size() == (makes_sites(search.rule()) ? 2 : 1) &&
                            (call.optional(1) != nullptr) == (search.rule() == SiteRule::Inverse),
                        "its rule does not fit its operands"));
  PITH_TRY(check_triple(call, "grid sizes", search.grid(), 1));
  PITH_TRY(check_triple(call, "kernel sizes", search.kernel(), 1));
  PITH_TRY(check_triple(call, "strides", search.strides(), 1));
  PITH_TRY(check_triple(call, "dilations", search.dilations(), 1));
  PITH_TRY(check_triple(call, "pads", search.pads(), 0));
  PITH_TRY(check_triple(call, "output paddings", search.output_padding(), 0));
  const kernels::SiteWindow window = window_of(search);
  const auto& axes = window.axes;
  if (capped_product(axes[0].kernel * axes[1].kernel, axes[2].kernel) > kMostTaps)
    return call.error->fail(Status::kUnsupported, "its kernel has more than {} taps", {kMostTaps});
  PITH_TRY(call.require(std::min({axes[0].input, axes[1].input, axes[2].input}) >= 1,
                        "its grid is too small for its kernel"));
  call.output().type = Element::kNeighbourMap;
  return check_grids(call, window);
}

Status infer(Call& call) {
  const auto& search = call.as<format::Neighbours>();
  for (const Tensor* coordinates : call.inputs) {
    if (coordinates != nullptr) PITH_TRY(check_coordinates(call, coordinates->shape));
  }
  if (call.symbols == nullptr) return Status::kOk;
  const Dim outputs = makes_sites(search.rule()) ? call.symbols->fresh()
                                                 : call.input(search.rule() == SiteRule::Inverse ? 1 : 0).shape[0];
  call.outputs.back()->shape = {outputs, 4};
  call.output().shape = {outputs, window_of(search).taps()};
  return Status::kOk;
}

Status sorted_input(const Call& call, size_t input, const kernels::Window& window, kernels::Sites& sites) {
  std::byte* memory = nullptr;
  PITH_TRY(call.workspace(input, kernels::sort_sites_bytes(call.input(input).shape[0]), memory));
  return read_sites(call, call.input(input), window, input == 1, memory, sites);
}

Status make_sites(const Call& call, const kernels::SiteWindow& window, kernels::Sites& sites) {
  const kernels::KeyLayout layout(window);
  for (int axis = 0; axis < 3; ++axis) {
    std::byte* memory = nullptr;
    PITH_TRY(call.workspace(1 + axis % 2, kernels::spread_sites_bytes(window, axis, std::ssize(sites.keys)), memory));
    sites = kernels::spread_sites(layout, window, axis, sites, memory);
    PITH_TRY(check_coordinates(call, {std::ssize(sites.keys), 4}));
  }
  PITH_TRY(call.size_output(1, {std::ssize(sites.keys), 4}));
  kernels::write_coordinates(layout, sites, call.output(1).as<int32_t>());
  return Status::kOk;
}

Status run(Call& call) {
  const auto& search = call.as<format::Neighbours>();
  const kernels::SiteWindow window = window_of(search);
  PITH_TRY(infer(call));
  kernels::Sites inputs;
  PITH_TRY(sorted_input(call, 0, window, inputs));
  kernels::Sites outputs = inputs;
  if (search.rule() == SiteRule::Inverse) PITH_TRY(sorted_input(call, 1, window, outputs));
  if (makes_sites(search.rule())) PITH_TRY(make_sites(call, window, outputs));

  Tensor& map = call.output();
  map.shape = {std::ssize(outputs.keys), window.taps()};
  PITH_TRY(map.storage.reserve(*call.allocator, kernels::neighbour_map_bytes(map.shape[0], map.shape[1]), *call.error));
  map.data = map.storage.data();
  kernels::find_neighbours(*call.machine, kernels::KeyLayout(window), window, inputs, outputs, map.storage.data());
  return Status::kOk;
}

}  // namespace

extern const Op kNeighboursOp = {.operands = {kCoordinates, kCoordinates | kOptional},
                                 .most_outputs = 2,
                                 .traits = kSizesItself,
                                 .check = check,
                                 .infer = infer,
                                 .run = run};

}  // namespace pith::runtime
