#include "runtime/ops/pool.h"

#include "runtime/ops/window.h"

namespace pith::runtime {
namespace {

Shape kernel_of(const format::Pool& pool) {
  Shape kernel;
  for (const int32_t size : span_of(pool.kernel())) kernel.push_back(size);
  return kernel;
}

Status check(Call& call) {
  const auto& pool = call.as<format::Pool>();
  PITH_TRY(call.require(is_valid(pool.kind()) && size_of(pool.kernel()) <= kMaxRank, "has no valid kind or kernel"));
  PITH_TRY(check_entries(call, "kernel sizes", pool.kernel(), 1));
  PITH_TRY(check_window(call, pool.window()));
  PITH_TRY(check_window_rank(call, *pool.window(), kernel_of(pool)));
  if (call.outputs.size() == 1) return Status::kOk;
  call.output(1).type = Element::kInt64;
  return call.require(pool.kind() == format::PoolKind::Max, "only a maximum has positions");
}

Status infer(Call& call) {
  const auto& pool = call.as<format::Pool>();
  PITH_TRY(infer_sliding(call, *pool.window(), kernel_of(pool), pool.ceil(), call.output().shape, true));
  call.outputs.back()->shape = call.output().shape;
  return Status::kOk;
}

bool bands(const Call& call, Bands& result) {
  result.window = pooling_of(call).window;
  return true;
}

void run_band(const Call& call, const Band& band) {
  kernels::pool(band.machine, pooling_of(call).part(band.window), static_cast<const float*>(band.input),
                static_cast<float*>(band.output));
}

std::optional<Reach> reach(const Call& call, size_t /*input*/, Lines output) {
  if (call.outputs.size() > 1) return {};
  return window_reach(call, pooling_of(call).window, output);
}

Status run(Call& call) {
  const auto& pool = call.as<format::Pool>();
  const kernels::Pooling pooling = pooling_of(call);
  kernels::pool(*call.machine, pooling, call.input(0).as<float>(), call.output().as<float>());
  if (call.outputs.size() == 2) {
    kernels::locate_maxima(pooling, pool.column_major(), call.input(0).as<float>(), call.output().as<float>(),
                           call.output(1).as<int64_t>());
  }
  return Status::kOk;
}

}  // namespace

kernels::Pooling pooling_of(const Call& call) {
  const auto& pool = call.as<format::Pool>();
  Sliding sliding = resolve_sliding(call, *pool.window(), kernel_of(pool));
  if (pool.counts_overhang()) sliding.pad_after.fill(2 * kLargestWindow);
  return {static_cast<kernels::PoolKind>(pool.kind()), call.input(0).shape.back(), sliding.window, sliding.pad_after};
}

extern const Op kPoolOp = {.operands = {kFloat},
                           .most_outputs = 2,
                           .check = check,
                           .infer = infer,
                           .run = run,
                           .bands = bands,
                           .run_band = run_band,
                           .reach = reach};

}  // namespace pith::runtime
