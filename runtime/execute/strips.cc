// The part of Execution that keeps within a memory budget, by running consecutive nodes a strip of lines at a time.
//
// A tensor that is made and last read among those nodes is never whole. Its extent holds just the lines that some
// reader has yet to use, which slide to its start before new ones are added. So no line is computed twice, and a skip
// connection simply holds more lines than its neighbours. In each round, every node in turn does as many lines as its
// inputs allow, but no more than its share:
//
//     round 2 of 4:   Conv    ########........     # done, + this round
//                     Pool    ####+++.........     a window lags behind its input by its reach
//                     Concat  ####+++.........     and the skip connection waits for the slower side
//
// A node does its lines through its ordinary prepare() and run(), on operands that are cut down to a Portion. Planning
// goes through the same rounds without running anything, and so finds what each extent has to hold.
#include <cstring>

#include "runtime/execute/execution.h"
#include "runtime/execute/poison.h"
#include "runtime/load/graph.h"
#include "runtime/platform/float_mode.h"

namespace pith::runtime {
namespace {

constexpr int64_t kLineGroup = 4;  // Portions start at multiples of this, where Winograd's tiles do.
// Planning takes time for each strip, so this bounds it for any shape. A map of 4,096 lines still gets the thinnest.
constexpr int64_t kMostStrips = 1024;
constexpr size_t kMostOperands = 24;
constexpr size_t kMostStateBytes = 2048;

int64_t line_bytes(const Tensor& tensor, int axis = 1) { return tensor.shape.stride(axis) * tensor.element_bytes(); }

}  // namespace

class Execution::Strips {
 public:
  Strips(Execution& execution, int first, int last)
      : run_(execution), program_(*execution.program_), first_(first), last_(last) {}

  // Takes in the next node, unless it cannot run in strips after those that it has.
  bool extend() {
    const Node& node = program_.nodes[last_ + 1];
    const Call& call = run_.steps_[last_ + 1].call;
    const bool is_view = node.op->has(kView);
    const bool fits = node.follows_shapes || (is_view ? is_outside(node.inputs[0]) || call.output().shape[0] == batch_
                                                      : run_.steps_[last_ + 1].has_work && can_cut(node, call));
    last_ += fits ? 1 : 0;
    return fits;
  }

  // Sizes the extents of the inner tensors for that many strips. Returns their sum, perhaps with the nodes' scratch
  // memory.
  int64_t plan(int64_t strips, bool counts_scratch) {
    for_outputs([&](int value) {
      if (is_inner(value)) run_.slots_[value].extent = {};
    });
    scratch_bytes_ = 0;
    if (go_through(strips, 0, false) != Status::kOk) return int64_t{1} << 48;
    int64_t bytes = counts_scratch ? kernels::round_up(scratch_bytes_, kernels::kAlignment) : 0;
    for_outputs([&](int value) { bytes += is_inner(value) ? run_.slots_[value].extent.bytes : 0; });
    return bytes;
  }

  // After plan().
  void place(ArenaPlanner& planner) const {
    for (const bool inner : {false, true}) {
      for_outputs([&](int value) {
        Slot& slot = run_.slots_[value];
        if (program_.values[value].location != Location::kArena || is_inner(value) != inner) return;
        slot.extent = planner.take(inner ? slot.extent.bytes : slot.tensor.bytes());
        slot.holds_extent = true;
      });
    }
    planner.give_back(run_.steps_[last_].scratch = planner.take(scratch_bytes_));
  }

  // Of the tensors that they leave whole in the arena.
  [[nodiscard]] int64_t leaving_bytes() const {
    int64_t bytes = 0;
    for_outputs([&](int value) {
      if (program_.values[value].location == Location::kArena && !is_inner(value))
        bytes += run_.slots_[value].tensor.bytes();
    });
    return bytes;
  }

  [[nodiscard]] int64_t most_lines() const {
    int64_t lines = 0;
    for (int i = first_; i <= last_; ++i) lines = std::max(lines, works(i) ? lines_of(i) : 0);
    return lines;
  }

  [[nodiscard]] bool works(int index) const {
    return !program_.nodes[index].follows_shapes && run_.steps_[index].has_work;
  }

  Status go_through(int64_t strips, int64_t image, bool is_running) {
    for (int i = first_; i <= last_; ++i) run_.steps_[i].done_lines = 0;
    for_outputs([&](int value) { run_.slots_[value].held_from = 0; });
    for (int64_t round = 1, unfinished = 1; unfinished > 0; ++round) {
      find_needed_lines();
      unfinished = 0;
      for (int i = first_; i <= last_; ++i) {
        if (!works(i)) continue;
        int64_t& done = run_.steps_[i].done_lines;
        const Lines lines = {done, next_end(i, round, strips)};
        if (lines.count() > 0 && !is_read_in_parts(i))
          PITH_TRY(blame(program_.nodes[i], do_portion(i, image, lines, is_running), run_.environment_->error));
        done = lines.end;
        unfinished += lines_of(i) - done;
      }
    }
    return Status::kOk;
  }

 private:
  template <typename Visit>
  void for_outputs(const Visit& visit) const {
    const Node& last = program_.nodes[last_];
    for (int value = program_.nodes[first_].first_output; value < last.first_output + last.output_count; ++value)
      visit(value);
  }

  [[nodiscard]] Reach reach_of(int index, size_t input, Lines lines) const {
    return program_.nodes[index].op->reach(run_.steps_[index].call, input, lines).value_or(Reach{});
  }
  [[nodiscard]] int output_axis(int index) const { return reach_of(index, 0, {0, 1}).output_axis; }
  [[nodiscard]] int64_t lines_of(int index) const { return run_.steps_[index].call.output().shape[output_axis(index)]; }
  [[nodiscard]] int maker_of(int value) const { return source_of(program_, program_.values[value].root).layer; }

  // Such a Concat only keeps count of the lines that are there.
  [[nodiscard]] bool is_read_in_parts(int index) const {
    return index < last_ && !run_.steps_[index + 1].call.parts.empty();
  }

  // Whether it is complete before the first strip.
  [[nodiscard]] bool is_outside(int value) const {
    const Value& root = program_.values[program_.values[value].root];
    return root.root < program_.nodes[first_].first_output || root.follows_shapes;
  }

  // Of a root that these nodes make: whether only some of its lines are held.
  [[nodiscard]] bool is_inner(int value) const {
    const Value& root = program_.values[value];
    return root.location == Location::kArena && root.last_use <= last_ && output_axis(maker_of(value)) == 1;
  }

  // In bytes of an image, of a value that these nodes make or view.
  [[nodiscard]] int64_t made_bytes(int value) const {
    return run_.steps_[maker_of(value)].done_lines * line_bytes(run_.slots_[program_.values[value].root].tensor);
  }

  bool can_cut(const Node& node, const Call& call) {
    const Shape& shape = call.output().shape;
    if (node.op->reach == nullptr || shape.rank < 3 || node.op->state_bytes > kMostStateBytes ||
        call.inputs.size() + call.outputs.size() > kMostOperands || (batch_ > 0 && shape[0] != batch_))
      return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] < 0) continue;
      if (call.input(i).count() == 0 && (node.op->operand(i) & kDecidesShape) == 0) return false;
      const std::optional<Reach> top = node.op->reach(call, i, {0, 1});
      if (!top || (!is_outside(node.inputs[i]) && (top->axis != 1 || output_axis(maker_of(node.inputs[i])) != 1)))
        return false;
    }
    if (std::ranges::any_of(call.outputs, [](const Tensor* output) { return output->count() == 0; })) return false;
    batch_ = shape[0];
    return true;
  }

  void find_needed_lines() {
    for_outputs([&](int value) {
      if (is_inner(value)) run_.slots_[value].needed_from = made_bytes(value);
    });
    for (int i = first_; i <= last_; ++i) {
      const int reader = is_read_in_parts(i) ? i + 1 : i;
      const int64_t done = run_.steps_[reader].done_lines;
      const std::span<const int32_t> inputs = program_.nodes[i].inputs;
      for (size_t k = 0; works(i) && k < inputs.size(); ++k) {
        if (inputs[k] < 0 || is_outside(inputs[k]) || done == lines_of(reader)) continue;
        int64_t& from = run_.slots_[program_.values[inputs[k]].root].needed_from;
        const int64_t line = reach_of(reader, reader == i ? k : 0, {done, done + 1}).lines.begin;
        from = std::min(from, line * line_bytes(run_.slots_[inputs[k]].tensor));
      }
    }
  }

  // Where a node's next portion ends. One that has fallen behind catches up by a group of lines in each round.
  [[nodiscard]] int64_t next_end(int index, int64_t round, int64_t strips) const {
    const int64_t lines = lines_of(index);
    const int64_t done = run_.steps_[index].done_lines;
    const int64_t share = divide_up(lines, strips);
    const std::span<const int32_t> inputs = program_.nodes[index].inputs;
    int64_t end =
        kernels::round_up(std::min({lines, divide_up(lines * round, strips), done + share + kLineGroup}), kLineGroup);
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (inputs[k] < 0 || is_outside(inputs[k])) continue;
      const int64_t made = made_bytes(inputs[k]) / line_bytes(run_.slots_[inputs[k]].tensor);
      const auto is_ready = [&](int64_t to) {
        return std::min(to, lines) <= done || reach_of(index, k, {done, std::min(to, lines)}).lines.end <= made;
      };
      if (is_ready(end)) continue;
      int64_t ready = done / kLineGroup;  // Bisects in groups of lines, since a share can be of any length.
      for (int64_t too_far = end / kLineGroup; too_far - ready > 1;) {
        const int64_t middle = (ready + too_far) / 2;
        (is_ready(middle * kLineGroup) ? ready : too_far) = middle;
      }
      end = ready * kLineGroup;
    }
    return std::clamp(end, done, lines);
  }

  // Points `part` at those lines of a value.
  void cut(int value, int64_t image, const Reach& reach, Tensor& part) const {
    const Tensor& whole = run_.slots_[value].tensor;
    const int root = program_.values[value].root;
    part.type = whole.type;
    part.shape = whole.shape;
    part.data = whole.data;
    if (reach.axis == Reach::kAll) return;
    part.shape[0] = 1;
    part.shape[reach.axis] = reach.lines.count();
    if (reach.axis != 1) part.room = whole.shape[reach.axis], part.room_axis = reach.axis;
    if (!is_running_) return;
    const int64_t start =
        !is_outside(value) && is_inner(root) ? -run_.slots_[root].held_from : image * line_bytes(whole, 0);
    part.data = run_.slots_[root].tensor.as<std::byte>() + (start + reach.lines.begin * line_bytes(whole, reach.axis));
  }

  // Drops the lines of an inner tensor that are no longer needed, so that those up to `end` fit.
  void slide(int value, int64_t end) const {
    Slot& slot = run_.slots_[value];
    auto* start = slot.tensor.as<std::byte>();
    if (!is_running_) {
      const int64_t bytes = kernels::padded_bytes<std::byte>(end * line_bytes(slot.tensor) - slot.needed_from);
      slot.extent.bytes = std::max(slot.extent.bytes, bytes);
    } else if (end * line_bytes(slot.tensor) - slot.held_from + kSlack > slot.extent.bytes) {
      std::memmove(start, start + (slot.needed_from - slot.held_from),
                   static_cast<size_t>(made_bytes(value) - slot.needed_from));
      slot.held_from = slot.needed_from;
    }
  }

  Status do_portion(int index, int64_t image, Lines lines, bool is_running) {
    is_running_ = is_running;
    const Node& node = program_.nodes[index];
    const Call& whole = run_.steps_[index].call;
    const size_t inputs = node.inputs.size();
    std::array<Tensor, kMostOperands> parts;
    std::array<Tensor*, kMostOperands> operands = {};
    for (size_t i = 0; i < inputs; ++i) {
      if (node.inputs[i] >= 0) cut(node.inputs[i], image, reach_of(index, i, lines), *(operands[i] = &parts[i]));
    }
    for (size_t i = inputs; i < inputs + whole.outputs.size(); ++i) {
      const int value = node.first_output + static_cast<int>(i - inputs);
      if (is_inner(value)) slide(value, lines.end);
      cut(value, image, {lines, output_axis(index)}, *(operands[i] = &parts[i]));
    }

    const size_t first_part = inputs + whole.outputs.size();
    for (size_t i = 0; i < whole.parts.size(); ++i)
      cut(program_.nodes[index - 1].inputs[i], image, reach_of(index, 0, lines),
          *(operands[first_part + i] = &parts[first_part + i]));
    if (!whole.parts.empty()) parts[0].data = nullptr;

    const Portion portion = {whole, image, lines};
    alignas(int64_t) std::byte state[kMostStateBytes];
    Call call = whole;
    call.inputs = std::span(operands).first(inputs);
    call.outputs = std::span(operands).subspan(inputs, whole.outputs.size());
    call.parts = std::span(operands).subspan(first_part, whole.parts.size());
    call.state = state;
    call.portion = &portion;
    call.scratch_bytes = 0;
    if (node.op->prepare != nullptr) {
      const FloatMode float_mode(Denormals::kKeep);  // As for any prepare(): a Clip's bound may be a denormal.
      PITH_TRY(node.op->prepare(call));
    }
    scratch_bytes_ = std::max(scratch_bytes_, call.scratch_bytes);
    return is_running ? run_portion(index, call) : Status::kOk;
  }

  Status run_portion(int index, Call& call) const {
    const Node& node = program_.nodes[index];
    const Tracer& tracer = run_.environment_->tracer;
    call.scratch = run_.steps_[last_].call.scratch;
    const PoisonedArena arena(run_.arena_);
    arena.allow(call, call.scratch_bytes);
    std::optional<FloatMode> exact_mode;
    if (node.is_exact) exact_mode.emplace(Denormals::kKeep);
    tracer.tell(call, Tracer::kStart);
    PITH_TRY(node.op->run(call));
    tracer.tell(call, Tracer::kPause);
    return run_.check_stop();
  }

  Execution& run_;
  const Program& program_;
  int first_;
  int last_;
  int64_t batch_ = 0;
  int64_t scratch_bytes_ = 0;
  bool is_running_ = false;
};

void Execution::count_live_bytes(const Stage& stage) {
  for (int i = stage.begin; i < stage.end; ++i) steps_[i].live_bytes = 0;
  int64_t bytes = 0;
  for (int i = stage.begin; i < stage.end; ++i) {
    const Node& node = program_->nodes[i];
    for (int value = node.first_output; value < node.first_output + node.output_count; ++value) {
      if (program_->values[value].location != Location::kArena) continue;
      bytes += slots_[value].tensor.bytes();
      steps_[program_->values[value].last_use].live_bytes -= slots_[value].tensor.bytes();
    }
    bytes = steps_[i].live_bytes += bytes;
  }
}

// Of the tensors that live while a node runs, after count_live_bytes().
int64_t Execution::bytes_during(int index, const Stage& stage) const {
  if (!steps_[index].has_work) return 0;
  int64_t bytes = index > stage.begin ? steps_[index - 1].live_bytes : 0;
  for (const Tensor* output : steps_[index].call.outputs) bytes += output->bytes();
  return bytes;
}

// Looks for the next nodes that need more than the aim and can run in strips. If those should start here, it
// places them and returns their end. Otherwise it returns `first`, and sets where to try again.
int Execution::place_strips(int first, const Stage& stage, Aim aim, int& next_try, ArenaPlanner& planner) {
  const auto live_before = [&](int i) { return i > stage.begin ? steps_[i - 1].live_bytes : 0; };
  const auto is_too_large = [&](int i) {
    const int64_t scratch = aim.counts_scratch ? steps_[i].call.scratch_bytes : 0;
    return steps_[i].has_work && bytes_during(i, stage) + scratch > aim.most_bytes;
  };
  int end = first;
  for (Strips longest(*this, first, first - 1); end < stage.end && longest.extend();) ++end;
  int hot = first;
  while (hot < end && !is_too_large(hot)) ++hot;
  next_try = std::max(end, first + 1);
  if (hot == end) return first;

  // Where no place is narrow enough, the narrowest has to do.
  const int64_t little = aim.crossing_bytes;
  int begin = hot;
  for (int i = hot; i >= first && live_before(begin) > little; --i)
    begin = live_before(i) < live_before(begin) ? i : begin;
  // What crosses an end makes the strips thinner, and each strip slides the skip connections. So under a budget one
  // more node joins if it spares most of that, as a picture's transposes do.
  const auto spares = [&](int64_t crossing, int64_t beyond) {
    return aim.counts_scratch && 8 * crossing > aim.most_bytes && 2 * beyond < crossing;
  };
  if (begin > first && spares(live_before(begin), live_before(begin - 1))) --begin;
  if (begin > first) {
    next_try = begin;
    return first;
  }
  int last = hot;
  for (int i = hot; i < end && (steps_[last].live_bytes > little || is_too_large(i)); ++i) {
    if (is_too_large(i) || steps_[i].live_bytes < steps_[last].live_bytes) last = i;
  }
  if (last + 1 < end && spares(steps_[last].live_bytes, steps_[last + 1].live_bytes)) ++last;
  while (program_->nodes[last].follows_shapes || !steps_[last].has_work) {
    if (--last < first) return first;
  }
  next_try = last + 1;

  for (int i = first; i < last; ++i) {
    if (next_reads_parts(i)) steps_[i + 1].call.parts = steps_[i].call.inputs;
  }
  Strips strips(*this, first, last);
  const int64_t room = (aim.most_bytes - live_before(first) - strips.leaving_bytes()) / aim.thrift;
  const int64_t most_strips = std::min(kMostStrips, divide_up(strips.most_lines(), kLineGroup));
  int64_t count = 1;
  while (strips.plan(count, aim.counts_scratch) > room && count < most_strips)
    count = std::min(most_strips, count + divide_up(count, 3));
  strips.place(planner);
  for (int i = first; i <= last; ++i) steps_[i].chain_length = strips.works(i) ? 0 : 1;
  steps_[last].strip_nodes = last + 1 - first;
  steps_[last].strips = count;
  release_operands(first, last, planner);
  return last + 1;
}

Status Execution::run_strips(int last) {
  Strips strips(*this, last + 1 - steps_[last].strip_nodes, last);
  for (int64_t image = 0; image < steps_[last].call.output().shape[0]; ++image)
    PITH_TRY(strips.go_through(steps_[last].strips, image, true));
  return Status::kOk;
}

}  // namespace pith::runtime
