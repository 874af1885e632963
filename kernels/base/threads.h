// Splits a kernel's work between threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/base/cpu.h"
#include "kernels/base/sizes.h"
#include "kernels/base/stop.h"

namespace pith::kernels {

// The calling thread, plus any workers that start() added. In a forked child, the first job starts them again.
class Threads {
 public:
  Threads() = default;
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  // `count` includes the caller. There may be fewer, if the system refuses some. False means no memory.
  [[nodiscard]] bool start(int count);

  [[nodiscard]] int count() const { return count_; }

  // Sends the workers to sleep; they would otherwise spin for milliseconds after their last task.
  void rest();

  // Calls work(thread, task) once for each task, in any order.
  template <typename Work>
  void for_tasks(int64_t tasks, const Work& work) {
    const auto call = [](void* context, size_t thread, size_t task) {
      (*static_cast<const Work*>(context))(static_cast<int>(thread), static_cast<int64_t>(task));
    };
    dispatch(tasks, call, const_cast<Work*>(&work));
  }

  // Calls work(thread, begin, end) on ranges that cover [0, items). `cost` is about the number of floats that an item
  // touches: cheap jobs stay on one thread.
  template <typename Work>
  void for_ranges(int64_t items, int64_t cost, const Work& work) {
    constexpr int64_t kTaskCost = 16384;
    const int64_t grain = count_ == 1 ? items : round_up(divide_up(kTaskCost, cost + 1), cost < 16 ? 16 : 1);
    for_tasks(items == 0 ? 0 : divide_up(items, grain),
              [&](int thread, int64_t task) { work(thread, task * grain, std::min(items, (task + 1) * grain)); });
  }

 private:
  struct Pool;
  using Task = void (*)(void*, size_t, size_t);
  void dispatch(int64_t tasks, Task task, void* context);

  Pool* pool_ = nullptr;
  int count_ = 1;
};

// Gives a run's owner the chance to stop it. `check` is called from any of the run's threads, before each look at Stop.
struct Poll {
  void (*check)(Poll& self) = nullptr;
};

// Where a kernel runs.
struct Machine {
  Cpu cpu;
  Threads* threads = nullptr;
  Stop* stop = nullptr;
  Poll* poll = nullptr;

  // A kernel whose work can outgrow its tensors asks this now and then. Its results are thrown away if it is true.
  [[nodiscard]] bool is_stopped() const;

  // As in Threads, but tasks are skipped after a stop.
  template <typename Work>
  void for_tasks(int64_t tasks, const Work& work) const {
    threads->for_tasks(tasks, [&](int thread, int64_t task) {
      if (!is_stopped()) work(thread, task);
    });
  }

  // For one thread's share of a job.
  [[nodiscard]] Machine with(Threads& others) const { return {cpu, &others, stop, poll}; }
};

}  // namespace pith::kernels
