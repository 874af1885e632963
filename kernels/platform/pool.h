/* What the thread pool needs from the operating system. Each object comes from the system's heap. */
#ifndef PITH_KERNELS_PLATFORM_POOL_H
#define PITH_KERNELS_PLATFORM_POOL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Starts at zero. Null if the system refuses, and destroying null does nothing. */
struct pith_semaphore* pith_semaphore_create(void);
void pith_semaphore_destroy(struct pith_semaphore* semaphore);
void pith_semaphore_post(struct pith_semaphore* semaphore);
void pith_semaphore_wait(struct pith_semaphore* semaphore);

/* Null if the system refuses. */
struct pith_thread* pith_thread_start(void (*work)(void*), void* argument);
/* Returns once `work` has. */
void pith_thread_join(struct pith_thread* thread);
/* Takes the place of joining in a forked child, which has the handle but not the thread. */
void pith_thread_forget(struct pith_thread* thread);

int64_t pith_process_id(void);

#ifdef __cplusplus
}
#endif

#endif
