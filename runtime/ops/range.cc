#include <cmath>

#include "kernels/base/scalar.h"
#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

template <typename T>
Dim length_of(T start, T limit, T step) {
  if (step > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = [](int64_t a, int64_t b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    return static_cast<Dim>(std::min<uint64_t>((distance(start, limit) - 1) / distance(step, 0), kMaxElements)) + 1;
  } else {
    const double length = std::ceil(static_cast<double>(limit - start) / step);
    return length <= kMaxElements ? static_cast<Dim>(length) : kMaxElements + 1;
  }
}

Status infer(Call& call) {
  bool known = true;
  for (const Tensor* input : call.inputs) {
    PITH_TRY(call.require(input->count() == 1, "takes single numbers, not {}", {input->shape}));
    known = known && input->data != nullptr && (input->type != Element::kInt64 || call.knows(*input->as<int64_t>()));
  }
  return kernels::with_number(call.input(0).type, [&]<typename T>(T) {
    const auto scalar = [&](size_t i) { return *call.input(i).as<T>(); };
    if (!known) {
      const bool counts_up = std::is_same_v<T, int64_t> && scalar(0) == 0 && scalar(2) == 1;
      call.output().shape = {counts_up ? call.size_from(static_cast<int64_t>(scalar(1))) : call.symbols->fresh()};
      return Status::kOk;
    }
    PITH_TRY(call.require(scalar(2) != 0, "its step is zero"));
    call.output().shape = {length_of(scalar(0), scalar(1), scalar(2))};
    return Status::kOk;
  });
}

Status run(Call& call) {
  kernels::with_number(call.input(0).type, [&]<typename T>(T) {
    const T start = *call.input(0).as<T>();
    const T step = *call.input(2).as<T>();
    const int64_t count = call.output().count();
    for (int64_t i = 0; i < count; ++i)
      call.output().as<T>()[i] = kernels::plus(start, kernels::times(static_cast<T>(i), step));
  });
  return Status::kOk;
}

constexpr uint32_t kScalar = kNumber | kLikeFirst | kDecidesShape;

}  // namespace

extern const Op kRangeOp = {.operands = {kScalar, kScalar, kScalar}, .infer = infer, .run = run};

}  // namespace pith::runtime
