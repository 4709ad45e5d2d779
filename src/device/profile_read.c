/* Finds a profile's file and reads it. */
#include "base/text.h"
#include "device/profile_syntax.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ferry_status fy_profile_text_read(const char *path, struct fy_profile_text *text, ferry_error *err) {
    size_t length;
    int cause = fy_file_read(path, text->bytes, sizeof text->bytes, &length);
    if (cause == ENOENT)
        return fy_fail(err, FERRY_ENDED, "there is no such file");
    if (cause)
        return fy_fail(err, FERRY_FAILED, "%s", strerror(cause));
    if (!length)
        return fy_fail(err, FERRY_ENDED, "it is empty, or not a regular file");
    if (length > FY_LARGEST_PROFILE_BYTES)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "it is larger than %s", fy_format_size(FY_LARGEST_PROFILE_BYTES).text);
    if (memchr(text->bytes, '\0', length))
        return fy_fail(err, FERRY_INVALID, "it is not UTF-8 text");
    text->length = length;
    text->bytes[length] = '\0';
    return FERRY_OK;
}

/* ---- Parsing ---- */

struct reader {
    const struct fy_caps *caps;
    struct fy_profile *profile;
    bool has_header, has_end, seen[FY_KEYS];
};

static ferry_status read_header(const struct fy_line *line, ferry_error *err) {
    if (!fy_slice_is(line->key, FY_PROFILE_MAGIC))
        return fy_fail(err, FERRY_INVALID, "a profile begins with \"" FY_PROFILE_MAGIC " " FY_PROFILE_FORMAT "\"");
    if (!fy_slice_is(line->value, FY_PROFILE_FORMAT))
        return fy_fail(err, FERRY_UNSUPPORTED, "format %.*s is unknown to this release",
                       (int)fy_min(fy_slice_length(line->value), 16), line->value.start);
    return FERRY_OK;
}

/* `is_fatal` is cleared for a line that the rest of the profile can do without. A later release may have written it. */
static ferry_status read_line(struct reader *reader, struct fy_line *line, bool *is_fatal, ferry_error *err) {
    if (!reader->has_header) {
        reader->has_header = true;
        return read_header(line, err);
    }
    const struct fy_key *key = fy_line_key(line);
    if (key) {
        if (reader->seen[key - fy_keys])
            return fy_fail(err, FERRY_INVALID, "given twice");
        reader->seen[key - fy_keys] = true;
        return fy_line_read_value(line, key, reader->caps, reader->profile, err);
    }
    *is_fatal = false;
    if (fy_slice_is(line->key, FY_PROFILE_END)) {
        reader->has_end = true;
        return FERRY_OK;
    }
    if (!fy_slice_is(line->key, FY_PROFILE_TUNED))
        return fy_fail(err, FERRY_INVALID, "the key is unknown");
    struct fy_tuned tuned;
    FY_TRY(fy_line_read_tuned(line, &tuned, err));
    fy_tuned_add(reader->profile, &tuned);
    return FERRY_OK;
}

static ferry_status check_complete(const struct reader *reader, ferry_error *err) {
    if (!reader->has_end)
        return fy_fail(err, FERRY_INVALID, "it is cut short: the line \"" FY_PROFILE_END "\" is missing");
    for (size_t i = 0; i < FY_KEYS; i++)
        if (!reader->seen[i] && !fy_keys[i].is_optional)
            return fy_fail(err, FERRY_INVALID, "the key %s is missing", fy_keys[i].name);
    return FERRY_OK;
}

ferry_status fy_profile_text_parse(const struct fy_profile_text *text, const struct fy_caps *caps,
                                   struct fy_profile *profile, struct fy_profile_remarks *remarks, ferry_error *err) {
    struct reader reader = {.caps = caps, .profile = profile};
    memset(profile, 0, sizeof *profile);
    *remarks = (struct fy_profile_remarks){0};
    for (const struct fy_key *key = fy_keys; key < fy_keys + FY_KEYS; key++)
        if (key->is_optional)
            memcpy((char *)profile + key->offset, &(size_t){FY_NEVER}, sizeof(size_t));

    for (struct fy_line line = {0}; fy_line_next(text, &line);) {
        ferry_error cause;
        bool is_fatal = true;
        if (!fy_slice_length(line.key) || read_line(&reader, &line, &is_fatal, &cause) == FERRY_OK)
            continue;
        fy_error_prefix(&cause, "line %zu (%.*s)", line.number, (int)fy_min(fy_slice_length(line.key), 32),
                        line.key.start);
        if (is_fatal)
            return fy_fail(err, (ferry_status)cause.status, "%s", cause.text);
        if (!*remarks->skipped.text)
            remarks->skipped = cause;
    }
    ferry_status status = check_complete(&reader, err);
    /* A misspelt key shows as a missing one. */
    if (status != FERRY_OK && *remarks->skipped.text)
        fy_error_prefix(err, "%s; and", remarks->skipped.text);
    if (status == FERRY_OK)
        remarks->contradiction = fy_profile_reconcile(caps, profile);
    return status;
}

ferry_status fy_profile_load(const char *path, const struct fy_caps *caps, struct fy_profile *profile,
                             struct fy_profile_remarks *remarks, ferry_error *err) {
    /* On the heap, since a layer runs on the program's stack. */
    struct {
        struct fy_profile_text text;
        struct fy_profile profile;
        struct fy_profile_remarks remarks;
    } *read = malloc(sizeof *read);
    if (!read)
        return fy_no_host_memory(sizeof *read, err);
    ferry_status status = fy_profile_text_read(path, &read->text, err);
    if (status == FERRY_OK)
        status = fy_profile_text_parse(&read->text, caps, &read->profile, remarks ? remarks : &read->remarks, err);
    if (status == FERRY_OK)
        *profile = read->profile;
    free(read);
    return status;
}

/* ---- Naming ---- */

/* FNV-1a. It is part of the file's name, so it never changes. */
static uint32_t hash_identity(const struct fy_caps *caps) {
    uint32_t hash = 2166136261U;
    for (const struct fy_key *key = fy_keys; key->type == FY_KEY_IDENTITY; key++)
        for (const char *at = (const char *)caps + key->offset; *at; at++)
            hash = (hash ^ (unsigned char)*at) * 16777619U;
    return hash;
}

ferry_status fy_profile_path(const struct fy_caps *caps, char path[FY_PATH_BYTES], ferry_error *err) {
    const char *rest;
    const char *base = fy_cache_folder(&rest);
    if (!base)
        return fy_fail(err, FERRY_FAILED, "there is no cache folder: " FY_NO_CACHE_FOLDER);

    char label[48];
    fy_copy_trimmed(label, sizeof label, caps->name);
    for (char *at = label; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '-';
    if (snprintf(path, FY_PATH_BYTES, "%s%s" FY_PATH_SEPARATOR "clferry" FY_PATH_SEPARATOR "%s-%08x.profile", base,
                 rest, label, hash_identity(caps)) >= FY_PATH_BYTES)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "the cache folder's path is too long");
    return FERRY_OK;
}
