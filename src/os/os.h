/* Everything that clferry asks of the operating system. Each system has a folder that implements it.
 * A function that returns int gives 0 or an errno value, unless it says otherwise. */
#pragma once

#include "os/linux/types.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* ---- Threads ---- */

/* Starts a joinable thread that takes none of the program's asynchronous signals, and may run on every CPU of the
 * process, wherever the caller is pinned. */
int fy_thread_start(fy_thread *thread, const char *name, void *(*run)(void *), void *argument);
void fy_thread_join(fy_thread thread);
void fy_thread_detach(fy_thread thread);
void fy_yield(void);

void fy_mutex_init(fy_mutex *mutex);
void fy_mutex_destroy(fy_mutex *mutex);
void fy_mutex_lock(fy_mutex *mutex);
void fy_mutex_unlock(fy_mutex *mutex);

void fy_cond_init(fy_cond *cond);
void fy_cond_destroy(fy_cond *cond);
void fy_cond_wait(fy_cond *cond, fy_mutex *mutex);
void fy_cond_signal(fy_cond *cond);
void fy_cond_broadcast(fy_cond *cond);

/* Posting takes no lock, so any thread may do it at any time. A signal does not end a wait. */
void fy_semaphore_init(fy_semaphore *semaphore);
void fy_semaphore_destroy(fy_semaphore *semaphore);
void fy_semaphore_post(fy_semaphore *semaphore);
void fy_semaphore_wait(fy_semaphore *semaphore);
bool fy_semaphore_wait_for(fy_semaphore *semaphore, double seconds); /* false after that time, which may be 0 */

void fy_once(fy_once_flag *flag, void (*run)(void));

/* Handlers as pthread_atfork takes them. Any may be NULL. */
int fy_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* ---- Clocks ---- */

/* Both are monotonic, and the same in every process. */
uint64_t fy_nanoseconds(void);
double fy_seconds(void);

double fy_process_cpu_seconds(void);

/* A signal may cut it short. */
void fy_sleep(double seconds);

/* ---- CPUs ---- */

/* How many the calling thread may run on, and how many at least one thread of the process may. */
size_t fy_thread_cpus(void);
size_t fy_process_cpus(void);

/* fy_process_cpus, or the control group's quota if that is less. */
size_t fy_usable_cpus(void);

/* Lets a running thread use all CPUs of the process. */
void fy_unpin_thread(fy_thread thread);

/* ---- Pages ---- */

size_t fy_page_bytes(void);
uint64_t fy_physical_memory_bytes(void);

/* Page-aligned memory, in huge pages if it is large enough, to be passed to free. NULL if there is none. */
void *fy_pages_alloc(size_t bytes);

/* False also where the system cannot tell. */
bool fy_page_is_read_only(const void *address);

/* Stores random bytes through a pointer that may be read-only, where it returns false instead of crashing. */
bool fy_store_random(void *memory, size_t bytes);

/* ---- Environment and dynamic loading ---- */

/* NULL in a setuid program. */
const char *fy_getenv(const char *name);

/* The function of this name in the program's global scope, or NULL. */
void *fy_global_function(const char *name);

/* ---- Files ---- */

/* ---- Inside other programs ---- */

/* ---- Starting programs ---- */
