#include "doctor/rules.h"

enum { KEPT_USES = 6 };

struct use {
    struct fy_extent extent;
    struct fy_stamp stamp;
    bool is_kernel, has_offset, writes, is_certain, only_reads;
};

struct state {
    struct use uses[KEPT_USES];
};

/* A kernel may keep to a part of its buffer, so it surely collides only with a use of the whole buffer. */
static bool collide(const struct use *a, const struct use *b) {
    if (!a->writes && !b->writes)
        return false;
    /* Two that write may be sharing the work, by an index among their arguments or with atomics. */
    if (a->is_kernel && b->is_kernel)
        return (a->only_reads || b->only_reads) && !a->has_offset && !b->has_offset &&
               fy_extents_equal(&a->extent, &b->extent);
    if (a->is_kernel || b->is_kernel)
        return a->is_kernel ? fy_extent_covers(&b->extent, &a->extent) : fy_extent_covers(&a->extent, &b->extent);
    return fy_extents_overlap(&a->extent, &b->extent);
}

static const char *describe(const struct use *earlier, const struct use *later) {
    if (earlier->is_kernel)
        return later->is_kernel  ? "races with another kernel"
               : earlier->writes ? "races with a kernel that writes it"
                                 : "races with a kernel that reads it";
    return earlier->writes ? "races with a command that writes it" : "races with a command that reads it";
}

/* Reports a race with an earlier use. Returns the entry for this one: one that it makes redundant, or the oldest. */
static struct use *check_use(struct fy_check *check, const struct fy_command *command, const struct fy_access *access,
                             const struct use *use) {
    struct state *state = FY_MEMORY_STATE(check, access->memory, struct state);
    struct use *oldest = state->uses;
    struct use *replaced = NULL;
    bool is_reported = false;
    for (struct use *earlier = state->uses; earlier < state->uses + KEPT_USES; earlier++) {
        oldest = earlier->stamp.number < oldest->stamp.number ? earlier : oldest;
        if (fy_is_before(earlier->stamp, &command->before) || earlier->stamp.number == use->stamp.number) {
            if (earlier->writes <= use->writes && earlier->is_kernel == use->is_kernel &&
                fy_extents_equal(&earlier->extent, &use->extent))
                replaced = earlier;
        } else if (!is_reported && (is_reported = collide(earlier, use))) {
            bool is_proven = (earlier->is_certain || use->is_certain) && !(earlier->is_kernel && use->is_kernel);
            FY_FOUND(check, .stack = command->stack, .argument = access->argument, .what = describe(earlier, use),
                     .bytes = use->extent.end - use->extent.start, .is_suspected = !is_proven);
        }
    }
    return replaced ? replaced : oldest;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    if (check->process->awaited_user_events || check->process->misses_commands)
        return;
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *memory = access->memory;
        /* An image over a buffer has a pitch of its own. Fine-grained SVM may be shared on purpose. */
        if ((!access->reads && !access->writing) ||
            (memory->form == FY_IMAGE && memory != memory->root && !access->argument) ||
            memory->root->flags & CL_MEM_SVM_ATOMICS)
            continue;
        /* Kernels get SVM at any offset, and their ends are unknown. */
        bool has_offset = command->record->flags & FY_HAS_OFFSET ||
                          (access->argument && access->argument->is_svm && access->argument->value != memory->host);
        struct use use = {access->extent,
                          command->stamp,
                          access->argument != NULL,
                          has_offset,
                          access->writing >= FY_LIKELY_WRITES,
                          access->writing == FY_WRITES,
                          !access->writing};
        *check_use(check, command, access, &use) = use;
    }
}

const struct fy_rule fy_rule_unordered_access = {
    .id = "unordered-access",
    .severity = FY_ERROR,
    .summary = "Two commands use the same bytes, one writes them, and no queue, event or wait puts them in order. The "
               "result depends on timing.",
    .fix_opencl = "Put the first command's event into the second's wait list, and flush the first queue.",
    .fix_clferry = "Let ferry_call or ferry_pipeline overlap the work: they order their own queues.",
    .for_images.fix_clferry =
        "Move the image with ferry_transfer, which comes after the commands of its queue and of its wait list.",
    .on_command = on_command,
};
