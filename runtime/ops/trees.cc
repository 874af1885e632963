#include "runtime/ops/trees.h"

#include "runtime/ops/op.h"

namespace pith::runtime {
namespace {

using format::ReduceKind;

enum Input : uint8_t { kX, kRoots, kBranches, kThresholds, kLeaves, kTargets, kWeights };

Status check(Call& call) {
  const auto& trees = call.as<format::Trees>();
  const ReduceKind kind = trees.aggregate();
  return call.require(
      trees.targets() >= 1 && (kind == ReduceKind::Sum || kind == ReduceKind::Max || kind == ReduceKind::Min),
      "has no valid targets or aggregate");
}

Status infer(Call& call) {
  const Shape& x = call.input(kX).shape;
  PITH_TRY(call.require(x.rank == 2, "needs rows of features, not {}", {x}));
  const Shape& thresholds = call.input(kThresholds).shape;
  PITH_TRY(call.require(thresholds.rank == 1 && !conflict(call.input(kBranches).shape, {thresholds[0], 4}) &&
                            !conflict(call.input(kTargets).shape, call.input(kWeights).shape),
                        "its tables do not fit each other"));
  call.output().shape = {x[0], call.as<format::Trees>().targets()};
  return Status::kOk;
}

template <typename T>
bool score(const Call& call) {
  const auto& trees = call.as<format::Trees>();
  const auto list = [&](Input i) {
    return std::span<const int32_t>(call.input(i).as<int32_t>(), static_cast<size_t>(call.input(i).count()));
  };
  const kernels::Forest<T> forest = {
      list(kRoots),
      {call.input(kBranches).as<Branch>(), static_cast<size_t>(call.input(kThresholds).count())},
      call.input(kThresholds).as<T>(),
      list(kLeaves),
      list(kTargets),
      call.input(kWeights).as<T>(),
      call.input(kX).shape[1],
      trees.targets(),
      trees.aggregate() == ReduceKind::Sum   ? kernels::Aggregate::kSum
      : trees.aggregate() == ReduceKind::Max ? kernels::Aggregate::kMax
                                             : kernels::Aggregate::kMin};
  return kernels::score_rows(*call.machine, forest, call.input(kX).shape[0], call.input(kX).as<T>(),
                             call.output().as<T>());
}

Status run(Call& call) {
  return call.require(call.input(kX).type == Element::kFloat32 ? score<float>(call) : score<double>(call),
                      "its trees need more than {} features, or are damaged", {call.input(kX).shape[1]});
}

constexpr uint32_t kReal = kFloat | type_bit(Element::kFloat64);
constexpr uint32_t kTable = type_bit(Element::kInt32);

}  // namespace

extern const Op kTreesOp = {.operands = {kReal, kTable, kTable, kReal | kLikeFirst, kTable, kTable, kReal | kLikeFirst},
                            .check = check,
                            .infer = infer,
                            .run = run};

}  // namespace pith::runtime
