#include "kernels/tensor/transpose.h"
#include "runtime/ops/pixelwise.h"
#include "runtime/ops/strided.h"

namespace pith::runtime {
namespace {

std::span<const int32_t> permutation_of(const Call& call) {
  return span_of(call.as<format::Transpose>().permutation());
}

int source_axis(const Call& call, int axis) {
  return permutation_of(call).empty() ? call.input(0).rank() - 1 - axis : permutation_of(call)[axis];
}

Status check(Call& call) {
  const auto permutation = permutation_of(call);
  if (permutation.size() > kMaxRank)
    return call.error->fail(Status::kUnsupported, "has {} axes, but the limit is {}", {permutation.size(), kMaxRank});
  for (int axis = 0; axis < std::ssize(permutation); ++axis) {
    PITH_TRY(call.require(std::ranges::count(permutation, axis) == 1,
                          "its permutation does not have axis {} exactly once", {axis}));
  }
  return Status::kOk;
}

Status infer(Call& call) {
  const Shape& x = call.input(0).shape;
  const auto axes = std::ssize(permutation_of(call));
  PITH_TRY(call.require(axes == 0 || axes == x.rank, "needs an input of rank {}, not {}", {axes, x}));
  Shape& result = call.output().shape = x;
  for (int axis = 0; axis < x.rank; ++axis) result[axis] = x[source_axis(call, axis)];
  return Status::kOk;
}

Status prepare(Call& call) {
  Shape strides;
  for (int axis = 0; axis < call.input(0).rank(); ++axis)
    strides.push_back(call.input(0).layout().stride(source_axis(call, axis)));
  plan_strided(call, 0, strides);
  return Status::kOk;
}

// The lines are those of the side that is channels-last.
std::optional<Reach> reach(const Call& call, size_t /*input*/, Lines output) {
  if (source_axis(call, 0) != 0) return {};
  if (source_axis(call, call.input(0).rank() - 1) == 1) return Reach{output, source_axis(call, 1)};
  int axis = 1;
  while (source_axis(call, axis) != 1) ++axis;
  return Reach{output, 1, axis};
}

// A picture on its way to channels-last. With more planes, bands would read each in too short pieces.
bool bands(const Call& call, Bands& result) {
  constexpr Dim kMostPlanes = 4;
  return std::ranges::equal(permutation_of(call), std::array{0, 2, 3, 1}) && call.input(0).shape[1] <= kMostPlanes &&
         gathering_bands(call, result);
}

void run_band(const Call& call, const Band& band) {
  const Shape& x = call.input(0).shape;
  const int64_t in_image = band.offset % x.stride(0);
  kernels::transpose(band.machine.cpu, x[1], band.window.output_pixels(),
                     call.input(0).as<float>() + (band.offset - in_image + in_image / x[1]), x.stride(1),
                     static_cast<float*>(band.output), x[1]);
}

}  // namespace

extern const Op kTransposeOp = {.operands = {kAnyType},
                                .traits = kMovesElements,
                                .state_bytes = sizeof(StridedSource),
                                .check = check,
                                .infer = infer,
                                .prepare = prepare,
                                .run = run_strided,
                                .bands = bands,
                                .run_band = run_band,
                                .reach = reach};

}  // namespace pith::runtime
