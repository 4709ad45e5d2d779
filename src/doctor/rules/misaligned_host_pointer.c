#include "doctor/rules.h"

/* Intel's GPUs share nothing less aligned. Copying a buffer of a few pages costs nothing worth a report. */
#define CACHE_LINE_BYTES 64
#define SMALLEST_BYTES (16 * KiB)

static void on_memory(struct fy_check *check, const struct fy_memory_record *record, struct fy_memory *memory) {
    if (memory != memory->root || memory->form == FY_SVM || !memory->host || memory->bytes < SMALLEST_BYTES)
        return;
    uint64_t needed = fy_device_is(memory->device, FY_SHARES_USE) ? memory->device->use_alignment : 0;
    uint64_t alignment = fy_max64(needed, CACHE_LINE_BYTES);
    const char *what = memory->host % alignment                                 ? "the address"
                       : memory->form == FY_BUFFER && memory->bytes % alignment ? "the size"
                                                                                : NULL;
    /* Where this driver copies for it, hidden-copy has the time. */
    if (what)
        FY_FOUND(check, .stack = fy_stack_of(check->process, record->call.stack), .what = what, .bytes = memory->bytes);
}

const struct fy_rule fy_rule_misaligned_host_pointer = {
    .id = "misaligned-host-pointer",
    .severity = FY_WASTE,
    .summary = "CL_MEM_USE_HOST_PTR memory is not aligned. Drivers that share aligned memory silently copy this, even "
               "if the present one does not.",
    .fix_opencl = "Allocate whole pages with aligned_alloc; sysconf(_SC_PAGESIZE) gives their size.",
    .fix_clferry = "Allocate it with ferry_alloc, and let a ferry_buffer adopt it.",
    .for_images.fix_clferry = "Allocate the image's pixels with ferry_alloc, which aligns them.",
    .on_memory = on_memory,
};
