#include "kernels/base/scalar.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Status run(Call& call) {
  const auto& how = call.as<format::Accumulate>();
  const Tensor& x = call.input(0);
  int axis = 0;
  PITH_TRY(call.require(call.input(1).count() == 1, "its axis must be a single number"));
  PITH_TRY(resolve_axis(call, call.input(1).integers()[0], x.rank(), axis));
  const auto [outer, length, inner] = view_along(x.shape, axis);
  const int64_t step = how.reverse() ? -inner : inner;
  const int64_t lag = how.exclusive() ? step : 0;
  kernels::with_number(x.type, [&]<typename T>(T) {
    for (int64_t slice = 0; slice < outer; ++slice) {
      const int64_t start = (slice * length + (how.reverse() ? length - 1 : 0)) * inner;
      const T* from = x.as<T>() + start;
      T* to = call.output().as<T>() + start;
      for (int64_t j = 0; j < inner; ++j) to[j] = how.exclusive() ? static_cast<T>(how.product() ? 1 : 0) : from[j];
      for (int64_t i = 1; i < length; ++i) {
        for (int64_t j = i * step; j < i * step + inner; ++j)
          to[j] =
              how.product() ? kernels::times(to[j - step], from[j - lag]) : kernels::plus(to[j - step], from[j - lag]);
      }
    }
  });
  return Status::kOk;
}

}  // namespace

extern const Op kAccumulateOp = {.operands = {kNumber, kIndex}, .run = run};

}  // namespace pith::runtime
