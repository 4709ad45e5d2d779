#include "doctor/rules.h"

/* SVM that a thread's clEnqueueSVMFree is about to take, which is logged as releases before the command. */
struct state {
    struct queued_free {
        struct fy_clock uses;
        uint64_t bytes;
    } frees[FY_REPLAY_THREADS];
};

/* The latest use of the memory by a command that the program has not waited for, or NULL. Forgets all its uses, since
 * the address may come back as other memory. */
static struct fy_host_use *take_latest_use(struct fy_process *process, struct fy_extent host, bool counts_managed) {
    struct fy_host_use *latest = NULL;
    const struct fy_host_use *end = process->host_uses + fy_min64(process->host_use_count, FY_REPLAY_HOST_USES);
    for (struct fy_host_use *use = process->host_uses; use < end; use++) {
        if (!fy_extents_meet(&use->host, &host))
            continue;
        if ((counts_managed || !use->is_managed) && !fy_is_complete(process, use->stamp) &&
            (!latest || use->stamp.number > latest->stamp.number))
            latest = use;
        use->host = (struct fy_extent){0};
    }
    return process->misses_commands ? NULL : latest;
}

static void on_free(struct fy_check *check, const struct fy_host_change_record *record) {
    const struct fy_host_use *use = take_latest_use(check->process, fy_extent_line(record->host, record->bytes), false);
    /* Most drivers wait for a buffer's commands as they release it, though none has to. */
    if (use)
        FY_FOUND(check, .stack = record->stack ? fy_stack_of(check->process, record->stack) : use->stack,
                 .bytes = record->bytes, .is_suspected = use->is_host_ptr,
                 .what = use->is_host_ptr  ? "the memory of a CL_MEM_USE_HOST_PTR object"
                         : use->is_written ? "the destination of a read"
                                           : "the source of a write");
}

static void on_svm_free(struct fy_check *check, const struct fy_handle_record *record) {
    const struct fy_memory *svm = fy_object_find(check->process, FY_MEMORY, record->handle);
    /* With atomics, a kernel can tell the host that it is done. */
    if (svm && take_latest_use(check->process, fy_extent_line(svm->host, svm->bytes), true) &&
        !(svm->flags & CL_MEM_SVM_ATOMICS))
        FY_FOUND(check, .stack = fy_stack_of(check->process, record->call.stack), .bytes = svm->bytes,
                 .what = "SVM, for whose commands clSVMFree does not wait");
}

static void on_release(struct fy_check *check, const struct fy_handle_record *record) {
    struct fy_process *process = check->process;
    const struct fy_memory *svm = fy_table_get(&process->objects[FY_MEMORY], record->handle);
    if (!svm || svm->form != FY_SVM || svm->flags & CL_MEM_SVM_ATOMICS)
        return;
    struct queued_free *queued = &((struct state *)check->state)->frees[record->call.thread % FY_REPLAY_THREADS];
    struct fy_extent host = fy_extent_line(svm->host, svm->bytes);
    queued->bytes += svm->bytes;
    for (size_t i = 0; i < FY_REPLAY_HOST_USES && i < process->host_use_count; i++) {
        struct fy_host_use *use = &process->host_uses[i];
        uint32_t *latest = &queued->uses.numbers[use->stamp.lane];
        if (!fy_extents_meet(&use->host, &host))
            continue;
        *latest = use->stamp.number > *latest ? use->stamp.number : *latest;
        use->host = (struct fy_extent){0};
    }
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    if (command->record->type != CL_COMMAND_SVM_FREE)
        return;
    struct queued_free *queued =
        &((struct state *)check->state)->frees[command->record->call.thread % FY_REPLAY_THREADS];
    bool is_early = false;
    for (size_t lane = 0; lane < FY_REPLAY_LANES; lane++)
        is_early |= queued->uses.numbers[lane] > command->before.numbers[lane];
    if (is_early && !check->process->misses_commands && !check->process->awaited_user_events)
        FY_FOUND(check, .stack = command->stack, .bytes = queued->bytes,
                 .what = "SVM, by a clEnqueueSVMFree that does not come after its commands");
    *queued = (struct queued_free){0};
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    if (record->kind == FY_RECORD_HOST_CHANGE && record->host_change.how == FY_HOST_FREED)
        on_free(check, &record->host_change);
    else if (record->kind == FY_RECORD_HANDLE && record->handle.action == FY_FREE_SVM)
        on_svm_free(check, &record->handle);
    else if (record->kind == FY_RECORD_HANDLE && record->handle.action == FY_RELEASE &&
             record->handle.type == FY_MEMORY)
        on_release(check, &record->handle);
}

const struct fy_rule fy_rule_freed_in_flight = {
    .id = "freed-in-flight",
    .severity = FY_ERROR,
    .summary = "Memory is freed before the program has waited for a command that uses it. The driver may then crash, "
               "or overwrite whatever is allocated next.",
    .fix_opencl =
        "Call clFinish or clWaitForEvents first, or free it in a destructor callback or with clEnqueueSVMFree.",
    .fix_clferry =
        "Wait for the ticket of a buffer's or an image's transfer; for adopted memory, call ferry_buffer_detach.",
    .state_bytes = sizeof(struct state),
    .on_record = on_record,
    .on_command = on_command,
};
