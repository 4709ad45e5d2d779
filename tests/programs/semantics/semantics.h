/* What the cases share. Unless they say otherwise, their objects and arrays hold `case_bytes`. */
#pragma once

#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>

extern const struct test_case ordering_cases[], out_of_order_cases[], event_cases[], shape_cases[], image_cases[],
    error_cases[], lifetime_cases[], context_cases[], thread_cases[], callback_cases[], process_cases[];

/* ---- The six transfer calls as one ---- */

#define ROW_BYTES (16 * KiB)

enum shape { LINEAR, RECTANGLE, IMAGE };

/* Two on a device without images. */
enum shape shape_count(void);

/* Moves a whole object. */
struct transfer {
    cl_command_queue on; /* NULL for `queue` */
    enum shape shape;
    cl_mem mem;
    void *host;
    bool writes, blocks;
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event *event;
};

cl_int transfer(struct transfer call);
cl_command_type command_type(struct transfer call);

#define READ(...) transfer((struct transfer){.writes = false, __VA_ARGS__})
#define WRITE(...) transfer((struct transfer){.writes = true, __VA_ARGS__})
#define AFTER(event) .wait_count = 1, .wait_list = &(event)

/* Calls `check` for each of the six calls, blocking and not, with an object that holds seed 1 and an array of seed 2.
 */
void for_each_transfer(void (*check)(struct transfer call));

/* Created with COPY_HOST_PTR, from memory that is unmapped at once. */
cl_mem new_filled(enum shape shape, cl_mem_flags flags, uint32_t seed);

/* `holds`, by a blocking read on `queue`. */
bool object_holds(enum shape shape, cl_mem mem, uint32_t seed, uint32_t added);

/* For a call from `for_each_transfer`. */
bool has_moved(struct transfer call);
bool has_changed_nothing(struct transfer call);

/* ---- Time and threads ---- */

void sleep_milliseconds(unsigned milliseconds);

/* Sleeps until the count is not zero, or ten seconds have passed, and returns it. */
int wait_for(atomic_int *count);
void CL_CALLBACK count_event(cl_event event, cl_int status, void *count);

pthread_t start_thread(void *(*run)(void *), void *argument);
void join_thread(pthread_t thread);

/* Starts a thread that opens the gate after a while. */
pthread_t open_soon(cl_event gate);

/* A blocking transfer on a thread of its own. */
struct background {
    struct transfer call;
    atomic_int has_started, has_ended;
    pthread_t thread;
};

/* Returns when the thread is about to make its call. */
void start_background(struct background *job, struct transfer call);

cl_int status_of(cl_event event);
void wait_and_release(cl_event event);

/* ---- The environment ---- */

bool is_strict_driver(void);
bool has_opencl_3(void);

/* Call before OpenCL. Loaders cut the lists in OCL_ICD_FILENAMES and OPENCL_LAYERS at their colons, in place, so a
 * child that got the live environment would have only the first driver or layer. */
void save_environment(void);

/* Runs the current case in a new process, with one more variable if `setting` is not NULL, expects it to succeed, and
 * returns true. In that process it returns false. */
bool ran_in_child(const char *setting);

/* The setting for a process that ends with work under way, or in which the driver itself leaks. */
#define NO_LEAK_CHECK "LSAN_OPTIONS=detect_leaks=0"
