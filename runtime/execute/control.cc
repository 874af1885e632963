// If and Loop. A body reads its inputs in place. A branch's results stay where they are, and a loop's are copied out.
#include <cstring>
#include <utility>

#include "runtime/execute/execution.h"
#include "runtime/load/container.h"
#include "runtime/ops/axes.h"

namespace pith::runtime {
namespace {

Status read_flag(const Call& call, const Tensor& condition, bool& flag) {
  PITH_TRY(call.require(condition.count() == 1, "its condition has shape {}, but must be a single value",
                        {condition.shape}));
  flag = *condition.as<uint8_t>() != 0;
  return Status::kOk;
}

void lend(const Tensor& from, Tensor& to) {
  to.shape = from.shape;
  to.data = from.data;
}

Status copy(const Call& call, const Tensor& from, Tensor& to) {
  to.shape = from.shape;
  PITH_TRY(to.own(*call.allocator, *call.error));
  std::memcpy(to.data, from.data, static_cast<size_t>(from.bytes()));
  return Status::kOk;
}

// The body's inputs from `first` on are the node's from `source` on.
bool takes(const Program& body, size_t first, const Call& call, size_t source) {
  for (size_t i = first; i < static_cast<size_t>(body.input_count); ++i, ++source) {
    if (source >= call.inputs.size() || body.tensors[i].type != call.input(source).type) return false;
  }
  return true;
}

Element output_type(const Program& body, size_t index) { return body.tensors[body.outputs[index]].type; }

Status check_if(Call& call) {
  const Program& first = call.programs[0];
  const Program& second = call.programs[1];
  bool fits = takes(first, 0, call, 1) && takes(second, 0, call, 1 + first.input_count) &&
              first.outputs.size() == call.outputs.size() && second.outputs.size() == call.outputs.size();
  for (size_t i = 0; fits && i < call.outputs.size(); ++i) {
    call.output(i).type = output_type(first, i);
    fits = call.output(i).type == output_type(second, i) && call.output(i).element_bytes() > 0;
  }
  return call.require(fits, "its branches do not fit its operands");
}

// A result may become tied state, which takes its memory away. So that has to be its own, and to be rewritten by each
// run.
bool can_stay(const Program& body, size_t output) {
  const auto root_of = [&](int32_t value) { return body.values[value].root; };
  const int root = root_of(body.outputs[output]);
  return body.values[root].location == Location::kOwn && !body.values[root].follows_shapes &&
         std::ranges::count(body.outputs.first(output), root, root_of) == 0;
}

Status run_branch(const Call& call, size_t branch) {
  Execution& body = call.bodies[branch];
  const size_t first = branch == 0 ? 1 : 1 + call.programs[0].input_count;
  for (int i = 0; i < call.programs[branch].input_count; ++i) lend(call.input(first + i), body.input(i));
  PITH_TRY(body.run());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Tensor& result = call.output(i);
    Tensor& root = body.owner_of_output(i);
    result.owner = !can_stay(call.programs[branch], i) ? nullptr : root.owner != nullptr ? root.owner : &root;
    result.room = root.room;
    result.room_axis = root.room_axis;
    if (result.owner != nullptr) {
      lend(body.output(i), result);
    } else {
      PITH_TRY(copy(call, body.output(i), result));
    }
  }
  return Status::kOk;
}

Status run_if(Call& call) {
  bool flag = false;
  PITH_TRY(read_flag(call, call.input(0), flag));
  const size_t taken = flag ? 0 : 1;
  Rehearsal& rehearsal = call.environment->rehearsal;
  if (rehearsal == Rehearsal::kNone) return run_branch(call, taken);
  // The other branch may not suit these inputs. It then gets its memory as far as it ran.
  const Rehearsal outside = std::exchange(rehearsal, Rehearsal::kOtherBranches);
  const Status other = run_branch(call, 1 - taken);
  rehearsal = outside;
  if (other == Status::kOutOfMemory && outside == Rehearsal::kOtherBranches) return other;
  return other == Status::kOk && outside == Rehearsal::kOtherBranches ? other : run_branch(call, taken);
}

Status check_loop(Call& call) {
  const Program& body = call.programs[0];
  const auto carried = static_cast<size_t>(call.as<format::Loop>().carried());
  bool fits = carried <= call.outputs.size() && static_cast<size_t>(body.input_count) >= 2 + carried &&
              takes(body, 0, call, 0) && body.outputs.size() == 1 + call.outputs.size() &&
              output_type(body, 0) == Element::kBool &&
              static_cast<size_t>(size_of(call.as<format::Loop>().empty_scans())) == call.outputs.size() - carried;
  for (size_t i = 0; fits && i < call.outputs.size(); ++i) {
    call.output(i).type = output_type(body, 1 + i);
    fits = call.output(i).element_bytes() > 0 && (i >= carried || call.output(i).type == call.input(2 + i).type);
  }
  return call.require(fits, "its body does not fit its operands");
}

Status start_scan(const Call& call, const format::Sizes& sizes, Tensor& scan) {
  const bool is_possible = read_shape(sizes.sizes(), false, scan.shape) && scan.rank() > 0 && scan.shape[0] == 0;
  if (!is_possible) scan.shape = {0};
  return scan.own(*call.allocator, *call.error);
}

Status append_to_scan(const Call& call, int64_t round, const Tensor& row, Tensor& scan) {
  PITH_TRY(require_rank_fits(call, row.rank() + 1));
  Shape shape = {round + 1};
  for (const Dim size : row.shape) shape.push_back(size);
  PITH_TRY(call.require(round == 0 || row.shape == scan.shape.slice(1, scan.rank()),
                        "a scan output of shape {} cannot take a row of shape {}", {scan.shape, row.shape}));
  PITH_TRY(call.require(shape.is_possible(), "its result would have more than {} elements", {kMaxElements}));
  PITH_TRY(scan.storage.extend(*call.allocator, round * row.bytes(), (round + 1) * row.bytes(), *call.error));
  scan.shape = shape;
  scan.data = scan.storage.data();
  std::memcpy(scan.as<std::byte>() + round * row.bytes(), row.data, static_cast<size_t>(row.bytes()));
  return Status::kOk;
}

Status run_loop(Call& call) {
  constexpr int64_t kRoundsOnAGuess = 2;  // With values from a branch that is not really taken, it might never end.
  const auto& loop = call.as<format::Loop>();
  const auto carried = static_cast<size_t>(loop.carried());
  Execution& body = call.bodies[0];
  bool keep_going = false;
  PITH_TRY(read_flag(call, call.input(1), keep_going));
  PITH_TRY(call.require(call.input(0).count() == 1, "its trip count has shape {}, but must be a single value",
                        {call.input(0).shape}));
  int64_t rounds = *call.input(0).as<int64_t>();
  if (call.environment->rehearsal == Rehearsal::kOtherBranches) rounds = std::min(rounds, kRoundsOnAGuess);

  for (size_t i = 0; i < call.outputs.size(); ++i) {
    PITH_TRY(i < carried ? copy(call, call.input(2 + i), call.output(i))
                         : start_scan(call, *loop.empty_scans()->Get(static_cast<flatbuffers::uoffset_t>(i - carried)),
                                      call.output(i)));
  }
  for (size_t i = 2 + carried; i < static_cast<size_t>(call.programs[0].input_count); ++i)
    lend(call.input(i), body.input(i));
  for (const size_t i : {0, 1}) PITH_TRY(body.input(i).own(*call.allocator, *call.error));
  for (int64_t round = 0; round < rounds && keep_going; ++round) {
    *body.input(0).as<int64_t>() = round;
    *body.input(1).as<uint8_t>() = 1;
    // The body's results may be views of its inputs, so those cannot be the node's outputs.
    for (size_t i = 0; i < carried; ++i) PITH_TRY(copy(call, call.output(i), body.input(2 + i)));
    PITH_TRY(body.run());
    PITH_TRY(read_flag(call, body.output(0), keep_going));
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      PITH_TRY(i < carried ? copy(call, body.output(1 + i), call.output(i))
                           : append_to_scan(call, round, body.output(1 + i), call.output(i)));
    }
  }
  return Status::kOk;
}

Status infer_require(Call& call) {
  call.output().shape = call.input(0).shape;
  bool holds = true;
  if (call.input(1).data != nullptr) PITH_TRY(read_flag(call, call.input(1), holds));
  return call.require(holds, "{}", {text_of(call.as<format::Require>().message())});
}

constexpr uint32_t kFlag = type_bit(Element::kBool);
constexpr uint32_t kRest = kAnyType | kRepeats | kMayBeNone;

}  // namespace

extern const Op kIfOp = {.operands = {kFlag, kRest},
                         .most_outputs = 1 << 16,
                         .bodies = 2,
                         .traits = kSizesItself,
                         .check = check_if,
                         .run = run_if};
extern const Op kLoopOp = {.operands = {kIndex, kFlag, kRest},
                           .most_outputs = 1 << 16,
                           .bodies = 1,
                           .traits = kSizesItself,
                           .check = check_loop,
                           .run = run_loop};
extern const Op kRequireOp = {.operands = {kAnyType, kFlag | kDecidesShape}, .traits = kView, .infer = infer_require};

}  // namespace pith::runtime
