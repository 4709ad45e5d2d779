/* What the strict driver's files share. */
#pragma once

#include "strict.h"

#include <CL/cl_icd.h>
#include <pthread.h>
#include <stdatomic.h>

struct model {
    const char *name, *device_name, *version, *extensions;
    bool has_svm, damages_lent_memory;
};

struct tallies {
    _Atomic uint64_t moved_bytes, pageable_bytes, waits, violations, created_buffers, live_objects, failures;
};

extern const struct model *model;
extern cl_icd_dispatch pocl, table;
extern struct tallies tallies;

/* Routes the calls on one of PoCL's objects, or NULL, through `table`. */
void *capture(void *object);

/* The same for an object that the program now has to release. */
void *hand_out(void *object);

void violation(const char *what);

/* The code that `call` is to fail with now, or CL_SUCCESS. */
cl_int injected_failure(const char *call);
struct strict_faults current_faults(void);
void read_environment(void);
extern __attribute__((visibility("default"))) const struct strict_controls strict_controls;

#define FAIL_IF_INJECTED(call)                     \
    do {                                           \
        cl_int injected = injected_failure(#call); \
        if (injected != CL_SUCCESS)                \
            return injected;                       \
    } while (0)

/* For the calls that return an object, and their code through a pointer. */
static inline void *refuse(cl_int code, cl_int *result) {
    if (result)
        *result = code;
    return NULL;
}

#define REFUSE_IF_INJECTED(call, result)           \
    do {                                           \
        cl_int injected = injected_failure(#call); \
        if (injected != CL_SUCCESS)                \
            return refuse(injected, result);       \
    } while (0)

#define WAITS cl_uint wait_count, const cl_event *wait_list, cl_event *event

/* ---- queues.c ---- */

/* The wait list to give PoCL for one command: the program's, and the gate that keeps the command from starting. */
struct hold {
    cl_command_queue queue;
    cl_uint count;
    const cl_event *list;
    cl_event *owned;
};

struct hold hold_back(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list);

/* Call after the command, with PoCL's code and event: blocks if asked to, and gives the event to the program or
 * releases it. */
cl_int conclude(struct hold hold, cl_int code, cl_event done, cl_bool blocks, cl_event *event);

/* Marks the queue, which may be NULL, as flushed; changes the number of waiters; and opens the gates that are due. */
void advance(cl_command_queue flushed, int more_waiters);
void poll_once(cl_command_queue flushed);
void open_every_gate(void);

/* The body of most commands. The arguments are PoCL's between the queue and the wait list. */
#define PASS_ON(call, blocks, ...)                                            \
    struct hold hold = hold_back(queue, wait_count, wait_list);               \
    cl_event done = NULL;                                                     \
    cl_int code = pocl.call(queue, __VA_ARGS__ hold.count, hold.list, &done); \
    return conclude(hold, code, done, blocks, event)

/* ---- events.c ---- */

/* Makes an event that the program has just been given report this command type. */
void disguise(cl_event event, cl_command_type type);

/* ---- memory.c ---- */

struct object {
    cl_mem mem, parent;
    size_t bytes; /* that count against the memory limit */
    size_t handles, children;
    cl_mem_flags flags; /* as the program gave them, with those that it inherits */
    char *lent;         /* USE_HOST_PTR memory that the device does not use */
    bool is_shared;     /* PoCL's own map is right: the device works on host memory, or this is an image */
    struct object *next;
};

/* A copy of the record, empty for an unknown object. */
struct object look_up(cl_mem mem);

/* Records a new object, and returns its handle. An empty one gives NULL. */
cl_mem enlist(struct object object);
bool has_room(size_t bytes, bool is_pinned);

/* ---- maps.c ---- */

enum use { READS, WRITES };

/* Counts a violation if a command may not use the object now. Kernels count as reading. */
void check_unmapped(cl_mem mem, enum use use);
cl_uint count_mappings(cl_mem mem);
void abandon_mappings(cl_mem mem);
bool is_inside_mapping(const void *pointer);

void install_queues(void);
void install_events(void);
void install_memory(void);
void install_images(void);
void install_maps(void);
void install_commands(void);
void install_programs(void);
void *extension_function(const char *name);
