/* Public structs that grow: a caller built with an older or newer header passes a shorter or longer one. */
#pragma once

#include "base/error.h"

/* The size of a struct up to and including `field`. Naming the first release's last field gives its size for good. */
#define FY_SIZE_THROUGH(tag, field) (offsetof(struct tag, field) + sizeof(__typeof__(((struct tag *)NULL)->field)))

struct fy_layout {
    const char *name;
    size_t first_size, size;
};

#define FY_LAYOUT(tag, first_last_field) \
    ((struct fy_layout){#tag, FY_SIZE_THROUGH(tag, first_last_field), sizeof(struct tag)})

/* Copies `given_size` bytes into a struct of today's size, with zero for the fields that the caller's lacks. */
ferry_status fy_struct_read(struct fy_layout layout, const void *given, size_t given_size, void *ours,
                            ferry_error *err);

/* The same for a struct that begins with its size. */
ferry_status fy_params_read(struct fy_layout layout, const void *given, void *ours, ferry_error *err);

/* Fills as much of the caller's struct as both sides know, and leaves its size as it is. */
ferry_status fy_info_write(struct fy_layout layout, const void *ours, void *given, ferry_error *err);

/* The status for a count that is 0 or passes `most`. */
static inline ferry_status fy_count_status(uint64_t count, uint64_t most) {
    return count > most ? FERRY_OUT_OF_RANGE : FERRY_INVALID;
}

/* Refuses flags outside `allowed`. `reserved` is the word beside them, or 0 where there is none. */
ferry_status fy_flags_check(uint32_t flags, uint32_t allowed, uint32_t reserved, ferry_error *err);
