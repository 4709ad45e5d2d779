/* Objects that are alive at exit are no leak. A call site that keeps creating and abandoning them is, unless they look
 * like the entries of a cache. So are mappings that pile up. */
#include "doctor/rules.h"

#include <stdlib.h>

/* How many it takes. Correct programs cache kernels and collect events, so those need more. */
static const struct kind {
    const char *what;
    uint64_t least;
} kinds[FY_HANDLE_TYPES] = {
    [FY_CONTEXT] = {"contexts", 16}, [FY_QUEUE] = {"queues", 16},  [FY_MEMORY] = {"memory objects", 16},
    [FY_KERNEL] = {"kernels", 100},  [FY_EVENT] = {"events", 100}, [FY_PROGRAM] = {"programs", 100},
};

enum {
    LEAST_MAPPINGS = 8,
    LONG_LIFE = 8,          /* in intervals between two creations; a pipeline keeps fewer frames than this */
    MOST_LIKE_ENTRIES = 256 /* that a cache is taken to have; of entries that all differ, four times as many */
};
#define MOST_LIKE_ENTRY_BYTES ((uint64_t)64 * MiB)

/* ---- Objects ---- */

/* Of a memory object or a kernel. */
struct uses {
    uint64_t created_at; /* tells it from an earlier one with its handle */
    uint64_t stacks;     /* a bit for each one that has used it */
    uint64_t latest_command;
    bool is_reused; /* one place has used it twice */
};

static uint64_t key_of(enum fy_handle_type type, const struct fy_object *object) {
    return fy_mix(object->handle, type);
}

static void note_use(struct fy_check *check, enum fy_handle_type type, const struct fy_object *object,
                     const struct fy_stack *stack) {
    struct uses *uses =
        fy_table_ensure(&check->table, key_of(type, object), sizeof *uses, FY_REPLAY_MOST_MEMORY_OBJECTS);
    uint64_t bit = (uint64_t)1 << stack->number % 64;
    if (!uses || uses->latest_command == check->process->commands)
        return;
    if (uses->created_at != object->created_at)
        *uses = (struct uses){.created_at = object->created_at};
    uses->is_reused |= (uses->stacks & bit) != 0;
    uses->stacks |= bit;
    uses->latest_command = check->process->commands;
}

/* The live objects of one call site. */
struct tally {
    const struct fy_stack *stack;
    uint64_t alive, reused, revisited; /* the last are reused long after their creation */
    uint64_t count, bytes, oldest;     /* of the abandoned ones */
    uint64_t shapes;                   /* how many sizes, or names of kernels, those have */
    bool has_images;
};

static uint64_t creation_interval(const struct tally *tally) {
    const struct fy_stack *stack = tally->stack;
    return (stack->last_created_at - stack->first_created_at) / (tally->alive + stack->releases) + 1;
}

static bool is_growing(const struct fy_check *check, const struct tally *tally, const struct kind *kind) {
    const struct fy_stack *stack = tally->stack;
    /* Set-up ends early, and what is released in batches leaves only the last one. */
    return tally->count >= kind->least * (stack->releases ? 4 : 1) &&
           stack->last_created_at > check->process->commands / 2 &&
           tally->oldest < (stack->first_created_at + stack->last_created_at) / 2;
}

static bool all_differ(const struct tally *tally) {
    return 2 * tally->shapes > tally->count;
}

static bool is_mostly_reused(const struct tally *tally) {
    return 2 * tally->reused >= tally->alive;
}

/* A cache shows in coming back to old entries, or in no longer growing. One that is walked once cannot be told from a
 * leak around an inner loop, and gets the benefit of the doubt while it is small. */
static bool is_cache(const struct fy_check *check, const struct tally *tally, enum fy_handle_type type) {
    uint64_t scale = all_differ(tally) ? 4 : 1;
    if (8 * tally->revisited >= tally->alive || (type == FY_KERNEL && all_differ(tally)))
        return true;
    return is_mostly_reused(tally) &&
           (check->process->commands - tally->stack->last_created_at > LONG_LIFE * creation_interval(tally) ||
            (tally->count < scale * MOST_LIKE_ENTRIES && tally->bytes < scale * scale * MOST_LIKE_ENTRY_BYTES));
}

static uint64_t shape_of(enum fy_handle_type type, const struct fy_object *object) {
    const struct fy_memory *memory = (const struct fy_memory *)object;
    if (type == FY_MEMORY)
        return fy_mix(memory->bytes, memory->size[0]);
    return type == FY_KERNEL ? (uintptr_t)((const struct fy_kernel *)object)->name : 0;
}

static void add_to_tally(const struct fy_check *check, enum fy_handle_type type, const struct fy_object *object,
                         struct tally *tally, struct fy_table *shapes) {
    const struct uses *uses = fy_table_get(&check->table, key_of(type, object));
    bool is_reused = uses && uses->created_at == object->created_at && uses->is_reused;
    tally->reused += is_reused;
    tally->revisited += is_reused && object->used_at - object->created_at > LONG_LIFE * creation_interval(tally);

    /* Abandoned means not used since its call site created the last one. Loading data can take most of a run's
     * commands, and is still set-up. */
    uint64_t set_up_end = type == FY_MEMORY ? *(uint64_t *)check->state : 0;
    if (object->used_at >= object->stack->last_created_at || object->stack->last_created_at < set_up_end)
        return;
    tally->oldest = tally->count++ ? fy_min64(tally->oldest, object->created_at) : object->created_at;
    uint64_t shape = fy_mix((uintptr_t)object->stack, shape_of(type, object));
    tally->shapes += !fy_table_get(shapes, shape);
    fy_table_put(shapes, shape, tally);
    if (type == FY_MEMORY) {
        tally->bytes += ((const struct fy_memory *)object)->bytes;
        tally->has_images = ((const struct fy_memory *)object)->form == FY_IMAGE;
    }
}

static void check_type(struct fy_check *check, enum fy_handle_type type) {
    const struct fy_process *process = check->process;
    struct fy_table tallies = {0};
    struct fy_table shapes = {0};
    FOR_EACH_SLOT (&process->objects[type], slot) {
        const struct fy_object *object = slot->value;
        struct tally *tally = fy_table_ensure(&tallies, (uintptr_t)object->stack, sizeof *tally, SIZE_MAX);
        tally->stack = object->stack;
        tally->alive++;
    }
    FOR_EACH_SLOT (&process->objects[type], slot) {
        const struct fy_object *object = slot->value;
        add_to_tally(check, type, object, fy_table_get(&tallies, (uintptr_t)object->stack), &shapes);
    }
    FOR_EACH_SLOT (&tallies, slot) {
        const struct tally *tally = slot->value;
        check->is_about_image = tally->has_images;
        if (is_growing(check, tally, &kinds[type]) && !is_cache(check, tally, type))
            FY_FOUND(check, .stack = tally->stack, .what = tally->has_images ? "images" : kinds[type].what,
                     .count = tally->count, .bytes = tally->bytes,
                     .is_suspected = process->is_cut || process->misses_commands || tally->stack->releases ||
                                     is_mostly_reused(tally) || all_differ(tally));
    }
    fy_table_clear(&tallies, free);
    fy_table_clear(&shapes, NULL);
}

static void on_process_exit(struct fy_check *check) {
    for (int type = 0; type < FY_HANDLE_TYPES; type++)
        check_type(check, (enum fy_handle_type)type);
}

/* ---- Mappings ---- */

/* Of a root. The replay's list holds only the latest. */
struct mappings {
    uint64_t open;
    uint64_t repeats; /* maps of a range that the same place still had mapped, since all were last unmapped */
    const struct fy_stack *stack;
    uint64_t bytes; /* of that place's latest map */
};

static void note_mapping(struct fy_check *check, const struct fy_command *command) {
    const struct fy_access *access = command->accesses;
    struct mappings *state = FY_MEMORY_STATE(check, access->memory, struct mappings);
    if (command->operation == FY_OP_UNMAP) {
        state->open -= state->open > 0;
        state->repeats = state->open ? state->repeats : 0;
        return;
    }
    const struct fy_mapping *earlier = access->memory->root->mappings;
    while (earlier && (earlier->stack != command->stack || !fy_extents_overlap(&earlier->mapped, &access->extent)))
        earlier = earlier->next;
    state->open++;
    state->repeats += earlier != NULL;
    if (earlier || !state->repeats) {
        state->stack = command->stack;
        state->bytes = command->record->bytes;
    }
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    const struct mappings *state = FY_MEMORY_STATE(check, root, struct mappings);
    const struct fy_process *process = check->process;
    if (fy_is_fine_svm(root) || !state->open)
        return;
    if (state->open >= LEAST_MAPPINGS && 2 * state->repeats >= LEAST_MAPPINGS)
        FY_FOUND(check, .stack = state->stack, .what = "mappings that are never unmapped", .count = state->open,
                 .bytes = state->open * state->bytes, .is_suspected = process->is_cut || process->misses_commands);
    else if (!process->is_exiting && root->form != FY_SVM) /* some drivers keep such an object for good */
        FY_FOUND(check, .stack = state->stack, .what = "objects that are released while mapped", .bytes = root->bytes,
                 .is_suspected = true);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    uint64_t *first_launch = check->state;
    if (!*first_launch && command->operation == FY_OP_KERNEL)
        *first_launch = check->process->commands;
    if (command->kernel)
        note_use(check, FY_KERNEL, &command->kernel->object, command->stack);
    FOR_EACH_ACCESS (command, access)
        note_use(check, FY_MEMORY, &access->memory->object, command->stack);
    if ((command->operation == FY_OP_MAP || command->operation == FY_OP_UNMAP) && command->access_count)
        note_mapping(check, command);
}

const struct fy_rule fy_rule_leak = {
    .id = "leak",
    .severity = FY_ERROR,
    .summary = "Objects or mappings are made over and over and never given back, so memory grows for as long as the "
               "program runs.",
    .fix_opencl = "Release or unmap each one after its last use. For an event that nobody waits for, pass NULL.",
    .fix_clferry = "clferry's calls hand out no events, and one ferry_buffer serves every round and unmaps itself.",
    .for_images.fix_clferry = "Keep one image, and move its pixels with ferry_transfer, which needs no map.",
    .least_count_a_site = LEAST_MAPPINGS,
    .state_bytes = sizeof(uint64_t),
    .on_memory_end = on_memory_end,
    .on_command = on_command,
    .on_exit = on_process_exit,
};
