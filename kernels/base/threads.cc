// The thread pool.
//
// A job's tasks are dealt out as one contiguous share for each thread, so that a thread tends to meet the same rows in
// layer after layer. A thread works through its share from the front, then steals from the backs of the others.
//
// One atomic word, the gate, holds the job's number, whether it is open, and how many workers are inside. The caller
// opens it, works until no task is left to take, closes it, and waits for those inside. It never waits for a worker
// that has not come, so one that is slow to wake, or that does not exist, costs only its help.
//
// Within a run, a thread that waits spins first, because the next job is microseconds away. Between runs it sleeps.
#include "kernels/base/threads.h"

#include <atomic>
#include <cstdlib>
#include <new>
#include <span>

#include "kernels/base/float_control.h"
#include "kernels/platform/pool.h"

namespace pith::kernels {
namespace {

// Pauses before a waiting thread sleeps: 10 to 20 ms on x64. It is pthreadpool's figure.
constexpr int kSpins = 1'000'000;
// Bytes that keep two fields off each other's cache line, at any alignment.
constexpr size_t kCacheLine = 64;

// The gate's fields. Its low bits count the workers inside.
constexpr uint64_t kOpen = uint64_t{1} << 31;
constexpr uint64_t kOneJob = uint64_t{1} << 32;

}  // namespace

// Its members follow it in memory. The first of them is the caller.
struct Threads::Pool {
  struct Member {
    Pool* pool = nullptr;
    pith_thread* thread = nullptr;
    pith_semaphore* alarm = nullptr;
    std::atomic<bool> is_asleep = false;  // Whoever clears another's flag owes its alarm one post.
    int64_t begin = 0;
    std::atomic<int64_t> end = 0;
    std::atomic<int64_t> untaken = 0;
    std::byte gap[kCacheLine] = {};

    // Whoever makes is_ready() true must then call wake().
    template <typename Condition>
    void wait_until(const Condition& is_ready) {
      for (int spins = 0; !is_ready();) {
        if (spins++ < kSpins && !pool->is_resting.load(std::memory_order_relaxed)) {
          pause_spinning();
          continue;
        }
        is_asleep = true;
        if (!is_ready() || !is_asleep.exchange(false)) pith_semaphore_wait(alarm);
        spins = 0;
      }
    }

    void wake() {
      if (is_asleep && is_asleep.exchange(false)) pith_semaphore_post(alarm);
    }

    bool take_task() { return untaken.fetch_sub(1, std::memory_order_relaxed) > 0; }
  };

  explicit Pool(int threads) : members(reinterpret_cast<Member*>(this + 1), static_cast<size_t>(threads)) {
    for (Member& member : members) new (&member) Member{this};
  }

  // Returns how many threads there now are, with the caller.
  int start_workers() {
    process = pith_process_id();
    int count = 0;
    for (Member& member : members) {
      member.is_asleep = false;
      member.alarm = pith_semaphore_create();
      if (member.alarm == nullptr) break;
      if (count > 0) member.thread = pith_thread_start(serve, &member);
      if (count > 0 && member.thread == nullptr) break;
      ++count;
    }
    return std::max(count, 1);
  }

  void stop_workers() {
    const bool is_forked = process != pith_process_id();
    is_stopping = true;
    for (Member& member : members) {
      if (member.thread == nullptr) continue;
      member.wake();
      (is_forked ? pith_thread_forget : pith_thread_join)(member.thread);
      member.thread = nullptr;
    }
    for (Member& member : members) {
      pith_semaphore_destroy(member.alarm);
      member.alarm = nullptr;
    }
    is_stopping = false;
  }

  static void serve(void* argument) {
    Member& self = *static_cast<Member*>(argument);
    Pool& pool = *self.pool;
    for (uint64_t last_job = 0;;) {
      uint64_t seen = 0;
      self.wait_until([&] { return (seen = pool.gate) / kOneJob != last_job || pool.is_stopping; });
      if (pool.is_stopping) return;
      while ((seen & kOpen) != 0 && !pool.gate.compare_exchange_weak(seen, seen + 1)) {
      }
      last_job = seen / kOneJob;
      if ((seen & kOpen) == 0) continue;
      set_float_state(pool.floats);
      pool.work(static_cast<size_t>(&self - pool.members.data()));
      if (pool.gate.fetch_sub(1) % kOneJob == 1) pool.members[0].wake();  // It was the last out of a closed gate.
    }
  }

  void work(size_t thread) {
    Member& own = members[thread];
    for (int64_t next = own.begin; own.take_task(); ++next) task(context, thread, static_cast<size_t>(next));
    for (size_t step = 1; step < shares; ++step) {
      Member& other = members[thread + step - (thread + step < shares ? 0 : shares)];
      while (other.take_task())
        task(context, thread, static_cast<size_t>(other.end.fetch_sub(1, std::memory_order_relaxed) - 1));
    }
  }

  void run(int64_t tasks, Task job_task, void* job_context) {
    task = job_task;
    context = job_context;
    floats = float_state();
    const int64_t each = tasks / static_cast<int64_t>(shares);
    int64_t extra = tasks % static_cast<int64_t>(shares);
    int64_t dealt = 0;
    for (Member& member : members.first(shares)) {
      member.begin = dealt;
      dealt += each + (extra-- > 0 ? 1 : 0);
      member.end.store(dealt, std::memory_order_relaxed);
      member.untaken.store(dealt - member.begin, std::memory_order_relaxed);
    }
    gate += kOneJob + kOpen;
    for (Member& worker : members.subspan(1, shares - 1)) worker.wake();
    work(0);
    gate -= kOpen;
    members[0].wait_until([&] { return gate % kOneJob == 0; });
  }

  std::atomic<uint64_t> gate = 0;
  Task task = nullptr;
  void* context = nullptr;
  FloatState floats = {};  // Workers take the caller's modes, or results would depend on who ran a task.
  std::byte gap[kCacheLine] = {};

  std::span<Member> members;
  size_t shares = 0;
  int64_t process = 0;  // The one that the workers are in.
  std::atomic<bool> is_resting = true;
  std::atomic<bool> is_stopping = false;
  std::byte last_gap[kCacheLine] = {};
};

Threads::~Threads() {
  if (pool_ == nullptr) return;
  pool_->stop_workers();
  std::free(pool_);
}

bool Threads::start(int count) {
  if (count <= 1) return true;
  void* memory = std::malloc(sizeof(Pool) + static_cast<size_t>(count) * sizeof(Pool::Member));
  if (memory == nullptr) return false;
  pool_ = new (memory) Pool(count);
  count_ = pool_->start_workers();
  pool_->shares = static_cast<size_t>(count_);
  return true;
}

void Threads::rest() {
  if (pool_ != nullptr) pool_->is_resting.store(true, std::memory_order_relaxed);
}

void Threads::dispatch(int64_t tasks, Task task, void* context) {
  if (count_ == 1 || tasks <= 1) {
    for (int64_t i = 0; i < tasks; ++i) task(context, 0, static_cast<size_t>(i));
    return;
  }
  if (pool_->is_resting.load(std::memory_order_relaxed)) {
    if (pool_->process != pith_process_id()) {
      // A forked child gets workers of its own. Scratch memory is planned for `count_`, so there may be no more; the
      // share of one that is refused gets stolen.
      pool_->stop_workers();
      pool_->members = pool_->members.first(pool_->shares);
      pool_->start_workers();
    }
    pool_->is_resting.store(false, std::memory_order_relaxed);
  }
  pool_->run(tasks, task, context);
}

bool Machine::is_stopped() const {
  if (poll != nullptr) poll->check(*poll);
  return stop != nullptr && stop->is_due();
}

}  // namespace pith::kernels
