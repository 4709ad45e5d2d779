/* The text of a profile: its keys, its lines and their values. Shared by the reader and the writer. */
#pragma once

#include "device/profile.h"

#define FY_PROFILE_MAGIC "clferry-profile"
#define FY_PROFILE_FORMAT "1"
#define FY_PROFILE_TUNED "tuned"
#define FY_PROFILE_END "end"
#define FY_LARGEST_PROFILE_BYTES (64 * KiB)

struct fy_profile_text {
    size_t length;
    char bytes[FY_LARGEST_PROFILE_BYTES + 1]; /* ends with a 0 */
};

/* FERRY_ENDED for a missing or empty file, a device or a pipe. `text` is undefined after a failure. */
ferry_status fy_profile_text_read(const char *path, struct fy_profile_text *text, ferry_error *err);

/* Parses all of it. `profile` is undefined after a failure. */
ferry_status fy_profile_text_parse(const struct fy_profile_text *text, const struct fy_caps *caps,
                                   struct fy_profile *profile, struct fy_profile_remarks *remarks, ferry_error *err);

enum fy_key_type { FY_KEY_IDENTITY, FY_KEY_YES_NO, FY_KEY_SIZE, FY_KEY_ALIGNMENT, FY_KEY_THREADS };

struct fy_key {
    const char *name;
    size_t offset; /* in fy_caps for an identity, else in fy_profile */
    enum fy_key_type type;
    bool is_optional; /* a size that older files lack, where it is infinite */
};

enum { FY_KEYS = 20 };
extern const struct fy_key fy_keys[FY_KEYS];

/* A part of the text, which does not end with a 0. */
struct fy_slice {
    const char *start, *end;
};

struct fy_line {
    size_t number;
    struct fy_slice whole; /* with its line ending */
    struct fy_slice key;   /* empty for a blank line or a comment */
    struct fy_slice value; /* without the comment */
    struct fy_slice rest;  /* the value with the comment */
};

/* Moves `line`, which starts zeroed, to the next one. Returns false at the end. */
bool fy_line_next(const struct fy_profile_text *text, struct fy_line *line);

/* Ignores case. */
bool fy_slice_is(struct fy_slice slice, const char *word);

static inline size_t fy_slice_length(struct fy_slice slice) {
    return (size_t)(slice.end - slice.start);
}

/* NULL for a key that is not in fy_keys. */
const struct fy_key *fy_line_key(const struct fy_line *line);

/* Stores the line's value in `profile`. An identity is only compared with the device's. */
ferry_status fy_line_read_value(const struct fy_line *line, const struct fy_key *key, const struct fy_caps *caps,
                                struct fy_profile *profile, ferry_error *err);

/* Also corrects `line->value`, since a quoted name may contain `#`. The name is set even if the rest is invalid. */
ferry_status fy_line_read_tuned(struct fy_line *line, struct fy_tuned *tuned, ferry_error *err);

struct fy_value_text {
    char text[FY_NAME_BYTES];
};

struct fy_value_text fy_format_value(const struct fy_key *key, const struct fy_caps *caps,
                                     const struct fy_profile *profile);
struct fy_value_text fy_format_tuned(const struct fy_tuned *tuned);
