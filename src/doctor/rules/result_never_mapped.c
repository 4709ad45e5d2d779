/* A trace does not show the host's loads. It does show a kernel whose results nothing ever fetches, although the
 * program has waited for it and has a pointer to one of them. */
#include "doctor/rules.h"

#include <stdlib.h>

/* One launch, shared by the objects that it may have been the last to write. */
struct launch {
    size_t references;
    bool is_dismissed; /* one of them has been used since, so the others may be inputs or scratch */
    struct fy_stamp stamp;
    struct fy_stack *stack;
    uint64_t unmapped_bytes; /* of the objects with a host pointer that have ended with it */
    const char *what;
};

struct state {
    struct launch *launch;
    bool is_certain; /* this object is an output, whatever becomes of the others */
    bool is_filled;  /* the program has put data into it */
    bool is_fetched; /* the program has fetched a result from it before, so it knows to */
};

static bool needs_map(const struct fy_memory *memory) {
    return memory->root->host && !fy_is_fine_svm(memory) &&
           !(memory->flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY));
}

static void report(struct fy_check *check, const struct launch *launch, uint64_t bytes) {
    FY_FOUND(check, .stack = launch->stack, .what = launch->what, .bytes = bytes, .is_suspected = true);
}

static void release_launch(struct fy_check *check, struct state *state) {
    struct launch *launch = state->launch;
    if (!launch)
        return;
    state->launch = NULL;
    if (--launch->references)
        return;
    if (launch->unmapped_bytes && !launch->is_dismissed)
        report(check, launch, launch->unmapped_bytes);
    free(launch);
}

static void note_use(struct fy_check *check, const struct fy_access *access) {
    struct state *state = FY_MEMORY_STATE(check, access->memory, struct state);
    state->is_filled |= !access->argument && access->writing;
    if (!state->launch || !(access->reads || access->writing))
        return;
    state->is_fetched |= !access->argument && access->reads;
    state->launch->is_dismissed = true;
    release_launch(check, state);
}

/* Where the declarations do not tell, an object that the host neither fills nor points to is taken for the output. */
static bool has_result_in_host_memory(const struct fy_check *check, const struct fy_command *command) {
    enum fy_writing strongest = FY_NEVER_WRITES;
    bool has_other_output = false;
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *root = access->memory->root;
        const struct state *state = FY_MEMORY_STATE(check, root, struct state);
        if (needs_map(access->memory) && access->writing > strongest)
            strongest = access->writing;
        has_other_output |=
            access->writing && !root->host && !state->is_filled && !(root->flags & CL_MEM_COPY_HOST_PTR);
    }
    return strongest == FY_WRITES || (strongest && !has_other_output);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access)
        note_use(check, access);
    if (!command->kernel || !has_result_in_host_memory(check, command))
        return;
    struct launch *launch = NULL;
    FOR_EACH_ACCESS (command, access) {
        struct state *state = FY_MEMORY_STATE(check, access->memory, struct state);
        if (!access->writing || state->launch)
            continue;
        if (!launch)
            *(launch = fy_allocate(sizeof *launch)) = (struct launch){.stamp = command->stamp, .stack = command->stack};
        launch->references++;
        state->launch = launch;
        state->is_certain = access->writing == FY_WRITES;
    }
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    struct state *state = FY_MEMORY_STATE(check, root, struct state);
    struct launch *launch = state->launch;
    bool is_unclear = check->process->misses_commands || (check->process->is_exiting && check->process->is_cut) ||
                      (root->form == FY_SVM && check->process->has_indirect_svm);
    if (launch && !is_unclear && !state->is_fetched && needs_map(root) &&
        fy_is_complete(check->process, launch->stamp)) {
        launch->what = root->form == FY_SVM ? "coarse-grained SVM" : "CL_MEM_USE_HOST_PTR";
        if (state->is_certain)
            report(check, launch, root->bytes);
        else
            launch->unmapped_bytes += root->bytes;
    }
    release_launch(check, state);
}

const struct fy_rule fy_rule_result_never_mapped = {
    .id = "result-never-mapped",
    .severity = FY_ERROR,
    .summary = "A kernel's result in host memory is never mapped or read. Where the driver keeps a copy, the host "
               "pointer still shows the old data.",
    .fix_opencl = "Map it with CL_MAP_READ before the host reads it, and unmap it afterwards.",
    .fix_clferry = "Adopt the memory, and call ferry_buffer_host or ferry_buffer_detach before reading it.",
    .for_images.fix_opencl =
        "Map it with clEnqueueMapImage and CL_MAP_READ before the host reads it, and unmap it afterwards.",
    .for_images.fix_clferry = "Keep a plain image, and fetch its pixels with ferry_transfer.",
    .on_command = on_command,
    .on_memory_end = on_memory_end,
};
