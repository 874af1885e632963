// Turns a size error deep in the graph into the caller's terms. The shapes of a failed node say little: they are
// channels-last, and many layers away from the inputs. So this finds the inputs that the node depends on, and tries
// other sizes for them on a second session, which infers shapes and computes nothing.
#include "runtime/api/session.h"

namespace pith::runtime {
namespace {

class SizeFault {
 public:
  SizeFault(pith_session& session, std::span<bool> leads_there)
      : session_(session),
        ports_(session.model.all_inputs),
        leads_there_(leads_there),
        error_(session.environment.error) {
    const Program& program = session.model.program;
    for (int i = session.execution.last_node(); i >= 0; --i) {
      const Node& node = program.nodes[i];
      if (i < session.execution.last_node() &&
          std::ranges::count(leads_there.subspan(node.first_output, node.output_count), true) == 0)
        continue;
      for (const int32_t input : node.inputs) {
        if (input >= 0) leads_there[input] = true;
      }
    }
  }
  SizeFault(const SizeFault&) = delete;
  SizeFault& operator=(const SizeFault&) = delete;
  ~SizeFault() { pith_session_destroy(trial_); }

  void explain() {
    bool is_first = true;
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (!leads_there_[i] ||
          (ports_[i].rank >= 0 && std::count(ports_[i].shape, ports_[i].shape + ports_[i].rank, -1) == 0))
        continue;
      error_.append(is_first ? "; input \"{}\" has shape {}" : ", \"{}\" {}", {ports_[i].name, shape_of(i)});
      is_first = false;
    }
    if (!is_first && !explain_disagreement() && start_trials() && !explain_inequality()) explain_multiple();
  }

 private:
  struct Axis {
    size_t input = SIZE_MAX;
    int axis = 0;

    bool operator==(const Axis&) const = default;
  };

  [[nodiscard]] const Shape& shape_of(size_t input) const { return session_.execution.input(input).shape; }
  [[nodiscard]] Dim size_of(Axis at) const { return shape_of(at.input)[at.axis]; }
  [[nodiscard]] const char* name_of(Axis at) const { return ports_[at.input].dimension_names[at.axis]; }

  // Until visit(axis) returns true. Gives whether it did.
  template <typename Visit>
  bool any_free_axis(const Visit& visit) const {
    for (size_t i = 0; i < ports_.size(); ++i) {
      for (int axis = 0; leads_there_[i] && axis < ports_[i].rank; ++axis) {
        if (ports_[i].shape[axis] < 0 && visit(Axis{i, axis})) return true;
      }
    }
    return false;
  }

  bool explain_disagreement() {
    return any_free_axis([&](Axis a) {
      return *name_of(a) != '\0' && any_free_axis([&](Axis b) {
        if (b.input <= a.input || size_of(a) == size_of(b) || std::strcmp(name_of(a), name_of(b)) != 0) return false;
        error_.append(": \"{}\" and \"{}\" disagree on {}, which is {} and {}",
                      {ports_[a.input].name, ports_[b.input].name, name_of(a), size_of(a), size_of(b)});
        return true;
      });
    });
  }

  // False if the fault cannot be seen without computing.
  bool start_trials() {
    constexpr size_t kTrialBytes = size_t{64} << 20;  // For shape arithmetic, and masks that follow from it.
    constexpr double kTrialSeconds = 0.5;
    const size_t limit = session_.meter.limit();
    const pith_session_options options = {sizeof(options), 1, limit > 0 ? std::min(limit, kTrialBytes) : kTrialBytes,
                                          SIZE_MAX};
    Error ignored;
    if (create_session(&session_.model, &options, &trial_, ignored, false) != Status::kOk) return false;
    trial_->stop.start(seconds_now, kTrialSeconds);
    return !works_with([&](Axis at) { return size_of(at); });
  }

  // Whether the sizes fit together, if each free one is size_for(axis).
  template <typename SizeFor>
  bool works_with(const SizeFor& size_for) {
    for (size_t i = 0; i < ports_.size(); ++i) trial_->execution.input(i).shape = shape_of(i);
    any_free_axis([&](Axis at) {
      trial_->execution.input(at.input).shape[at.axis] = size_for(at);
      return false;
    });
    return trial_works();
  }

  bool trial_works() {
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (!trial_->execution.input(i).shape.is_possible()) return false;
    }
    Execution::Estimate ignored;
    return !trial_->stop.is_due() && trial_->execution.estimate(ignored) == Status::kOk;
  }

  // With each rounded up and then raised, but for a batch of one and the one that is `kept`.
  bool works(int64_t multiple, int64_t raise, Axis kept) {
    return works_with([&](Axis at) {
      const bool is_batch = at.axis == 0 && shape_of(at.input).rank > 1 && size_of(at) == 1;
      return is_batch || at == kept ? size_of(at) : kernels::round_up(std::max<Dim>(size_of(at), 1), multiple) + raise;
    });
  }

  void name(const char* before, Axis at) {
    error_.append("{}axis {}", {before, at.axis});
    if (*name_of(at) != '\0') error_.append(" ({})", {name_of(at)});
    error_.append(" of \"{}\"", {ports_[at.input].name});
  }

  // A size of 1 would only broadcast.
  bool explain_inequality() {
    return any_free_axis([&](Axis a) {
      return any_free_axis([&](Axis b) {
        if (b.input == a.input || size_of(b) <= std::max<Dim>(size_of(a), 1) ||
            !works_with([&](Axis at) { return size_of(at == a ? b : at); }))
          return false;
        name(": ", a);
        name(" must equal ", b);
        return true;
      });
    });
  }

  void explain_multiple() {
    constexpr int64_t kLargest = 512;
    int64_t multiple = 2;
    const auto suits = [&] {
      return works(multiple, 0, {}) && works(multiple, multiple, {}) && works(multiple, 2 * multiple, {});
    };
    while (!suits()) {
      multiple += multiple < 32 ? 1 : multiple < 128 ? 8 : 32;
      if (multiple > kLargest) return;
    }
    // Where the sizes in between work too, the input was only too small.
    const bool is_small = works(multiple, multiple + 1, {}) && works(multiple, multiple + multiple / 2, {});
    int64_t enough = multiple;
    bool is_first = true;
    any_free_axis([&](Axis at) {
      if (works(multiple, 0, at)) return false;
      name(is_first ? ": " : " and ", at);
      enough = std::max(enough, kernels::round_up(size_of(at), multiple));
      is_first = false;
      return false;
    });
    if (!is_first)
      error_.append(is_small ? " must be larger, such as {}" : " must be a multiple of {}",
                    {is_small ? enough : multiple});
  }

  pith_session& session_;
  std::span<const pith_port> ports_;
  std::span<bool> leads_there_;  // For each value.
  Error& error_;
  pith_session* trial_ = nullptr;
};

}  // namespace

void explain_size_fault(pith_session& session) {
  Pool memory(session.meter.source());
  std::span<bool> leads_there;
  Error ignored;
  if (memory.make(std::ssize(session.model.program.values), leads_there, ignored) == Status::kOk)
    SizeFault(session, leads_there).explain();
}

}  // namespace pith::runtime
