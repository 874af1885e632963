// SparseConv and SparsePool.
#include "kernels/voxel/convolution.h"
#include "runtime/ops/activation.h"
#include "runtime/ops/layer.h"
#include "runtime/ops/sites.h"

namespace pith::runtime {
namespace {

constexpr size_t kConvMap = 4;

Status check_conv(Call& call) { return check_activation(call, call.as<format::SparseConv>().activation()); }

Status infer_conv(Call& call) {
  const Tensor& map = call.input(kConvMap);
  PITH_TRY(check_weights(call, 5, 5, 1));
  PITH_TRY(check_voxel_rows(call, map));
  PITH_TRY(call.require(!conflict(call.product(kernel_of(call)), map.shape[1]),
                        "its kernel is {}, but its neighbours are for {} taps", {kernel_of(call), map.shape[1]}));
  call.output().shape = map.shape;
  return infer_channels(call, 1);
}

constexpr Packing kPacking = {
    [](const Call& call) { return kernels::voxel_packed_floats(call.machine->cpu, filter_shape(call, 1)); },
    [](const Call& call, float* packed) {
      kernels::pack_voxel_filter(call.machine->cpu, filter_shape(call, 1), call.input(1).as<float>(),
                                 call.optional_floats(2), packed);
    }};

Status load_conv(Call& call, Loading& loading) {
  if (!has_constant_weights(call) || call.input(1).count() == 0) return Status::kOk;
  PITH_TRY(check_weights(call, 5, 5, 1));
  return kPacking.load(call, loading, -1);
}

Status prepare_conv(Call& call) {
  call.scratch_bytes =
      kernels::voxel_scratch_bytes(*call.machine, filter_shape(call, 1)) + kPacking.scratch_bytes(call);
  return Status::kOk;
}

Status run_conv(Call& call) {
  PITH_TRY(check_voxel_rows(call, call.input(kConvMap)));
  std::byte* scratch = call.scratch;
  const float* weights = kPacking.weights(call, scratch);
  const kernels::Epilogue epilogue = {activation_of(call.as<format::SparseConv>().activation()),
                                      call.optional_floats(3)};
  kernels::convolve_voxels({*call.machine,
                            filter_shape(call, 1),
                            {},
                            weights,
                            call.input(0).as<float>(),
                            epilogue,
                            call.output().as<float>(),
                            scratch},
                           *call.input(kConvMap).as<kernels::NeighbourMap>());
  return Status::kOk;
}

Status infer_pool(Call& call) {
  PITH_TRY(check_voxel_rows(call, call.input(1)));
  call.output().shape = {call.input(1).shape[0], call.input(0).shape[1]};
  return Status::kOk;
}

Status run_pool(Call& call) {
  PITH_TRY(check_voxel_rows(call, call.input(1)));
  const auto pool = call.as<format::SparsePool>().average() ? kernels::average_voxels : kernels::pool_voxels;
  pool(*call.machine, *call.input(1).as<kernels::NeighbourMap>(), call.input(0).shape[1], call.input(0).as<float>(),
       call.output().as<float>());
  return Status::kOk;
}

}  // namespace

// Only the map itself knows its inputs, and the converter has none.
Status check_voxel_rows(const Call& call, const Tensor& map) {
  return check_features(call, call.input(0).shape,
                        call.symbols == nullptr ? map.as<kernels::NeighbourMap>()->inputs : kAnyInteger);
}

Status describe_sparse_conv(const Call& call, bool sized, kernels::Layer& layer) {
  PITH_TRY(check_weights(call, 5, 5, 1));
  layer = {filter_shape(call, 1), {}, activation_of(call.as<format::SparseConv>().activation())};
  if (sized) layer.window.axes[2] = {call.input(0).shape[0], call.output().shape[0]};
  return Status::kOk;
}

extern const Op kSparseConvOp = {
    .operands = {kFloat, kFloat | kStaysStored, kFloat | kOptional, kFloat | kOptional, kNeighbours},
    .check = check_conv,
    .infer = infer_conv,
    .load = load_conv,
    .prepare = prepare_conv,
    .run = run_conv};
extern const Op kSparsePoolOp = {.operands = {kFloat, kNeighbours}, .infer = infer_pool, .run = run_pool};

}  // namespace pith::runtime
