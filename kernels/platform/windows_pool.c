/* pthreadpool, with workers that start and end safely. On its own it would wait forever for a thread that did not
 * start, and for one that cannot exit because the pool is destroyed while a DLL unloads, under the loader's lock. */
#include <windows.h>

static HANDLE start_worker(void* argument);
static DWORD wait_for(void* pool, HANDLE object);

#define CreateThread(attributes, stack, work, argument, flags, id) start_worker(argument)
#define WaitForSingleObject(object, timeout) wait_for(threadpool, object)
#include <windows.c>
#undef CreateThread
#undef WaitForSingleObject

/* In a worker's range_start: it will not touch the pool again. */
#define FINISHED SIZE_MAX

static HMODULE this_module(DWORD flags) {
  HMODULE module = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, (LPCWSTR)(void*)&this_module, &module);
  return module;
}

/* Each worker holds a reference to this code, so it may finish exiting after the pool has gone. */
static DWORD WINAPI run_worker(void* argument) {
  struct thread_info* worker = argument;
  HMODULE module = this_module(GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
  thread_main(worker);
  pthreadpool_store_release_size_t(&worker->range_start, FINISHED);
  FreeLibraryAndExitThread(module, 0);
}

/* From the first failure on, the pool goes without its remaining workers. */
static HANDLE start_worker(void* argument) {
  const struct thread_info* worker = argument;
  struct pthreadpool* pool = worker->threadpool;
  if (worker->thread_number < pool->threads_count.value) {
    HMODULE module = this_module(0);
    HANDLE thread = CreateThread(NULL, 0, run_worker, argument, 0, NULL);
    if (thread != NULL) return thread;
    FreeLibrary(module);
    pool->threads_count = fxdiv_init_size_t(worker->thread_number);
  }
  checkin_worker_thread(pool, 0);
  return NULL;
}

static DWORD wait_for(void* pool, HANDLE object) {
  struct pthreadpool* threadpool = pool;
  for (size_t i = 1; i < threadpool->threads_count.value; ++i) {
    struct thread_info* worker = &threadpool->threads[i];
    if (worker->thread_handle != object) continue;
    while (WaitForSingleObject(object, 50) == WAIT_TIMEOUT &&
           pthreadpool_load_acquire_size_t(&worker->range_start) != FINISHED) {
    }
    return WAIT_OBJECT_0;
  }
  return WaitForSingleObject(object, INFINITE);
}
