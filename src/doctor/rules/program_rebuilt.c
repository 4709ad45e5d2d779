/* The same code is built again, with the same options and for the same devices. */
#include "doctor/rules.h"

/* The context that the code was last built in. */
struct build {
    uint64_t context, context_serial;
};

static void on_record(struct fy_check *check, const struct fy_record *record) {
    if (record->kind != FY_RECORD_BUILD || !record->build.hash)
        return;
    struct fy_process *process = check->process;
    const struct fy_program *program = fy_table_get(&process->objects[FY_PROGRAM], record->build.program);
    const struct fy_object *context = program ? fy_table_get(&process->objects[FY_CONTEXT], program->context) : NULL;
    if (!context || !program->hash)
        return;
    struct build *last =
        fy_table_ensure(&check->table, fy_mix(program->hash, record->build.hash), sizeof *last, FY_DOCTOR_MOST_SITES);
    if (!last)
        return;
    /* Contexts that live side by side each need their own build. */
    const struct fy_object *last_context = fy_table_get(&process->objects[FY_CONTEXT], last->context);
    bool is_same = last->context_serial == context->serial;
    if (is_same || (last->context && (!last_context || last_context->serial != last->context_serial)))
        FY_FOUND(check, .stack = fy_stack_of(process, record->call.stack), .what = is_same ? NULL : "in a new context",
                 .seconds = fy_seconds_of(record->call.duration));
    *last = (struct build){program->context, context->serial};
}

const struct fy_rule fy_rule_program_rebuilt = {
    .id = "program-rebuilt",
    .severity = FY_WASTE,
    .summary = "The same program is built over and over. Even from the driver's cache, a build takes far longer than a "
               "launch.",
    .fix_opencl = "Build it once, and keep its context and its kernels. One program can hold many kernels.",
    .fix_clferry = "Keep the ferry_device open, and give the same kernel to every call.",
    .least_count_a_site = 4,
    .on_record = on_record,
};
