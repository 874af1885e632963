#include "runtime/plan/methods.h"

#include "kernels/dense/methods.h"
#include "kernels/integer/methods.h"

namespace pith::runtime {

Methods float_methods() {
  size_t count = 0;
  while (kFloatMethodTable[count] != nullptr) ++count;
  return {kFloatMethodTable, count};
}

uint32_t traits_of(const kernels::Layer& layer) {
  return (layer.shape.groups > 1 || layer.shape.is_depthwise() ? kGrouped : 0U) |
         (layer.narrow.block_depth > 0 ? kNarrowWeights : 0U) | (layer.is_pruned ? kPrunedWeights : 0U) |
         (layer.shape.is_one_long_row() ? kOneLongRow : 0U) | (layer.shape.has_few_outputs() ? kFewOutputs : 0U);
}

const char* float_method_name(size_t row, uint32_t traits) {
#define PITH_METHOD(name, trait) \
  if (row-- == 0) return ((trait) & ~traits) == 0 ? #name : "";
#include "runtime/plan/float_methods.inc"
#undef PITH_METHOD
  return nullptr;
}

Methods transposed_methods() {
  static constexpr const kernels::Method* kRows[] = {&kernels::kTransposedMethod};
  return kRows;
}

Methods integer_methods() {
  using namespace kernels;
  static constexpr const Method* kRows[] = {
#if !PITH_X86
      &kRequantizingMethod,
#endif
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
