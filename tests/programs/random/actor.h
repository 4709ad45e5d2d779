/* One thread of a random program. Its objects are its own and each command on one follows the last, so a host model
 * knows their contents at once. Only queues are shared with other threads. */
#pragma once

#include "harness.h"

#include <stdatomic.h>

enum { SHARED_QUEUES = 3, QUEUES = SHARED_QUEUES + 1, BUFFERS = 4, OBJECTS = BUFFERS + 1, MOST_PENDING = 12 };

struct lane {
    cl_command_queue queue;
    bool is_in_order;
};

/* A buffer, or an image of four-byte pixels if it has a width. */
struct object {
    cl_mem mem;
    size_t bytes, width, height;
    uint8_t *model;
    const struct lane *lane; /* of its last command, or NULL if that is known to be over */
    cl_event last;           /* that command's event, if it has one */
};

/* A command that is being enqueued. */
struct command {
    const struct lane *lane;
    cl_bool blocks;
    cl_uint wait_count;
    cl_event waits[3];
    cl_event done;
    bool wants_event;
    struct object *objects[2];
};

/* The last three arguments of its call. */
#define EVENTS(command) \
    (command).wait_count, (command).wait_count ? (command).waits : NULL, (command).wants_event ? &(command).done : NULL

/* Host memory that a command may still be using. */
struct pending {
    const struct lane *lane; /* to finish, if there is no event */
    cl_event done;
    uint8_t *host, *wanted; /* nothing is wanted of a write */
    size_t bytes;
};

struct actor {
    uint64_t state;
    FILE *transcript;
    struct lane lanes[QUEUES]; /* the last is its own */
    struct object objects[OBJECTS];
    struct pending pending[MOST_PENDING];
    size_t pending_count;
    cl_event gate; /* while there is one, nothing may block or be released */
    int callbacks_set;
    atomic_int callbacks_run;
};

/* ---- actor.c ---- */

/* A number below the limit. */
size_t pick(struct actor *actor, size_t limit);
bool one_in(struct actor *actor, size_t chances);
uint8_t *random_bytes(struct actor *actor, size_t bytes);
uint8_t *copy_of(const uint8_t *memory, size_t bytes);

/* Compares, and adds a hash of what was found to the transcript. */
void verify(struct actor *actor, const uint8_t *found, const uint8_t *wanted, size_t bytes);

struct lane new_lane(bool prefers_out_of_order, bool profiles);

/* Chooses the queue, and a wait list that follows the objects' last commands. The second object may be NULL. */
struct command begin(struct actor *actor, struct object *first, struct object *second);

/* Call after the command has been enqueued, with the type that its event must have. */
void end(struct actor *actor, struct command *command, cl_command_type type);

/* Call before `end`. It frees both arrays, after it has compared them if `wanted` is not NULL. */
void check_later(struct actor *actor, const struct command *command, uint8_t *host, uint8_t *wanted, size_t bytes);
void settle_oldest(struct actor *actor);

/* Makes sure that the object's last command has an event, and has been flushed. */
void publish(struct object *object);
void forget_last(struct object *object);

/* OpenCL allows no release while any command waits for a user event, whichever thread made it. */
void close_gate(struct actor *actor);
void open_gate(struct actor *actor);
void release_object(cl_mem mem);
void release_queue(cl_command_queue released);

/* ---- steps.c ---- */

void create_object(struct actor *actor, size_t index);
void take_step(struct actor *actor);
void read_and_destroy(struct actor *actor, struct object *object);
