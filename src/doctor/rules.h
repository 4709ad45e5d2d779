/* A rule looks for one finding. To add one, define fy_rule_NAME in rules/NAME.c and add NAME to the list below. */
#pragma once

#include "doctor/replay/costs.h"
#include "doctor/replay/process.h"

/* clang-format off */
#define FY_FOR_EACH_RULE(X) \
    X(call_failed) \
    X(use_after_release) \
    X(wrong_context) \
    X(missing_flush) \
    X(used_after_fork) \
    X(result_never_mapped) \
    X(kernel_on_mapped_buffer) \
    X(host_changed_in_flight) \
    X(host_changed_unmapped) \
    X(freed_in_flight) \
    X(host_overrun) \
    X(overlapping_host_pointers) \
    X(uninitialised_read) \
    X(unordered_access) \
    X(misaligned_sub_buffer) \
    X(access_flags_contradicted) \
    X(leak) \
    X(pageable_transfer) \
    X(hidden_copy) \
    X(avoidable_copy) \
    X(misaligned_host_pointer) \
    X(map_without_invalidate) \
    X(buffer_churn) \
    X(redundant_upload) \
    X(round_trip) \
    X(copy_back) \
    X(small_transfers) \
    X(program_rebuilt) \
    X(sync_per_step) \
    X(untouched_destination) \
    X(unqualified_input)
/* clang-format on */

#define FY_RULE_INDEX(name) FY_RULE_##name,
enum { FY_FOR_EACH_RULE(FY_RULE_INDEX) FY_RULES };

/* One rule at work on a trace. */
struct fy_check {
    const struct fy_rule *rule;
    size_t index;
    struct fy_process *process;

    /* For the rule's own use, and cleared for each process: `state_bytes` of memory, and a table of values to free. */
    void *state;
    struct fy_table table;

    bool is_about_image;   /* what the hook was called for; a rule may correct it before it reports */
    struct fy_table sites; /* what it has found, by stack and detail */
};

struct fy_rule {
    const char *id;
    enum fy_severity severity;
    const char *summary, *fix_opencl, *fix_clferry;

    /* Each replaces its namesake above in a finding about images, unless it is NULL. */
    struct {
        const char *summary, *fix_opencl, *fix_clferry;
    } for_images;

    /* Less than this is not worth a programmer's attention, and is not reported. */
    uint64_t least_count_a_site, least_count, least_bytes;

    size_t state_bytes;

    /* Any hook may be NULL. on_record gets every record, failed calls included, before it is replayed. */
    void (*on_record)(struct fy_check *, const struct fy_record *record);
    void (*on_memory)(struct fy_check *, const struct fy_memory_record *record, struct fy_memory *created);
    void (*on_memory_end)(struct fy_check *, struct fy_memory *root);
    void (*on_command)(struct fy_check *, const struct fy_command *command); /* accepted, but not yet in effect */
    void (*on_exit)(struct fy_check *);                                      /* before the process's objects end */
};

/* The rule's own state for the storage of a memory object. It starts out zeroed, and is freed with the root. */
void *fy_memory_state(const struct fy_check *check, const struct fy_memory *memory, size_t bytes);
#define FY_MEMORY_STATE(check, memory, type) ((type *)fy_memory_state(check, memory, sizeof(type)))

struct fy_occurrence {
    const struct fy_stack *stack;
    const char *what;                   /* a string constant or an interned one, or NULL */
    const struct fy_argument *argument; /* if set, `what` follows "argument N of KERNEL" */
    uint64_t bytes, count;              /* a count of 0 means 1 */
    double seconds;                     /* that a fix would save */
    bool is_suspected;                  /* the trace does not prove it */
};

void fy_findings_add(struct fy_check *check, const struct fy_occurrence *occurrence);
#define FY_FOUND(check, ...) fy_findings_add(check, &(struct fy_occurrence){__VA_ARGS__})

/* Moves the occurrences of all rules into the diagnosis, whose times have to be complete. */
void fy_findings_collect(struct fy_check checks[FY_RULES], struct fy_diagnosis *diagnosis);

static inline const char *fy_transfer_noun(const struct fy_command *command) {
    return command->operation == FY_OP_WRITE ? "write" : "read";
}

/* A read or write of a USE_HOST_PTR object with its own pointer, which only brings that up to date. */
static inline bool fy_uses_own_memory(const struct fy_command *transfer) {
    const struct fy_memory *root = transfer->accesses->memory->root;
    return root->host && transfer->record->host - root->host < root->bytes;
}
