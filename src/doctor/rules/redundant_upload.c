#include "doctor/repeats.h"

enum { KEPT_RANGES = 8, KEPT_SERIES = 8, KEPT_WRITES = 64 };

/* The uploads from one stack to one object. Those that follow a kernel that may have stored to it count only if the
 * recorder has read the place back, and found it unchanged. */
struct uploads {
    const struct fy_stack *stack;
    struct fy_series plain, after_kernel;
    bool is_incomplete; /* one that follows a kernel is only alike */
};

/* What uploads have put into a memory object, and nothing is known to have changed since. */
struct state {
    struct content {
        struct fy_extent extent;
        struct fy_contents contents;
        bool was_exposed; /* to a kernel that may write it */
    } contents[KEPT_RANGES];
    size_t count;
    struct uploads *uploads[KEPT_SERIES];
};

struct process_state {
    bool is_unclear; /* something unseen may write to any object */
    uint64_t serial, write_count;

    /* The latest repeats that follow a kernel, for which a read-back may come. */
    struct write {
        uint64_t command;
        struct fy_contents contents;
        struct uploads *uploads;
    } writes[KEPT_WRITES];
};

static void remember(struct state *state, struct fy_extent extent, struct fy_contents contents) {
    struct content *place = state->contents;
    while (place < state->contents + KEPT_RANGES && fy_contents_known(place->contents))
        place++;
    if (place == state->contents + KEPT_RANGES)
        place = &state->contents[state->count++ % KEPT_RANGES];
    *place = (struct content){extent, contents, false};
}

/* Forgets what the extent held. Returns the entry for exactly this extent, or an empty one. */
static struct content overwrite(struct state *state, const struct fy_extent *extent) {
    struct content replaced = {0};
    for (struct content *content = state->contents; content < state->contents + KEPT_RANGES; content++)
        if (fy_contents_known(content->contents) && fy_extents_meet(&content->extent, extent)) {
            if (fy_extents_equal(&content->extent, extent))
                replaced = *content;
            content->contents = (struct fy_contents){0};
        }
    return replaced;
}

/* They are in the check's table, since a read-back may be logged after the object's end. NULL if there are too many. */
static struct uploads *uploads_from(struct fy_check *check, struct state *state, const struct fy_stack *stack) {
    struct process_state *shared = check->state;
    for (struct uploads **uploads = state->uploads; uploads < state->uploads + KEPT_SERIES; uploads++) {
        if (!*uploads &&
            (*uploads = fy_table_ensure(&check->table, ++shared->serial, sizeof **uploads, FY_DOCTOR_MOST_SITES)))
            (*uploads)->stack = stack;
        if (!*uploads || (*uploads)->stack == stack)
            return *uploads;
    }
    return NULL;
}

static void judge(struct fy_check *check, const struct fy_command *command, const struct content *replaced,
                  struct fy_contents contents) {
    enum fy_likeness likeness = fy_compare_contents(replaced->contents, contents);
    struct fy_occurrence occurrence = {
        .stack = command->stack, .bytes = command->record->bytes, .seconds = command->seconds};
    if (likeness == FY_SAME && !replaced->was_exposed)
        fy_findings_add(check, &occurrence);
    struct state *state = FY_MEMORY_STATE(check, command->accesses->memory, struct state);
    struct uploads *uploads = likeness == FY_DIFFERENT ? NULL : uploads_from(check, state, command->stack);
    if (!uploads)
        return;
    fy_series_note(&uploads->plain, likeness);
    if (replaced->was_exposed && likeness != FY_REFUTED) {
        struct process_state *shared = check->state;
        occurrence.what = "a kernel could write it, but had not when checked";
        occurrence.is_suspected = true;
        fy_series_add(&uploads->after_kernel, occurrence);
        uploads->is_incomplete |= likeness == FY_ALIKE;
        shared->writes[shared->write_count++ % KEPT_WRITES] =
            (struct write){check->process->commands, contents, uploads};
    } else if (likeness == FY_ALIKE) {
        fy_series_add(&uploads->plain, occurrence);
    }
}

static void on_memory(struct fy_check *check, const struct fy_memory_record *record, struct fy_memory *memory) {
    struct fy_contents contents = {record->hash, record->sample};
    if (fy_contents_known(contents) && memory == memory->root)
        remember(FY_MEMORY_STATE(check, memory, struct state), fy_whole(memory), contents);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct process_state *shared = check->state;
    shared->is_unclear |= command->operation == FY_OP_HOST_CODE && record->type != CL_COMMAND_SVM_FREE;
    FOR_EACH_ACCESS (command, access) {
        struct fy_memory *root = access->memory->root;
        struct state *state = FY_MEMORY_STATE(check, root, struct state);
        /* What the host fetches after such a kernel is a result, even while it comes out the same. */
        for (struct content *content = state->contents; content < state->contents + KEPT_RANGES; content++) {
            if (!fy_extents_meet(&content->extent, &access->extent))
                continue;
            if (!access->argument && access->reads && content->was_exposed)
                content->contents = (struct fy_contents){0};
            content->was_exposed |= access->argument && access->writing;
        }
        if (!access->writing || (access->argument && access->writing == FY_MAY_WRITE))
            continue;
        /* The host can store to shared memory without a call, and an image over a buffer has a pitch of its own.
         * The hash was taken at the call, which may be before an earlier command has filled the source. */
        bool is_vague = access->memory->form == FY_IMAGE && access->memory != root;
        bool is_clear = command->operation == FY_OP_WRITE && !shared->is_unclear && !check->process->misses_commands &&
                        !fy_is_fine_svm(root) &&
                        !(root->form == FY_SVM ? check->process->has_indirect_svm : root->host) && !is_vague &&
                        !fy_host_is_being_written(check->process, record);
        struct fy_extent whole = fy_whole(root);
        struct content replaced = overwrite(state, is_vague ? &whole : &access->extent);
        if (!is_clear)
            continue;
        struct fy_contents contents = {record->hash, record->sample};
        judge(check, command, &replaced, contents);
        remember(state, access->extent, contents);
    }
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    struct process_state *shared = check->state;
    if (record->kind != FY_RECORD_REPLACED)
        return;
    for (struct write *write = shared->writes; write < shared->writes + KEPT_WRITES; write++)
        if (write->uploads && write->command == record->content.command && write->contents.hash)
            fy_series_note(&write->uploads->after_kernel,
                           write->contents.hash == record->content.hash ? FY_SAME : FY_REFUTED);
}

static void on_process_exit(struct fy_check *check) {
    FOR_EACH_SLOT (&check->table, slot) {
        const struct uploads *uploads = slot->value;
        fy_series_report(check, &uploads->plain);
        if (!uploads->is_incomplete || fy_series_holds(&uploads->plain))
            fy_series_report(check, &uploads->after_kernel);
    }
}

const struct fy_rule fy_rule_redundant_upload = {
    .id = "redundant-upload",
    .severity = FY_WASTE,
    .summary = "Data is written to where the same bytes already are, and nothing can have changed them since.",
    .fix_opencl = "Write it once, before the loop.",
    .fix_clferry = "Keep it in a ferry_buffer, which moves data only when it is stale.",
    .for_images.fix_opencl = "Write the image once, before the loop.",
    .for_images.fix_clferry = "The same, with one ferry_transfer to the image.",
    .least_bytes = 64 * KiB,
    .state_bytes = sizeof(struct process_state),
    .on_memory = on_memory,
    .on_command = on_command,
    .on_record = on_record,
    .on_exit = on_process_exit,
};
