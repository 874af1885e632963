#include "kernels/tensor/accumulate.h"

#include "kernels/base/scalar.h"

namespace pith::kernels {
namespace {

// `step` leads from a row to the next.
template <typename T, T (*kCombine)(T, T)>
void accumulate_rows(int64_t rows, int64_t columns, int64_t step, const T* from, T* to) {
  if (columns == 1) {
    T total = *to;
    for (int64_t at = 0; rows > 0; --rows, at += step) to[at + step] = total = kCombine(total, from[at]);
    return;
  }
  for (int64_t at = 0; rows > 0; --rows, at += step)
    std::transform(to + at, to + at + columns, from + at, to + at + step, kCombine);
}

}  // namespace

void accumulate(Accumulation how, Element element, AxisView view, const void* input, void* output) {
  const int64_t step = how.reverse ? -view.inner : view.inner;
  with_number(element, [&]<typename T>(T) {
    for (int64_t slice = 0; slice < view.outer; ++slice) {
      const int64_t start = (slice * view.length + (how.reverse ? view.length - 1 : 0)) * view.inner;
      const T* from = static_cast<const T*>(input) + start;
      T* to = static_cast<T*>(output) + start;
      for (int64_t i = 0; i < view.inner; ++i) to[i] = how.exclusive ? static_cast<T>(how.product ? 1 : 0) : from[i];
      if (view.length == 1) continue;
      (how.product ? accumulate_rows<T, times<T>> : accumulate_rows<T, plus<T>>)(view.length - 1, view.inner, step,
                                                                                 how.exclusive ? from : from + step,
                                                                                 to);
    }
  });
}

}  // namespace pith::kernels
