#include "kernels/tensor/binary.h"

#include "kernels/tensor/binary_scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tensor/binary.cc"
#include <hwy/foreach_target.h>

#include "kernels/base/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pith::kernels::HWY_NAMESPACE {
namespace {

struct Operands {
  const BinaryWalk& walk;
  int64_t rows;
  int64_t columns;
  const float* a;
  const float* b;
  float* output;
};

template <typename Function>
HWY_NOINLINE void map(Operands operands, Function function) {
  const auto steps = operands.walk.axes[0].stride;
  const auto strides = operands.walk.axes[1].stride;
  const int64_t columns = operands.columns;
  for (int64_t row = 0; row < operands.rows; ++row) {
    const float* a = operands.a + row * strides[0];
    const float* b = operands.b + row * strides[1];
    float* output = operands.output + row * strides[2];
    const auto loop = [&](auto first, auto second) HWY_ATTR {
      HWY_UNROLL(1)
      for (int64_t i = 0; i < columns; i += kLanes) store_up_to(function(first(i), second(i)), output + i, columns - i);
    };
    const auto along = [](const float* x) HWY_ATTR { return [x](int64_t i) HWY_ATTR { return load(x + i); }; };
    const auto fixed = [](float x) HWY_ATTR { return [x](int64_t) HWY_ATTR { return splat(x); }; };
    if (steps[1] == 0) {
      loop(along(a), fixed(*b));
    } else if (steps[0] == 0) {
      loop(fixed(*a), along(b));
    } else {
      loop(along(a), along(b));
    }
  }
}

void binary_block(BinaryKind kind, const BinaryWalk& walk, int64_t rows, int64_t columns, const float* first,
                  const float* second, float* output) {
  const Operands operands = {walk, rows, columns, first, second, output};
#define PITH_CASE(kind, expression) \
  case BinaryKind::kind: map(operands, [](Vec a, Vec b) HWY_ATTR { return expression; }); return
  switch (kind) {
    PITH_CASE(kAdd, hn::Add(a, b));
    PITH_CASE(kSub, hn::Sub(a, b));
    PITH_CASE(kMul, hn::Mul(a, b));
    PITH_CASE(kDiv, hn::Div(a, b));
    PITH_CASE(kMin, smaller(a, b));
    PITH_CASE(kMax, larger(a, b));
    PITH_CASE(kPRelu, hn::IfThenElse(hn::Lt(a, hn::Zero(kTag)), hn::Mul(a, b), a));
    default: return;
  }
#undef PITH_CASE
}

}  // namespace
}  // namespace pith::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pith::kernels {

bool binary(const Machine& machine, BinaryKind kind, Element element, const BinaryWalk& walk, const void* a,
            const void* b, void* output) {
  if (element != Element::kFloat32 || kind > BinaryKind::kPRelu) {
    return binary_scalar(kind, element, walk, a, b, output);
  }
  const auto block = [&](const BinaryWalk::Offsets& at, int64_t rows, int64_t columns) {
    PITH_SIMD(machine.cpu, binary_block)(kind, walk, rows, columns, static_cast<const float*>(a) + at[0],
                                         static_cast<const float*>(b) + at[1], static_cast<float*>(output) + at[2]);
  };
  if (walk.rank <= 1) {
    machine.threads->for_ranges(walk.columns(), 1, [&](int, int64_t begin, int64_t end) {
      BinaryWalk::Offsets at{};
      walk.move(at, 0, begin);
      block(at, 1, end - begin);
    });
  } else {
    machine.threads->for_ranges(walk.rows(), walk.columns(), [&](int, int64_t begin, int64_t end) {
      walk.for_rows(begin, end, [&](const BinaryWalk::Offsets& at, int64_t rows) { block(at, rows, walk.columns()); });
    });
  }
  return true;
}

}  // namespace pith::kernels
#endif
