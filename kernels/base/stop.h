// Ends a run early, at another thread's request or at a deadline.
#pragma once

#include <atomic>
#include <cstdint>

namespace pith::kernels {

class Stop {
 public:
  enum class Reason : uint8_t { kNone, kRequest, kDeadline };
  using Clock = double (*)();

  // From any thread. A request stands until it has stopped a run.
  void set_requested(bool is_requested) { is_requested_ = is_requested; }

  // Between runs. While that flag is set, every run stops. It may be null.
  void watch(const std::atomic<bool>* flag) { flag_ = flag; }

  // Before each run. A null clock means no deadline.
  void start(Clock clock, double seconds) {
    reason_.store(Reason::kNone, std::memory_order_relaxed);
    clock_ = clock;
    if (clock != nullptr) deadline_ = clock() + seconds;
  }

  // Once this is true it stays so for the rest of the run, whose results are then garbage.
  bool is_due() {
    if (reason() != Reason::kNone) return true;
    if ((is_requested_.load(std::memory_order_relaxed) && is_requested_.exchange(false)) ||
        (flag_ != nullptr && flag_->load(std::memory_order_relaxed))) {
      reason_ = Reason::kRequest;
    } else if (clock_ != nullptr && clock_() >= deadline_) {
      reason_ = Reason::kDeadline;
    }
    return reason() != Reason::kNone;
  }

  [[nodiscard]] Reason reason() const { return reason_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> is_requested_ = false;
  std::atomic<Reason> reason_ = Reason::kNone;
  const std::atomic<bool>* flag_ = nullptr;
  Clock clock_ = nullptr;
  double deadline_ = 0;
};

}  // namespace pith::kernels
