#pragma once

#include "runtime/execute/chain.h"
#include "runtime/execute/tracer.h"
#include "runtime/load/program.h"
#include "runtime/plan/arena.h"

namespace pith::runtime {

// A run whose only purpose is to give every node its memory. Each If runs both branches, and goes on with the results
// of the one named here.
enum class Rehearsal : uint8_t { kNone, kTakenBranches, kOtherBranches };

// What the graphs of one session share.
struct Environment {
  const pith_allocator* allocator = nullptr;
  kernels::Machine machine;
  Error error;
  std::array<Buffer, kWorkspaces> workspaces;
  Rehearsal rehearsal = Rehearsal::kNone;
  uint64_t random_state = 0;
  int64_t activation_bytes = 0;  // What each graph's tensors should stay within. Zero means no limit.
  bool has_size_fault = false;   // The last run failed on the sizes of some node's inputs.
  bool has_cache = false;        // A tied input grows, and so will all that follows its length.

  // How much to take for something that had `had` bytes. Beside a cache, a size that creeps up is doubled.
  [[nodiscard]] int64_t room_for(int64_t bytes, int64_t had) const;
  // As Tensor::own(), with that much room.
  Status own(Tensor& tensor);
  Tracer tracer;
};

struct Observer {
  pith_observer call = nullptr;
  void* context = nullptr;
};

// One session's shapes and activations for one graph. A stage is prepared when it is reached, as far as its shapes
// changed.
class Execution {
 public:
  Status initialize(const Program& program, Environment& environment, Pool& memory);

  // The caller sets each input's shape and data, with slack after the data unless no op needs it.
  [[nodiscard]] Tensor& input(size_t index) const { return slots_[index].tensor; }
  [[nodiscard]] bool input_needs_slack(size_t index) const { return slots_[index].needs_slack; }
  [[nodiscard]] const Tensor& output(size_t index) const { return slots_[program_->outputs[index]].tensor; }

  // The tensor whose memory an output uses.
  [[nodiscard]] Tensor& owner_of_output(size_t index) const {
    return slots_[program_->values[program_->outputs[index]].root].tensor;
  }
  // Makes room again for such a tensor, after its memory was exchanged.
  Status renew(Tensor& owner);

  // Has the output computed straight into that memory, in the runs where it can be. An empty span ends that.
  void direct_output(size_t index, std::span<std::byte> memory);

  // How an output is made by appending to an input, perhaps inside an If.
  struct Growth {
    bool exists = false;
    bool is_in_place = false;  // Nothing else needs the two to be dense.
    int axis = 0;              // It may be negative.
  };
  // From now on the output is made in the input's memory, if it can be (cache.h).
  Growth share_memory(size_t output, size_t input);
  void stop_sharing(size_t output, size_t input);

  // Makes the system supply each page of the arena and the constants, in the bodies too.
  void touch_memory() const;
  Status run(Observer observer = {});

  struct Estimate {
    int64_t bytes = 0;  // Beyond what has been allocated.
    bool is_complete = true;
  };
  // Prepares as far as sizes follow from the inputs' shapes, and counts the memory instead of taking it. Nothing can
  // run afterwards.
  Status estimate(Estimate& needed);

  // What the inputs, the outputs and the tensors between them take as they were last planned, in the bodies too.
  [[nodiscard]] int64_t planned_bytes() const;
  // The last node that a run reached.
  [[nodiscard]] int last_node() const { return last_node_; }

  // Gives back all memory but the inputs'.
  void trim();

 private:
  static constexpr int kNoHost = -1;

  // Where a root lies in the present plan of the arena. See placement.cc.
  struct Place {
    int host = kNoHost;  // The value whose extent it is in, which may be itself.
    int last_use = -1;   // Of a host: the last node that reads anything in it.
    int64_t offset = 0;  // Bytes into that extent, or for a view into its op's input.
    int readers = 0;     // Of its elements.
    bool is_view = false;
    bool is_chosen = false;          // It lies within another, or is made of parts that lie in it.
    bool needs_dense = false;        // Some reader takes no room at all.
    bool needs_even_pixels = false;  // Some reader takes none but along the last axis.
  };

  struct Slot {
    Tensor tensor;
    Shape published;  // The shape that later stages were prepared for.
    uint64_t changed_at = 0;
    Place place;
    ArenaPlanner::Extent extent;
    bool holds_extent = false;
    bool needs_slack = false;     // Of a root: some op may read past its end.
    std::span<std::byte> target;  // The app's memory for it.
    // Of a root that strips hold only some lines of, in bytes of an image: where its extent starts, and how much of
    // that no reader needs any more.
    int64_t held_from = 0;
    int64_t needed_from = 0;
  };

  struct Step {
    Call call;
    bool has_work = false;
    bool has_new_target = false;
    const Slot* donor = nullptr;  // The input whose extent its output took.
    ArenaPlanner::Extent scratch;
    int chain_length = 1;    // Of the chain that ends here, or 0 if a later node ends it, or it runs in strips.
    int strip_nodes = 0;     // How many nodes up to this one run in strips together.
    int64_t strips = 0;      // Of each image.
    int64_t done_lines = 0;  // Of the present image.
    int64_t live_bytes = 0;  // Of the arena's tensors that outlast it.
  };

  struct StageState {
    uint64_t prepared_at = 0;             // Zero until a prepare has succeeded.
    const std::byte* bound_to = nullptr;  // The arena that the pointers are into.
    int64_t peak = 0;                     // Of its plan, in bytes.
    bool has_strips = false;
  };

  // Nodes run in strips where their tensors would take more than `most_bytes`, unless that is zero. What crosses either
  // end of the strips is whole, so they end at the nearest places where that is at most `crossing_bytes`.
  struct Aim {
    int64_t most_bytes = 0;
    int64_t crossing_bytes = 0;
    int64_t thrift = 1;  // The strips take what is left over this.
    bool counts_scratch = true;
  };
  class Strips;

  void publish(Slot& slot, bool changed);
  void publish_inputs();
  Status make_ready(size_t stage);
  [[nodiscard]] Status check_stop() const;
  void forget_plans();
  void find_slack_needs();
  void take_view(int index);
  Growth trace_growth(int past, int present, Tensor* const* owner);
  Status prepare_stage(const Stage& stage, uint64_t since, Estimate* needed = nullptr);
  Status prepare_node(int index, Estimate* needed);
  Status give_memory(int index, Estimate* needed = nullptr);
  [[nodiscard]] bool fits_plan(int index) const;
  Status plan_arena(const Stage& stage, Estimate* needed);
  int64_t lay_out(const Stage& stage, Aim aim);
  [[nodiscard]] int64_t lasting_bytes() const;
  void count_live_bytes(const Stage& stage);
  [[nodiscard]] int64_t bytes_during(int index, const Stage& stage) const;
  int place_strips(int first, const Stage& stage, Aim aim, int& next_try, ArenaPlanner& planner);
  Status run_strips(int last);
  void release_operands(int first, int last, ArenaPlanner& planner);
  [[nodiscard]] bool feeds_only_next(int index) const;
  [[nodiscard]] bool next_reads_parts(int index) const;
  [[nodiscard]] Chain chain_of(int first, int end) const;
  [[nodiscard]] int host_of(int value) const { return slots_[program_->values[value].root].place.host; }
  [[nodiscard]] uint32_t layouts_of(int index) const;
  [[nodiscard]] bool touches_chosen_place(int index) const;
  [[nodiscard]] bool can_lie_within(int value, const Tensor& whole, int axis) const;
  void place_plainly(int index);
  void find_readers(int index);
  void place_parts(int index, int end);
  void make_view(int value, int host, int64_t offset);
  void place_rows(int index);
  void place_views(int index);
  void choose_places(const Stage& stage);
  void point_views(int index);
  void take_extent(ArenaPlanner& planner, int64_t bytes, ArenaPlanner::Extent& extent) const;
  void place_in_arena(int first, int last, int64_t scratch_bytes, ArenaPlanner& planner);
  [[nodiscard]] Slot* overwritable_input(int index) const;
  void bind(const Stage& stage);
  Status run_node(int index);

  const Program* program_ = nullptr;
  Environment* environment_ = nullptr;
  std::span<Slot> slots_;
  std::span<Step> steps_;
  std::span<StageState> stages_;
  std::span<ArenaPlanner::Extent> planner_room_;
  Buffer arena_;  // Nothing in it outlives a stage, so all stages share it.
  uint64_t clock_ = 0;
  int last_node_ = 0;
};

}  // namespace pith::runtime
