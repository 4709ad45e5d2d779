/* The types and constants of os.h on Linux. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

typedef pthread_t fy_thread;
typedef pthread_mutex_t fy_mutex;
typedef pthread_cond_t fy_cond;
typedef sem_t fy_semaphore;
typedef pthread_once_t fy_once_flag;
typedef sigset_t fy_signal_mask;

struct fy_channel_handles {
    int memory;        /* a memfd, or -1 */
    pid_t server;      /* the process that hands the memfd out */
    int server_socket; /* the server ends when this closes, however the command ends */
};
typedef int fy_descriptor;

#define FY_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define FY_COND_INIT PTHREAD_COND_INITIALIZER
#define FY_ONCE_INIT PTHREAD_ONCE_INIT

#define FY_PATH_BYTES PATH_MAX
