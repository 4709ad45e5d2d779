#include "doctor/rules.h"

static void on_record(struct fy_check *check, const struct fy_record *any) {
    const struct fy_memory_record *record = &any->memory;
    if (any->kind == FY_RECORD_MEMORY && record->form == FY_SUB_BUFFER && record->alignment &&
        record->origin % record->alignment)
        FY_FOUND(check, .stack = fy_stack_of(check->process, record->call.stack), .bytes = record->bytes,
                 .what = record->memory ? "this driver accepts it, and others will not" : "the driver refused it");
}

const struct fy_rule fy_rule_misaligned_sub_buffer = {
    .id = "misaligned-sub-buffer",
    .severity = FY_ERROR,
    .summary = "A sub-buffer's origin is no multiple of the device's base alignment.",
    .fix_opencl = "Round the origin to CL_DEVICE_MEM_BASE_ADDR_ALIGN / 8 bytes (the query gives bits), or pass the "
                  "kernel an offset.",
    .fix_clferry = "Let ferry_call cut the bands: its callback gets a cl_mem and an offset.",
    .on_record = on_record,
};
