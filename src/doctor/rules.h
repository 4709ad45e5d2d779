/* A rule is a file in rules/ with some of these hooks, and a line in the table of rules.c. */
#pragma once

#include "doctor/costs.h"
#include "doctor/replay/model.h"

struct fy_rule {
    const char *id;
    enum fy_severity severity;
    const char *summary, *fix_opencl, *fix_clferry;

    /* Less than this is not worth a programmer's attention. */
    uint64_t least_count_a_site, least_count, least_bytes;

    /* `memory` is NULL if the driver refused. */
    void (*on_memory)(struct fy_process *, const struct fy_memory_record *record, struct fy_memory *memory);
    void (*on_memory_end)(struct fy_process *, struct fy_memory *root);
    void (*on_svm_free)(struct fy_process *, struct fy_memory *svm, struct fy_stack *stack);
    void (*on_command)(struct fy_process *, const struct fy_command *command);
    void (*on_refusal)(struct fy_process *, const struct fy_command *command, const struct fy_memory *memory);
    void (*on_content)(struct fy_process *, const struct fy_content_record *record);
    void (*on_host_lost)(struct fy_process *, const struct fy_host_lost_record *record);
    void (*on_exit)(struct fy_process *); /* before its objects end */
};

extern const struct fy_rule *const fy_rules[FY_RULES];

#define FY_RUN_HOOKS(process, hook, ...)                                     \
    for ((process)->rule = 0; (process)->rule < FY_RULES; (process)->rule++) \
        if (fy_rules[(process)->rule]->hook)                                 \
    fy_rules[(process)->rule]->hook(process, ##__VA_ARGS__)

/* The running rule's own notes on a process or on a root, which start out zeroed. */
static inline void *fy_notes(struct fy_process *process, void **notes, size_t bytes) {
    void **own = &notes[process->rule];
    return *own ? *own : (*own = fy_allocate(bytes));
}
#define FY_NOTES(process, owner, type) ((type *)fy_notes(process, (owner)->notes, sizeof(type)))

/* One occurrence. `what` is a constant text; with a kernel it follows "argument N of KERNEL". */
struct fy_occurrence {
    const struct fy_stack *stack;
    const char *what;
    const struct fy_kernel *kernel;
    const struct fy_argument *argument;
    uint64_t bytes, count; /* the count defaults to 1 */
    double seconds;
    bool is_suspected;
};

void fy_ledger_enter(struct fy_process *process, const struct fy_occurrence *occurrence);
#define FY_FOUND(process, ...) fy_ledger_enter(process, &(struct fy_occurrence){__VA_ARGS__})

struct fy_ledger *fy_ledger_create(void);

/* Turns the occurrences into the diagnosis's findings, and frees the ledger. */
void fy_ledger_close(struct fy_ledger *ledger, struct fy_diagnosis *diagnosis);

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its variable */
#define FOR_EACH_ACCESS(command, access)                                                                               \
    for (const struct fy_access *access = (command)->accesses; access < (command)->accesses + (command)->access_count; \
         access++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline const char *fy_transfer_noun(const struct fy_command *command) {
    return command->operation == FY_OP_WRITE ? "write" : "read";
}

/* A read or write of a USE_HOST_PTR object with its own pointer, which only brings that up to date. */
static inline bool fy_uses_own_memory(const struct fy_command *transfer) {
    const struct fy_memory *root = transfer->accesses->memory->root;
    return root->host && transfer->record->host - root->host < root->bytes;
}
