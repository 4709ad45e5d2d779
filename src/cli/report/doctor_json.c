#include "cli/report/doctor.h"
#include "doctor/errors.h"

/* Further sites of a finding are left out, but its totals include them. */
enum { MOST_SITES = 100 };

static json_t *name_json(const char *name) {
    return *name ? json_text(name) : json_null();
}

static json_t *frame_json(const struct fy_frame *frame) {
    static const struct fy_frame unknown = {.module = "", .function = "", .file = ""};
    frame = frame ? frame : &unknown;
    return json_pack("{so so so so so}", "function", name_json(frame->function), "file", name_json(frame->file), "line",
                     frame->line ? json_count(frame->line) : json_null(), "module", name_json(frame->module), "address",
                     json_count(frame->address));
}

static json_t *site_json(const struct fy_site *site) {
    json_t *stack = json_array();
    for (size_t i = 0; i < site->stack->count; i++)
        json_array_append_new(stack, frame_json(&site->stack->frames[i]));
    json_t *value = frame_json(fy_stack_site(site->stack));
    json_object_update_new(value, json_pack("{so so sf so so}", "count", json_count(site->count), "bytes",
                                            json_count(site->bytes), "seconds", site->seconds, "detail",
                                            json_text(site->detail), "stack", stack));
    return value;
}

static json_t *finding_json(const struct fy_finding *finding) {
    json_t *sites = json_array();
    for (size_t i = 0; i < fy_min(finding->site_count, MOST_SITES); i++)
        json_array_append_new(sites, site_json(&finding->sites[i]));
    return json_pack("{ss sb ss ss so so sf ss so ss ss so}", "id", finding->id, "trivial", finding->is_trivial,
                     "severity", finding->severity == FY_ERROR ? "error" : "waste", "confidence",
                     finding->is_proven ? "proven" : "suspected", "count", json_count(finding->count), "bytes",
                     json_count(finding->bytes), "seconds", finding->seconds, "summary", finding->summary, "fix",
                     json_sprintf("%s With clferry: %s", finding->fix_opencl, finding->fix_clferry), "fix_opencl",
                     finding->fix_opencl, "fix_clferry", finding->fix_clferry, "sites", sites);
}

static json_t *last_call_json(const struct fy_last_call *call) {
    struct fy_error_facts error = fy_explain_error(call->function, call->error);
    json_t *value = frame_json(fy_stack_site(call->stack));
    json_object_update_new(value, json_pack("{so so so sb ss? ss?}", "call", json_text(call->function), "kernel",
                                            name_json(call->kernel), "thread", json_count(call->thread), "returned",
                                            !call->is_unfinished, "error", call->error ? error.name : NULL, "cause",
                                            call->error ? error.cause : NULL));
    return value;
}

static json_t *abnormal_end_json(const struct fy_ending *ending, const char *summary) {
    static const char *const kinds[] = {
        [FY_WAS_STOPPED] = "stopped", [FY_LEFT_A_CALL] = "unfinished", [FY_HUNG] = "hang", [FY_CRASHED] = "crash"};
    if (ending->kind == FY_ENDED_NORMALLY)
        return json_null();
    json_t *calls = json_array();
    for (size_t i = 0; i < ending->call_count; i++)
        json_array_append_new(calls, last_call_json(&ending->calls[i]));
    const struct fy_frame *site = ending->culprit_stack ? fy_stack_site(ending->culprit_stack) : NULL;
    return json_pack("{ss so so so so}", "kind", kinds[ending->kind], "summary", json_text(summary), "last_calls",
                     calls, "culprit", name_json(ending->culprit), "culprit_site",
                     site ? frame_json(site) : json_null());
}

static json_t *time_json(const struct fy_diagnosis *diagnosis) {
    const double *seconds = diagnosis->seconds;
    return json_pack("{sf sf sf sf sf sf sf sf sI sf}", "wall_seconds", (double)diagnosis->run.wall * 1e-9,
                     "kernel_seconds", seconds[FY_IN_KERNELS], "moving_seconds", seconds[FY_MOVING], "waiting_seconds",
                     seconds[FY_WAITING], "allocation_seconds", seconds[FY_ALLOCATING], "compiling_seconds",
                     seconds[FY_COMPILING], "other_seconds", seconds[FY_ELSEWHERE], "hashing_seconds",
                     diagnosis->hashing_seconds, "hashed_bytes", (json_int_t)(diagnosis->hashed_bytes & INT64_MAX),
                     "device_kernel_seconds", diagnosis->device_kernel_seconds);
}

static json_t *steady_json(const struct fy_diagnosis *diagnosis) {
    const double *seconds = diagnosis->steady.seconds;
    if (!fy_has_steady_state(diagnosis))
        return json_null();
    return json_pack("{so sf sf sf sf sf sf}", "rounds", json_count(diagnosis->steady.rounds), "kernel_seconds",
                     seconds[FY_IN_KERNELS], "moving_seconds", seconds[FY_MOVING], "waiting_seconds",
                     seconds[FY_WAITING], "allocation_seconds", seconds[FY_ALLOCATING], "compiling_seconds",
                     seconds[FY_COMPILING], "other_seconds", seconds[FY_ELSEWHERE]);
}

static json_t *devices_json(const struct fy_diagnosis *diagnosis) {
    json_t *devices = json_array();
    struct fy_table seen = {0};
    for (size_t i = 0; i < diagnosis->device_count; i++) {
        struct fy_device_facts *device = diagnosis->devices[i];
        if (fy_table_get(&seen, (uintptr_t)device->name))
            continue;
        fy_table_put(&seen, (uintptr_t)device->name, device);
        json_array_append_new(devices, json_pack("{so sb sb}", "name", json_text(device->name), "zero_copy",
                                                 (device->sharing & FY_ZERO_COPY) != 0, "measured",
                                                 (device->sharing & FY_SHARING_IS_MEASURED) != 0));
    }
    fy_table_clear(&seen, NULL);
    return devices;
}

json_t *diagnosis_json(const struct fy_diagnosis *diagnosis) {
    struct summary summary;
    summarize(diagnosis, &summary);
    json_t *notes = json_array();
    json_t *findings = json_array();
    for (size_t i = 0; i < summary.note_count; i++)
        json_array_append_new(notes, json_string(summary.notes[i]));
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        json_array_append_new(findings, finding_json(&diagnosis->findings[i]));
    return json_pack("{so ss so sb so so so so so so so sf ss}", "command", json_text(diagnosis->command), "ending",
                     summary.ending, "abnormal_end", abnormal_end_json(&diagnosis->ending, summary.abnormal_end),
                     "complete", !diagnosis->caveats.is_cut && !diagnosis->caveats.lost_records, "calls",
                     json_count(diagnosis->calls), "processes", json_count(diagnosis->processes), "notes", notes,
                     "devices", devices_json(diagnosis), "time", time_json(diagnosis), "steady_time",
                     steady_json(diagnosis), "findings", findings, "run_gain_seconds", diagnosis->run_gain_seconds,
                     "verdict", summary.verdict);
}
