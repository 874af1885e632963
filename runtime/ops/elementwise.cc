#include "runtime/ops/elementwise.h"
#include "runtime/ops/activation.h"
#include "runtime/ops/axes.h"
#include "runtime/ops/pixelwise.h"

namespace pith::runtime {
namespace {

struct PreparedRun {
  kernels::RunWalk walk;
  std::array<kernels::RunStep, kMostRunSteps> steps;
};

size_t steps_of(const Call& call) { return size_of(call.as<format::Elementwise>().steps()); }

Status check(Call& call) {
  call.output().type = Element::kFloat32;
  PITH_TRY(call.require(call.inputs.size() <= kMostRunInputs && steps_of(call) >= 1 && steps_of(call) <= kMostRunSteps,
                        "cannot have {} inputs and {} steps", {call.inputs.size(), steps_of(call)}));
  size_t values = call.inputs.size();
  for (const format::Step* step : *call.as<format::Elementwise>().steps()) {
    const auto operands = span_of(step->operands());
    PITH_TRY(call.require(!operands.empty() && operands.size() <= 3 && std::ranges::max(operands) < values &&
                              step->kind() <= format::BinaryKind::LessOrEqual,
                          "step {} has no valid operands or kind", {values - call.inputs.size()}));
    PITH_TRY(check_activation(call, step->function()));
    ++values;
  }
  return Status::kOk;
}

Status infer(Call& call) {
  Shape& result = call.output().shape = {};
  for (const Tensor* input : call.inputs) PITH_TRY(broadcast(call, result, input->shape, result));
  return Status::kOk;
}

Status prepare(Call& call) {
  auto& prepared = call.kept<PreparedRun>();
  std::array<const Shape*, kMostRunInputs> shapes{};
  std::array<int64_t, kMostRunInputs> units{};
  for (size_t i = 0; i < kMostRunInputs; ++i) {
    shapes[i] = &call.input(i < call.inputs.size() ? i : 0).shape;
    units[i] = 1;
  }
  prepared.walk = broadcast_walk(shapes, call.output().shape, units);
  kernels::RunStep* next = prepared.steps.data();
  for (const format::Step* step : *call.as<format::Elementwise>().steps()) {
    const auto operands = span_of(step->operands());
    *next = {static_cast<uint8_t>(operands.size()),
             {},
             static_cast<kernels::BinaryKind>(step->kind()),
             activation_of(step->function())};
    std::ranges::copy(operands, next++->operands.begin());
  }
  return Status::kOk;
}

Status run(Call& call) {
  const auto& prepared = call.kept<PreparedRun>();
  std::array<kernels::RunInput, kMostRunInputs> inputs{};
  for (size_t i = 0; i < call.inputs.size(); ++i)
    inputs[i] = {call.input(i).data, call.input(i).type == Element::kBool};
  kernels::run_elementwise(*call.machine, {prepared.steps.data(), steps_of(call)}, prepared.walk,
                           {inputs.data(), call.inputs.size()}, call.output().data);
  return Status::kOk;
}

void run_band(const Call& call, const Band& band) {
  std::array<BandOperand, kMostRunInputs> operands;
  std::array<kernels::RunInput, kMostRunInputs> inputs{};
  std::array<const Shape*, kMostRunInputs> shapes{};
  std::array<int64_t, kMostRunInputs> units{};
  shapes.fill(&operands[0].shape);
  units.fill(1);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    operands[i] = band_input(call, band, i);
    inputs[i] = {operands[i].data, call.input(i).type == Element::kBool};
    shapes[i] = &operands[i].shape;
  }
  kernels::run_elementwise(band.machine, {call.kept<PreparedRun>().steps.data(), steps_of(call)},
                           broadcast_walk(shapes, operands[0].shape, units), {inputs.data(), call.inputs.size()},
                           band.output);
}

}  // namespace

extern const Op kElementwiseOp = {.operands = {kFloat | type_bit(Element::kBool) | kMayOverwrite | kRepeats},
                                  .state_bytes = sizeof(PreparedRun),
                                  .check = check,
                                  .infer = infer,
                                  .prepare = prepare,
                                  .run = run,
                                  .bands = pixelwise_bands,
                                  .run_band = run_band,
                                  .reach = broadcast_reach};

}  // namespace pith::runtime
