/* A session may be destroyed while a DLL unloads. The loader's lock is then held, and no thread can begin or exit. So
 * starting waits until the thread runs, and joining only until its work has returned. */
#include <stdlib.h>
#include <windows.h>

#include "kernels/platform/pool.h"

/* The pointer is the system's handle. */
struct pith_semaphore* pith_semaphore_create(void) { return CreateSemaphoreW(NULL, 0, MAXLONG, NULL); }

void pith_semaphore_destroy(struct pith_semaphore* semaphore) {
  if (semaphore != NULL) CloseHandle(semaphore);
}

void pith_semaphore_post(struct pith_semaphore* semaphore) { ReleaseSemaphore(semaphore, 1, NULL); }
void pith_semaphore_wait(struct pith_semaphore* semaphore) { WaitForSingleObject(semaphore, INFINITE); }

struct pith_thread {
  HANDLE handle;
  HMODULE module; /* A reference to this code, so that the thread may finish exiting after the app has unloaded it. */
  struct pith_semaphore* started;
  volatile LONG has_returned;
  void (*work)(void*);
  void* argument;
};

static DWORD WINAPI run_thread(void* self) {
  struct pith_thread* thread = self;
  HMODULE module = thread->module;
  pith_semaphore_post(thread->started);
  thread->work(thread->argument);
  InterlockedExchange(&thread->has_returned, 1); /* From here on, `thread` may be freed. */
  FreeLibraryAndExitThread(module, 0);
}

struct pith_thread* pith_thread_start(void (*work)(void*), void* argument) {
  struct pith_thread* thread = calloc(1, sizeof(*thread));
  if (thread == NULL) return NULL;
  thread->work = work;
  thread->argument = argument;
  thread->started = pith_semaphore_create();
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (LPCWSTR)(void*)&run_thread, &thread->module);
  if (thread->started != NULL) thread->handle = CreateThread(NULL, 0, run_thread, thread, 0, NULL);
  if (thread->handle == NULL) {
    FreeLibrary(thread->module);
    pith_thread_forget(thread);
    return NULL;
  }
  pith_semaphore_wait(thread->started);
  return thread;
}

void pith_thread_join(struct pith_thread* thread) {
  /* Waiting on the handle lets the thread drop its reference first where it can, and notices one that was killed. */
  const DWORD patience_ms = 50;
  while (WaitForSingleObject(thread->handle, patience_ms) == WAIT_TIMEOUT &&
         InterlockedCompareExchange(&thread->has_returned, 0, 0) == 0) {
  }
  pith_thread_forget(thread);
}

void pith_thread_forget(struct pith_thread* thread) {
  if (thread->handle != NULL) CloseHandle(thread->handle);
  pith_semaphore_destroy(thread->started);
  free(thread);
}

int64_t pith_process_id(void) { return GetCurrentProcessId(); }
