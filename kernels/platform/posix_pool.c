#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/platform/pool.h"

struct pith_semaphore {
  sem_t handle;
};

struct pith_semaphore* pith_semaphore_create(void) {
  struct pith_semaphore* semaphore = malloc(sizeof(*semaphore));
  if (semaphore != NULL && sem_init(&semaphore->handle, 0, 0) == 0) return semaphore;
  free(semaphore);
  return NULL;
}

void pith_semaphore_destroy(struct pith_semaphore* semaphore) {
  if (semaphore != NULL) sem_destroy(&semaphore->handle);
  free(semaphore);
}

void pith_semaphore_post(struct pith_semaphore* semaphore) { sem_post(&semaphore->handle); }

void pith_semaphore_wait(struct pith_semaphore* semaphore) {
  while (sem_wait(&semaphore->handle) != 0 && errno == EINTR) {
  }
}

struct pith_thread {
  pthread_t handle;
  void (*work)(void*);
  void* argument;
};

static void* run_thread(void* self) {
  const struct pith_thread* thread = self;
  thread->work(thread->argument);
  return NULL;
}

struct pith_thread* pith_thread_start(void (*work)(void*), void* argument) {
  struct pith_thread* thread = malloc(sizeof(*thread));
  if (thread == NULL) return NULL;
  thread->work = work;
  thread->argument = argument;
  if (pthread_create(&thread->handle, NULL, run_thread, thread) == 0) return thread;
  free(thread);
  return NULL;
}

void pith_thread_join(struct pith_thread* thread) {
  pthread_join(thread->handle, NULL);
  free(thread);
}

void pith_thread_forget(struct pith_thread* thread) { free(thread); }

int64_t pith_process_id(void) { return getpid(); }
