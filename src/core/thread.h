/* Threads of clferry's own. */
#pragma once

#include <pthread.h>

/* Starts a joinable thread that takes none of the program's asynchronous signals, and may run on every CPU of the
 * process, wherever the caller is pinned. Returns 0 or an errno value. */
int fy_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
