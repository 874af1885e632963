#include "runtime/plan/methods.h"

#include "kernels/dense/methods.h"
#include "kernels/integer/methods.h"
#include "kernels/pruned/method.h"

namespace pith::runtime {

Methods float_methods() {
  using namespace kernels;
  static constexpr const Method* kRows[] = {&kDepthwiseMethod, &kSmallGroupsMethod, &kNarrowGemmMethod,
                                            &kGemmMethod,      &kWinograd2Method,   &kWinograd4Method,
                                            &kPrunedMethod,    &kTransposedMethod};
  return kRows;
}

Methods integer_methods() {
  using namespace kernels;
  static constexpr const Method* kRows[] = {
      &kIntegerGemmMethod,      &kClippedMethod,       &kIntegerWinograd2Method,  &kIntegerWinograd4Method,
      &kIntegerDepthwiseMethod, &kIntegerSparseMethod, &kIntegerTransposedMethod, &kWidenedDepthwiseMethod,
      &kWidenedGemmMethod,      &kWidenedSparseMethod};
  return kRows;
}

Methods integer_voxel_methods() {
  static constexpr const kernels::Method* kRows[] = {&kernels::kIntegerVoxelMethod};
  return kRows;
}

const kernels::Method* cheapest(Methods methods, const kernels::Cpu& cpu, const kernels::Layer& layer) {
  const kernels::Method* best = nullptr;
  double least = 0;
  for (const kernels::Method* method : methods) {
    if (method == nullptr || !method->supports(cpu, layer)) continue;
    const double cost = method->cost(cpu, layer);
    if (best != nullptr && cost >= least) continue;
    best = method;
    least = cost;
  }
  return best;
}

}  // namespace pith::runtime
