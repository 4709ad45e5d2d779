/* Saves a profile by editing its text, so that comments, layout and every line that it does not change stay. */
#include "base/tuning.h"
#include "device/profile_syntax.h"

#include <stdlib.h>
#include <string.h>

struct editor {
    const struct fy_caps *caps;
    struct fy_profile_text text;
    bool has_overflowed;
    struct fy_folder_lock lock;
    struct fy_profile profile; /* a parsed or reconciled copy, too large for the stack */
};

/* Replaces a part of `line`. Afterwards that is good only for fy_line_next. */
static void splice_text(struct editor *editor, struct fy_line *line, struct fy_slice old, const char *insert) {
    struct fy_profile_text *text = &editor->text;
    size_t added = strlen(insert);
    size_t length = text->length - fy_slice_length(old) + added;
    if ((editor->has_overflowed |= length > FY_LARGEST_PROFILE_BYTES))
        return;
    char *start = text->bytes + (old.start - text->bytes);
    memmove(start + added, old.end, strlen(old.end) + 1);
    memcpy(start, insert, added); /* NOLINT(bugprone-not-null-terminated-result): the rest follows */
    line->whole.end = start + added + (line->whole.end - old.end);
    text->length = length;
}

static void prepend(struct editor *editor, struct fy_line *line, const char *insert) {
    splice_text(editor, line, (struct fy_slice){line->whole.start, line->whole.start}, insert);
}

static void replace_value(struct editor *editor, struct fy_line *line, const char *value) {
    char spaced[sizeof(struct fy_value_text) + 2];
    snprintf(spaced, sizeof spaced, "%s%s%s", line->value.start == line->key.end ? " " : "", value,
             *line->value.end == '#' ? " " : "");
    splice_text(editor, line, line->value, spaced);
}

/* Before the line "end", or else last. */
static void add_line(struct editor *editor, const char *key, const char *value) {
    const struct fy_profile_text *text = &editor->text;
    const char *ending = strstr(text->bytes, "\r\n") ? "\r\n" : "\n";
    struct fy_line line = {.whole.end = text->bytes};
    while (fy_line_next(text, &line) && !fy_slice_is(line.key, FY_PROFILE_END))
        continue;
    if (!fy_slice_is(line.key, FY_PROFILE_END))
        line.whole.start = line.whole.end;
    bool starts_line = line.whole.start == text->bytes || line.whole.start[-1] == '\n';
    char insert[2 * sizeof(struct fy_value_text)];
    snprintf(insert, sizeof insert, "%s%s%s%s%s", starts_line ? "" : ending, key, *value ? " " : "", value, ending);
    prepend(editor, &line, insert);
}

static void clear(struct editor *editor) {
    editor->text.length = 0;
    editor->text.bytes[0] = '\0';
}

/* ---- Measurements ---- */

/* A text without one is no profile, and is dropped. */
static void set_header(struct editor *editor) {
    struct fy_line line = {0};
    while (fy_line_next(&editor->text, &line) && !fy_slice_length(line.key))
        continue;
    if (fy_slice_is(line.key, FY_PROFILE_MAGIC)) {
        replace_value(editor, &line, FY_PROFILE_FORMAT);
    } else {
        clear(editor);
        add_line(editor, FY_PROFILE_MAGIC, FY_PROFILE_FORMAT);
    }
}

/* Whether the line names another platform, device or driver. */
static bool is_foreign(const struct editor *editor, const struct fy_line *line) {
    const struct fy_key *key = fy_line_key(line);
    return key && key->type == FY_KEY_IDENTITY && fy_line_read_value(line, key, editor->caps, NULL, NULL) != FERRY_OK;
}

/* Writes every key, which also repairs a damaged file. Another device's tunings and repeated keys become comments. */
static void set_keys(struct editor *editor, const struct fy_profile *profile) {
    editor->profile = *profile;
    fy_profile_reconcile(editor->caps, &editor->profile);
    set_header(editor);
    bool has_end = false;
    bool has_foreign_tunings = false;
    for (struct fy_line line = {0}; fy_line_next(&editor->text, &line);) {
        has_end |= fy_slice_is(line.key, FY_PROFILE_END);
        has_foreign_tunings |= is_foreign(editor, &line);
    }

    bool is_set[FY_KEYS] = {false};
    for (struct fy_line line = {0}; fy_line_next(&editor->text, &line);) {
        const struct fy_key *key = fy_line_key(&line);
        if (key ? is_set[key - fy_keys] : has_foreign_tunings && fy_slice_is(line.key, FY_PROFILE_TUNED))
            prepend(editor, &line, "# ");
        else if (key && (key->type != FY_KEY_IDENTITY || is_foreign(editor, &line)))
            replace_value(editor, &line, fy_format_value(key, editor->caps, &editor->profile).text);
        if (key)
            is_set[key - fy_keys] = true;
    }
    for (size_t i = 0; i < FY_KEYS; i++)
        if (!is_set[i])
            add_line(editor, fy_keys[i].name, fy_format_value(&fy_keys[i], editor->caps, &editor->profile).text);
    if (!has_end)
        add_line(editor, FY_PROFILE_END, "");
}

/* ---- Tunings ---- */

/* The line that a new tuning of `name` replaces, or one with number 0. `count` receives the number of tunings. */
static struct fy_line find_tuning(const struct editor *editor, const char *name, size_t *count) {
    struct fy_line found = {0};
    enum fy_match best = FY_MATCH_BEFORE_COMMENT;
    *count = 0;
    for (struct fy_line line = {0}; fy_line_next(&editor->text, &line);) {
        if (!fy_slice_is(line.key, FY_PROFILE_TUNED))
            continue;
        ++*count;
        struct fy_tuned tuned;
        fy_line_read_tuned(&line, &tuned, NULL);
        enum fy_match match = fy_tuned_match(&tuned, name);
        /* "blur #2" is more likely another flow's name than a remark on "blur". */
        const char *comment = strchr(tuned.with_comment, '#');
        if (match < best || (match == FY_MATCH_BEFORE_COMMENT && comment && comment[1] > ' '))
            continue;
        best = match;
        found = line;
        if (comment && match == FY_EXACT_MATCH)
            found.value = line.rest;
    }
    return found;
}

static void set_tuning(struct editor *editor, const struct fy_tuned *tuned) {
    size_t count;
    struct fy_line same = find_tuning(editor, tuned->name, &count);
    struct fy_value_text value = fy_format_tuned(tuned);
    if (same.number)
        replace_value(editor, &same, value.text);
    else
        count++;
    /* The oldest make room. One that the user has commented on stays as a comment. */
    for (struct fy_line line = {0}; count > FY_MOST_TUNED && fy_line_next(&editor->text, &line);) {
        if (line.number == same.number || !fy_slice_is(line.key, FY_PROFILE_TUNED))
            continue;
        count--;
        fy_line_read_tuned(&line, &(struct fy_tuned){0}, NULL);
        if (line.value.end != line.rest.end)
            prepend(editor, &line, "# ");
        else
            splice_text(editor, &line, line.whole, "");
    }
    if (!same.number)
        add_line(editor, FY_PROFILE_TUNED, value.text);
}

/* ---- The file ---- */

static void set_everything(struct editor *editor, const struct fy_profile *profile) {
    set_keys(editor, profile);
    for (size_t i = 0; i < profile->tuned_count; i++)
        if (!*profile->tuned[i].with_comment)
            set_tuning(editor, &profile->tuned[i]);
}

/* With `tuned`, only that changes in a file that exists. */
static ferry_status edit_file(struct editor *editor, const char *path, const struct fy_profile *profile,
                              const struct fy_tuned *tuned, ferry_error *err) {
    ferry_status status = fy_profile_text_read(path, &editor->text, err);
    /* New measurements replace a file that is too large or no text, but not one that cannot be read. */
    if (status != FERRY_OK && status != FERRY_ENDED && (tuned || status == FERRY_FAILED))
        return status;
    if (status != FERRY_OK)
        clear(editor);

    struct fy_profile_remarks remarks;
    if (tuned && editor->text.length)
        FY_TRY(fy_profile_text_parse(&editor->text, editor->caps, &editor->profile, &remarks, err));
    else if (profile)
        set_everything(editor, profile);
    else
        return fy_fail(err, FERRY_FAILED, "the device could not be tested when it was opened");
    if (tuned)
        set_tuning(editor, tuned);
    if (editor->has_overflowed)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "it would grow past %zu KiB", FY_LARGEST_PROFILE_BYTES / KiB);
    int cause = fy_file_write(path, editor->text.bytes, editor->text.length);
    return cause ? fy_fail(err, FERRY_FAILED, "%s", strerror(cause)) : FERRY_OK;
}

ferry_status fy_profile_save_tuned(const char *path, const struct fy_caps *caps, const struct fy_profile *profile,
                                   const struct fy_tuned *tuned, ferry_error *err) {
    struct editor *editor = calloc(1, sizeof *editor);
    if (!editor)
        return fy_no_host_memory(sizeof *editor, err);
    editor->caps = caps;
    ferry_status status;
    if (fy_folder_lock(path, FY_PROFILE_LOCK_SECONDS, &editor->lock)) {
        status = edit_file(editor, path, profile, tuned, err);
        fy_folder_unlock(&editor->lock);
    } else {
        status = fy_fail(err, FERRY_BUSY, "another process keeps the folder %s locked", editor->lock.folder);
    }
    free(editor);
    if (status != FERRY_OK)
        fy_error_prefix(err, "cannot save the profile as %s", path);
    return status;
}

ferry_status fy_profile_save(const char *path, const struct fy_caps *caps, const struct fy_profile *profile,
                             ferry_error *err) {
    return fy_profile_save_tuned(path, caps, profile, NULL, err);
}
