/* pthreadpool, with its thread creation checked. On its own it would wait forever for a thread that did not start. */
#include <pthread.h>

static int start_worker(pthread_t* thread, void* (*work)(void*), void* argument);

#define pthread_create(thread, attributes, work, argument) start_worker(thread, work, argument)
#include <pthreads.c>
#undef pthread_create

/* From the first failure on, the pool goes without its remaining workers. */
static int start_worker(pthread_t* thread, void* (*work)(void*), void* argument) {
  const struct thread_info* worker = argument;
  struct pthreadpool* pool = worker->threadpool;
  if (worker->thread_number < pool->threads_count.value) {
    if (pthread_create(thread, NULL, work, argument) == 0) return 0;
    pool->threads_count = fxdiv_init_size_t(worker->thread_number);
  }
  checkin_worker_thread(pool);
  return 0;
}
