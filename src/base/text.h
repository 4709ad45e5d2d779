/* Values as people type them. */
#pragma once

#include "base/error.h"

/* Cuts white space from both ends, in place. */
char *fy_trim(char *text);

/* Copies `text`, which may be NULL, without the white space around it. */
void fy_copy_trimmed(char *to, size_t capacity, const char *text);

/* "4096", "64M", "64MiB", "64 mb", "1.5G". Every unit is a power of 1024. */
ferry_status fy_parse_size(const char *text, size_t *bytes, ferry_error *err);

struct fy_size_text {
    char text[32];
};

/* "64 MiB" where that is exact, else "1.5 GiB" or "100 B". */
struct fy_size_text fy_format_size(uint64_t bytes);
