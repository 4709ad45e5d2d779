/* Saves a profile by editing its text, so that comments, layout and every line that it does not change stay. */
#include "base/tuning.h"
#include "device/profile_syntax.h"

#include <stdlib.h>
#include <string.h>

#define EMPTY_PROFILE FY_PROFILE_MAGIC " " FY_PROFILE_FORMAT "\n" FY_PROFILE_END "\n"

/* An edit copies `old` to `draft` line by line, with its changes, and then makes that the old text. */
struct editor {
    const struct fy_caps *caps;
    struct fy_profile_text old, draft;
    bool has_overflowed;
    struct fy_folder_lock lock;
    struct fy_profile profile; /* a parsed or reconciled copy, too large for the stack */
};

static void put(struct editor *editor, const char *start, const char *end) {
    size_t length = (size_t)(end - start);
    editor->has_overflowed |= length > FY_LARGEST_PROFILE_BYTES - editor->draft.length;
    if (editor->has_overflowed)
        return;
    memcpy(editor->draft.bytes + editor->draft.length, start, length);
    editor->draft.length += length;
}

static void put_text(struct editor *editor, const char *text) {
    put(editor, text, text + strlen(text));
}

static void finish_edit(struct editor *editor) {
    editor->draft.bytes[editor->draft.length] = '\0';
    editor->old = editor->draft;
    editor->draft.length = 0;
}

static void keep_line(struct editor *editor, const struct fy_line *line) {
    put(editor, line->whole.start, line->whole.end);
}

static void comment_out(struct editor *editor, const struct fy_line *line) {
    put_text(editor, "# ");
    keep_line(editor, line);
}

static void replace_value(struct editor *editor, const struct fy_line *line, const char *value) {
    put(editor, line->whole.start, line->value.start);
    put_text(editor, line->value.start == line->key.end ? " " : "");
    put_text(editor, value);
    put_text(editor, *line->value.end == '#' ? " " : "");
    put(editor, line->value.end, line->whole.end);
}

static void add_line(struct editor *editor, const char *key, const char *value) {
    const char *ending = strstr(editor->old.bytes, "\r\n") ? "\r\n" : "\n";
    if (editor->draft.length && editor->draft.bytes[editor->draft.length - 1] != '\n')
        put_text(editor, ending);
    put_text(editor, key);
    put_text(editor, *value ? " " : "");
    put_text(editor, value);
    put_text(editor, ending);
}

/* ---- Measurements ---- */

/* Returns the number of the header's line, or 0 if the text is no profile. */
static size_t find_header(const struct fy_profile_text *text) {
    for (struct fy_line line = {0}; fy_line_next(text, &line);)
        if (fy_slice_length(line.key))
            return fy_slice_is(line.key, FY_PROFILE_MAGIC) ? line.number : 0;
    return 0;
}

/* Whether the line names another platform, device or driver. */
static bool is_foreign(const struct editor *editor, const struct fy_line *line) {
    const struct fy_key *key = fy_line_key(line);
    return key && key->type == FY_KEY_IDENTITY && fy_line_read_value(line, key, editor->caps, NULL, NULL) != FERRY_OK;
}

static void add_missing_keys(struct editor *editor, bool is_present[FY_KEYS]) {
    for (size_t i = 0; i < FY_KEYS; i++) {
        if (!is_present[i])
            add_line(editor, fy_keys[i].name, fy_format_value(&fy_keys[i], editor->caps, &editor->profile).text);
        is_present[i] = true;
    }
}

/* Writes every key, which also repairs a damaged file. Another device's tunings and repeated keys become comments. */
static void set_keys(struct editor *editor, const struct fy_profile *profile) {
    editor->profile = *profile;
    fy_profile_reconcile(editor->caps, &editor->profile);
    if (!find_header(&editor->old)) {
        put_text(editor, EMPTY_PROFILE);
        finish_edit(editor);
    }
    bool is_present[FY_KEYS] = {false};
    bool is_set[FY_KEYS] = {false};
    bool has_end = false;
    bool has_foreign_tunings = false;
    for (struct fy_line line = {0}; fy_line_next(&editor->old, &line);) {
        const struct fy_key *key = fy_line_key(&line);
        if (key)
            is_present[key - fy_keys] = true;
        has_foreign_tunings |= is_foreign(editor, &line);
    }

    size_t header = find_header(&editor->old);
    for (struct fy_line line = {0}; fy_line_next(&editor->old, &line);) {
        const struct fy_key *key = fy_line_key(&line);
        if (fy_slice_is(line.key, FY_PROFILE_END)) {
            add_missing_keys(editor, is_present);
            has_end = true;
        }
        if (line.number == header)
            replace_value(editor, &line, FY_PROFILE_FORMAT);
        else if (key ? is_set[key - fy_keys] : has_foreign_tunings && fy_slice_is(line.key, FY_PROFILE_TUNED))
            comment_out(editor, &line);
        else if (key && (key->type != FY_KEY_IDENTITY || is_foreign(editor, &line)))
            replace_value(editor, &line, fy_format_value(key, editor->caps, &editor->profile).text);
        else
            keep_line(editor, &line);
        if (key)
            is_set[key - fy_keys] = true;
    }
    add_missing_keys(editor, is_present);
    if (!has_end)
        add_line(editor, FY_PROFILE_END, "");
    finish_edit(editor);
}

/* ---- Tunings ---- */

/* The line that a new tuning of `name` replaces, or one with number 0. `count` receives the number of tunings. */
static struct fy_line find_tuning(const struct editor *editor, const char *name, size_t *count) {
    struct fy_line found = {0};
    enum fy_match best = FY_MATCH_BEFORE_COMMENT;
    *count = 0;
    for (struct fy_line line = {0}; fy_line_next(&editor->old, &line);) {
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
    bool is_new = !same.number;
    count += is_new;
    for (struct fy_line line = {0}; fy_line_next(&editor->old, &line);) {
        if (is_new && fy_slice_is(line.key, FY_PROFILE_END)) {
            add_line(editor, FY_PROFILE_TUNED, value.text);
            is_new = false;
        }
        if (same.number && line.number == same.number) {
            replace_value(editor, &same, value.text);
        } else if (count > FY_MOST_TUNED && fy_slice_is(line.key, FY_PROFILE_TUNED)) {
            /* The oldest makes room. If the user has commented on it, it stays as a comment. */
            struct fy_tuned dropped;
            count--;
            fy_line_read_tuned(&line, &dropped, NULL);
            if (line.value.end != line.rest.end)
                comment_out(editor, &line);
        } else {
            keep_line(editor, &line);
        }
    }
    finish_edit(editor);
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
    ferry_status status = fy_profile_text_read(path, &editor->old, err);
    /* New measurements replace a file that is too large or no text, but not one that cannot be read. */
    if (status != FERRY_OK && status != FERRY_ENDED && (tuned || status == FERRY_FAILED))
        return status;
    if (status != FERRY_OK)
        finish_edit(editor); /* start from an empty text */

    struct fy_profile_remarks remarks;
    if (tuned && editor->old.length)
        FY_TRY(fy_profile_text_parse(&editor->old, editor->caps, &editor->profile, &remarks, err));
    else if (profile)
        set_everything(editor, profile);
    else
        return fy_fail(err, FERRY_FAILED, "the device could not be tested when it was opened");
    if (tuned)
        set_tuning(editor, tuned);
    if (editor->has_overflowed)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "it would grow past %zu KiB", FY_LARGEST_PROFILE_BYTES / KiB);
    int cause = fy_file_write(path, editor->old.bytes, editor->old.length);
    return cause ? fy_fail(err, FERRY_FAILED, "%s", strerror(cause)) : FERRY_OK;
}

static ferry_status save(const char *path, const struct fy_caps *caps, const struct fy_profile *profile,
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
    return save(path, caps, profile, NULL, err);
}

ferry_status fy_profile_save_tuned(const char *path, const struct fy_caps *caps, const struct fy_profile *defaults,
                                   const struct fy_tuned *tuned, ferry_error *err) {
    return save(path, caps, defaults, tuned, err);
}
