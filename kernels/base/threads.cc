#include "kernels/base/threads.h"

#include <pthreadpool.h>

namespace pith::kernels {

Threads::~Threads() { pthreadpool_destroy(pool_); }

bool Threads::start(int count) {
  if (count <= 1) return true;
  pool_ = pthreadpool_create(static_cast<size_t>(count));
  if (pool_ == nullptr) return false;
  count_ = static_cast<int>(pthreadpool_get_threads_count(pool_));
  spinning_ = true;
  rest();
  return true;
}

void Threads::rest() {
  if (!spinning_) return;
  spinning_ = false;
  // A range below two would run on the caller without reaching the workers.
  pthreadpool_parallelize_1d(pool_, [](void*, size_t) {}, nullptr, 2, PTHREADPOOL_FLAG_YIELD_WORKERS);
}

void Threads::dispatch(int64_t tasks, Task task, void* context) {
  if (pool_ == nullptr || tasks <= 1) {
    for (int64_t i = 0; i < tasks; ++i) task(context, 0, static_cast<size_t>(i));
    return;
  }
  spinning_ = true;
  pthreadpool_parallelize_1d_with_thread(pool_, task, context, static_cast<size_t>(tasks),
                                         PTHREADPOOL_FLAG_DISABLE_DENORMALS);
}

}  // namespace pith::kernels
