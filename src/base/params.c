#include "base/params.h"

#include "base/base.h"

#include <string.h>

/* No struct will grow this large, so a larger size is uninitialised memory. */
#define LARGEST_STRUCT_BYTES (4 * KiB)

/* A field added into tail padding would leave the size unchanged, so the structs have no padding on any ABI. */
#define WORDS(count) ((count) * sizeof(size_t))
_Static_assert(sizeof(void *) == sizeof(size_t), "layouts count pointers and sizes alike");
_Static_assert(sizeof(ferry_error) == 512, "frozen");
_Static_assert(sizeof(struct ferry_open_params) == WORDS(10), "padded");
_Static_assert(sizeof(struct ferry_device_info) == WORDS(4) + 8 + 48 + 512 + 16 + 256, "padded");
_Static_assert(sizeof(struct ferry_transfer_params) == WORDS(19) + 8, "padded");
_Static_assert(sizeof(struct ferry_copy_params) == WORDS(8), "padded");
_Static_assert(sizeof(struct ferry_buffer_params) == WORDS(10) + 16, "padded");
_Static_assert(sizeof(struct ferry_turn) == WORDS(5) + 8, "padded");
_Static_assert(sizeof(struct ferry_handover_params) == WORDS(6) + 8, "padded");
_Static_assert(sizeof(struct ferry_rebind_params) == WORDS(3) + 8, "padded");
_Static_assert(sizeof(struct ferry_buffer_info) == WORDS(4) + 8, "padded");
_Static_assert(sizeof(struct ferry_array) == WORDS(6) + 24, "padded");
_Static_assert(sizeof(struct ferry_stage) == WORDS(3) + 16, "padded");
_Static_assert(sizeof(struct ferry_flow_info) == WORDS(6) + (4 + FERRY_MOST_DEVICES) * sizeof(uint64_t), "padded");
_Static_assert(sizeof(struct ferry_call_params) == WORDS(14), "padded");
_Static_assert(sizeof(struct ferry_pipeline_params) == WORDS(14), "padded");
_Static_assert(sizeof(struct ferry_submit_params) == WORDS(3) + 8, "padded");
_Static_assert(sizeof(struct ferry_trial) == WORDS(2) + 8, "padded");
_Static_assert(sizeof(struct ferry_tune_params) == WORDS(7), "padded");
_Static_assert(sizeof(struct ferry_field) == WORDS(4), "padded");
_Static_assert(sizeof(struct ferry_snapshot_params) == WORDS(4) + 8, "padded");

static ferry_status check_size(struct fy_layout layout, size_t size, ferry_error *err) {
    if (size < layout.first_size || size > LARGEST_STRUCT_BYTES)
        return fy_fail(err, FERRY_INVALID,
                       "the size given for struct %s is %zu, not %zu; set it with the header's macros", layout.name,
                       size, layout.size);
    return FERRY_OK;
}

static ferry_status read_own_size(struct fy_layout layout, const void *given, size_t *size, ferry_error *err) {
    if (!given)
        return fy_fail(err, FERRY_INVALID, "the struct %s is NULL", layout.name);
    memcpy(size, given, sizeof *size);
    return FERRY_OK;
}

ferry_status fy_struct_read(struct fy_layout layout, const void *given, size_t given_size, void *ours,
                            ferry_error *err) {
    FY_TRY(check_size(layout, given_size, err));
    for (size_t i = layout.size; i < given_size; i++)
        if (((const char *)given)[i])
            return fy_fail(err, FERRY_UNSUPPORTED, "struct %s sets a field that is newer than clferry %s", layout.name,
                           FERRY_VERSION);
    memset(ours, 0, layout.size);
    memcpy(ours, given, fy_min(given_size, layout.size));
    return FERRY_OK;
}

ferry_status fy_params_read(struct fy_layout layout, const void *given, void *ours, ferry_error *err) {
    size_t size;
    FY_TRY(read_own_size(layout, given, &size, err));
    return fy_struct_read(layout, given, size, ours, err);
}

ferry_status fy_info_write(struct fy_layout layout, const void *ours, void *given, ferry_error *err) {
    size_t size;
    FY_TRY(read_own_size(layout, given, &size, err));
    FY_TRY(check_size(layout, size, err));
    memcpy((char *)given + sizeof size, (const char *)ours + sizeof size, fy_min(size, layout.size) - sizeof size);
    return FERRY_OK;
}

ferry_status fy_flags_check(uint32_t flags, uint32_t allowed, uint32_t reserved, ferry_error *err) {
    if (flags >= 2 * FERRY_RECYCLE)
        return fy_fail(err, FERRY_UNSUPPORTED, "the flags %#x hold one that is newer than clferry %s", flags,
                       FERRY_VERSION);
    if (flags & ~allowed)
        return fy_fail(err, FERRY_INVALID, "the flags %#x do not apply here", flags & ~allowed);
    if (reserved)
        return fy_fail(err, FERRY_UNSUPPORTED, "`reserved` is not 0, and means nothing to clferry %s", FERRY_VERSION);
    return FERRY_OK;
}
