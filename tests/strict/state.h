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

/* ---- queues.c ---- */

/* Call before each command: it keeps the command from starting. */
void hold_back(cl_command_queue queue);

/* Call after it, with PoCL's code and event: blocks if asked to, and gives the event to the program or releases it. */
cl_int conclude(cl_command_queue queue, cl_int code, cl_event done, cl_bool blocks, cl_event *event);

/* ---- memory.c ---- */

enum use { READS, WRITES };

/* Counts a violation if a command may not use the object now. Kernels count as reading. */
void check_unmapped(cl_mem mem, enum use use);
bool is_memory_object(cl_mem mem);
bool is_inside_mapping(const void *pointer);

void install_queues(void);
void install_memory(void);
void install_commands(void);
void *extension_function(const char *name);
