/* The host's loads are unseen. What shows is a kernel whose results nothing ever fetches, although the program has
 * waited for it and has a pointer to one of them. */
#include "doctor/rules.h"

#include <stdlib.h>

/* One launch, shared by the objects that it may have been the last to write. */
struct outcome {
    size_t holders;
    bool is_dismissed; /* one of them has been used since, so the others may be inputs or scratch */
    struct fy_stamp stamp;
    struct fy_stack *stack;
    uint64_t unmapped_bytes; /* of the objects with a host pointer that have ended with it */
    const char *what;
};

struct notes {
    struct outcome *outcome;
    bool is_certain; /* this object is an output, whatever becomes of the others */
    bool is_filled;  /* the program has put data into it */
    bool is_fetched; /* the program has fetched a result from it before, so it knows to */
};

static bool needs_map(const struct fy_memory *memory) {
    return memory->root->host && !fy_is_fine_svm(memory) &&
           !(memory->flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY));
}

static void report(struct fy_process *process, const struct outcome *outcome, uint64_t bytes) {
    FY_FOUND(process, .stack = outcome->stack, .what = outcome->what, .bytes = bytes, .is_suspected = true);
}

static void let_go(struct fy_process *process, struct notes *notes) {
    struct outcome *outcome = notes ? notes->outcome : NULL;
    if (!outcome)
        return;
    notes->outcome = NULL;
    if (--outcome->holders)
        return;
    if (outcome->unmapped_bytes && !outcome->is_dismissed)
        report(process, outcome, outcome->unmapped_bytes);
    free(outcome);
}

static void note_use(struct fy_process *process, const struct fy_access *access) {
    struct notes *notes = FY_NOTES(process, access->memory->root, struct notes);
    notes->is_filled |= !access->argument && access->writing;
    if (!notes->outcome || !(access->reads || access->writing))
        return;
    notes->is_fetched |= !access->argument && access->reads;
    notes->outcome->is_dismissed = true;
    let_go(process, notes);
}

/* Where the declarations do not tell, an object that the host neither fills nor points to is taken for the output. */
static bool has_result_in_host_memory(const struct fy_process *process, const struct fy_command *launch) {
    enum fy_writing strongest = FY_WRITES_NOT;
    bool has_other_output = false;
    FOR_EACH_ACCESS (launch, access) {
        const struct fy_memory *root = access->memory->root;
        const struct notes *notes = root->notes[process->rule];
        if (needs_map(access->memory) && access->writing > strongest)
            strongest = access->writing;
        has_other_output |=
            access->writing && !root->host && !notes->is_filled && !(root->flags & CL_MEM_COPY_HOST_PTR);
    }
    return strongest == FY_WRITES || (strongest && !has_other_output);
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access)
        note_use(process, access);
    if (!command->kernel || !has_result_in_host_memory(process, command))
        return;
    struct outcome *outcome = NULL;
    FOR_EACH_ACCESS (command, access) {
        struct notes *notes = FY_NOTES(process, access->memory->root, struct notes);
        if (!access->writing || notes->outcome)
            continue;
        if (!outcome)
            *(outcome = fy_allocate(sizeof *outcome)) =
                (struct outcome){.stamp = command->stamp, .stack = command->stack};
        outcome->holders++;
        notes->outcome = outcome;
        notes->is_certain = access->writing == FY_WRITES;
    }
}

static void on_memory_end(struct fy_process *process, struct fy_memory *root) {
    struct notes *notes = root->notes[process->rule];
    struct outcome *outcome = notes ? notes->outcome : NULL;
    bool is_unclear = process->is_blind || (process->is_exiting && process->is_cut) ||
                      (root->form == FY_SVM && process->has_indirect_svm);
    if (outcome && !is_unclear && !notes->is_fetched && needs_map(root) &&
        fy_is_before(outcome->stamp, &process->order.host)) {
        outcome->what = root->form == FY_SVM ? "coarse-grained SVM" : "CL_MEM_USE_HOST_PTR";
        if (notes->is_certain)
            report(process, outcome, root->bytes);
        else
            outcome->unmapped_bytes += root->bytes;
    }
    let_go(process, notes);
}

const struct fy_rule fy_rule_result_never_mapped = {
    .id = "result-never-mapped",
    .severity = FY_ERROR,
    .summary = "A kernel's result in host memory is never mapped or read. Where the driver keeps a copy, the host "
               "pointer still shows the old data.",
    .fix_opencl = "Map it with CL_MAP_READ before the host reads it, and unmap it afterwards.",
    .fix_clferry = "Adopt the memory, and call ferry_buffer_host or ferry_buffer_detach before reading it.",
    .on_command = on_command,
    .on_memory_end = on_memory_end,
};
