/* An actor's dice, and the bookkeeping that keeps its commands free of races. */
#include "actor.h"

#include <inttypes.h>
#include <pthread.h>

/* SplitMix64. */
static uint64_t next(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

size_t pick(struct actor *actor, size_t limit) {
    EXPECT(limit);
    return (size_t)(next(&actor->state) % limit);
}

bool one_in(struct actor *actor, size_t chances) {
    return pick(actor, chances) == 0;
}

uint8_t *random_bytes(struct actor *actor, size_t bytes) {
    size_t count = bytes / sizeof(uint64_t) + 1;
    uint64_t *words = malloc(count * sizeof *words);
    EXPECT(words);
    uint64_t word = next(&actor->state);
    uint64_t step = next(&actor->state) | 1;
    for (size_t i = 0; i < count; i++)
        words[i] = word += step;
    return (uint8_t *)words;
}

uint8_t *copy_of(const uint8_t *memory, size_t bytes) {
    uint8_t *copy = malloc(bytes);
    EXPECT(copy);
    return memcpy(copy, memory, bytes);
}

void verify(struct actor *actor, const uint8_t *found, const uint8_t *wanted, size_t bytes) {
    EXPECT(!memcmp(found, wanted, bytes));
    uint64_t hash = bytes;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, found + at, sizeof word);
        hash = (hash << 5 | hash >> 59) + word;
    }
    for (; at < bytes; at++)
        hash = hash * 31 + found[at];
    fprintf(actor->transcript, "  got %zu bytes %016" PRIx64 "\n", bytes, hash);
}

struct lane new_lane(bool prefers_out_of_order, bool profiles) {
    bool is_in_order = !prefers_out_of_order || !has_out_of_order_queues();
    cl_command_queue made = new_queue((is_in_order ? 0 : CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) |
                                      (profiles ? CL_QUEUE_PROFILING_ENABLE : 0));
    return (struct lane){made, is_in_order};
}

/* ---- Order ---- */

void publish(struct object *object) {
    if (!object->lane)
        return;
    if (!object->last)
        object->last = new_marker(object->lane->queue);
    OK(clFlush(object->lane->queue));
}

void forget_last(struct object *object) {
    if (object->last)
        OK(clReleaseEvent(object->last));
    object->last = NULL;
    object->lane = NULL;
}

static void follow(struct actor *actor, struct command *command, struct object *object) {
    if (object->lane == command->lane && command->lane->is_in_order && !one_in(actor, 4))
        return;
    if (object->lane == command->lane && !command->lane->is_in_order && one_in(actor, 4)) {
        enqueue_barrier(command->lane->queue, NULL);
        return;
    }
    publish(object);
    if (object->last && !(command->wait_count && command->waits[0] == object->last))
        command->waits[command->wait_count++] = object->last;
}

struct command begin(struct actor *actor, struct object *first, struct object *second) {
    struct command command = {.objects = {first, second}};
    command.lane = first->lane && one_in(actor, 2) ? first->lane : &actor->lanes[pick(actor, QUEUES)];
    command.blocks = !actor->gate && one_in(actor, 2);
    command.wants_event = one_in(actor, 2);
    follow(actor, &command, first);
    if (second)
        follow(actor, &command, second);
    if (actor->gate && one_in(actor, 2))
        command.waits[command.wait_count++] = actor->gate;
    return command;
}

static void CL_CALLBACK count_callback(cl_event event, cl_int status, void *actor) {
    (void)event;
    OK(status);
    ((struct actor *)actor)->callbacks_run++;
}

static void describe_event(struct actor *actor, const struct command *command, cl_command_type wanted) {
    QUERY(clGetEventInfo, command->done, CL_EVENT_COMMAND_TYPE, cl_command_type, type);
    QUERY(clGetEventInfo, command->done, CL_EVENT_COMMAND_QUEUE, cl_command_queue, owner);
    EXPECT(type == wanted && owner == command->lane->queue);
    fprintf(actor->transcript, ", event %#x", type);
    if (one_in(actor, 4)) {
        actor->callbacks_set++;
        OK(clSetEventCallback(command->done, CL_COMPLETE, count_callback, actor));
    }
}

void end(struct actor *actor, struct command *command, cl_command_type type) {
    fprintf(actor->transcript, "  %#x on queue %td, %u waits", type, command->lane - actor->lanes, command->wait_count);
    if (command->done)
        describe_event(actor, command, type);
    fputc('\n', actor->transcript);
    for (size_t i = 0; i < COUNT(command->objects) && command->objects[i]; i++) {
        struct object *object = command->objects[i];
        forget_last(object);
        object->lane = command->lane;
        if ((object->last = command->done))
            OK(clRetainEvent(command->done));
    }
    if (command->done)
        OK(clReleaseEvent(command->done));
}

/* ---- Host memory in flight ---- */

static void settle(struct actor *actor, struct pending pending) {
    if (pending.done) {
        cl_ulong start = 0;
        OK(clWaitForEvents(1, &pending.done));
        QUERY(clGetEventInfo, pending.done, CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, status);
        fprintf(actor->transcript, "  status %d, profiling %d\n", status,
                clGetEventProfilingInfo(pending.done, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
        OK(clReleaseEvent(pending.done));
    } else if (pending.lane) {
        OK(clFinish(pending.lane->queue));
    }
    if (pending.wanted)
        verify(actor, pending.host, pending.wanted, pending.bytes);
    free(pending.host);
    free(pending.wanted);
}

void check_later(struct actor *actor, const struct command *command, uint8_t *host, uint8_t *wanted, size_t bytes) {
    struct pending pending = {.host = host, .wanted = wanted, .bytes = bytes};
    if (command->blocks) {
        settle(actor, pending);
        return;
    }
    pending.lane = command->lane;
    if ((pending.done = command->done))
        OK(clRetainEvent(pending.done));
    EXPECT(actor->pending_count < MOST_PENDING);
    actor->pending[actor->pending_count++] = pending;
}

void settle_oldest(struct actor *actor) {
    if (!actor->pending_count)
        return;
    settle(actor, actor->pending[0]);
    memmove(actor->pending, actor->pending + 1, --actor->pending_count * sizeof *actor->pending);
}

/* ---- User events ---- */

static pthread_mutex_t gate_lock = PTHREAD_MUTEX_INITIALIZER;

void close_gate(struct actor *actor) {
    pthread_mutex_lock(&gate_lock);
    actor->gate = new_gate();
}

void open_gate(struct actor *actor) {
    open_and_release(actor->gate);
    actor->gate = NULL;
    pthread_mutex_unlock(&gate_lock);
}

void release_object(cl_mem mem) {
    pthread_mutex_lock(&gate_lock);
    OK(clReleaseMemObject(mem));
    pthread_mutex_unlock(&gate_lock);
}

void release_queue(cl_command_queue released) {
    pthread_mutex_lock(&gate_lock);
    OK(clReleaseCommandQueue(released));
    pthread_mutex_unlock(&gate_lock);
}
