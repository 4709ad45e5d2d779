#include "device/profile_syntax.h"

#include "base/text.h"
#include "device/strategies.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BLANKS " \t\r"
#define INFINITE "infinite"

/* Each band costs several driver calls, so bands of a few bytes would make a large flow all but endless. */
#define SMALLEST_BAND_BYTES (4 * KiB)

#define IDENTITY(key, field) \
    { .name = #key, .offset = offsetof(struct fy_caps, field), .type = FY_KEY_IDENTITY }
#define MEASURED(kind, key, field) .name = #key, .offset = offsetof(struct fy_profile, field), .type = FY_KEY_##kind

const struct fy_key fy_keys[] = {
    IDENTITY(platform, platform),
    IDENTITY(device, name),
    IDENTITY(driver, driver),
    {MEASURED(YES_NO, probed, probed)},
    {MEASURED(YES_NO, zero_copy, zero_copy)},
    {MEASURED(YES_NO, shares_plain, shares_plain)},
    {MEASURED(YES_NO, shares_alloc, shares_alloc)},
    {MEASURED(ALIGNMENT, shares_use_alignment, shares_use_alignment)},
    {MEASURED(YES_NO, keeps_released_pages, keeps_released_pages)},
    {MEASURED(YES_NO, pins_in_place, pins_in_place)},
    {MEASURED(SIZE, svm_max_bytes, svm_max_bytes)},
    {MEASURED(SIZE, import_min_bytes, import_min_bytes)},
    {MEASURED(SIZE, host_in_min_bytes, host_min_bytes[FY_TO_DEVICE])},
    {MEASURED(SIZE, host_out_min_bytes, host_min_bytes[FY_TO_HOST])},
    {MEASURED(SIZE, stage_write_min_bytes, stage_min_bytes[FY_TO_DEVICE])},
    {MEASURED(SIZE, stage_read_min_bytes, stage_min_bytes[FY_TO_HOST])},
    {MEASURED(SIZE, map_write_min_bytes, map_copy_min_bytes[FY_TO_DEVICE])},
    {MEASURED(SIZE, map_read_min_bytes, map_copy_min_bytes[FY_TO_HOST])},
    {MEASURED(THREADS, copy_threads, copy_threads)},
    {MEASURED(SIZE, reuse_device_min_bytes, reuse_device_min_bytes), .is_optional = true},
};

/* ---- Lines ---- */

static struct fy_slice trimmed(const char *start, const char *end) {
    while (start < end && strchr(BLANKS, *start))
        start++;
    while (start < end && strchr(BLANKS, end[-1]))
        end--;
    return (struct fy_slice){start, end};
}

static struct fy_slice before_comment(struct fy_slice slice) {
    const char *comment = memchr(slice.start, '#', fy_slice_length(slice));
    return trimmed(slice.start, comment ? comment : slice.end);
}

static bool is_comment_or_nothing(const char *start, const char *end) {
    return !fy_slice_length(before_comment((struct fy_slice){start, end}));
}

/* Cuts the first word off `slice`. */
static struct fy_slice take_word(struct fy_slice *slice) {
    struct fy_slice word = {slice->start, slice->start};
    while (word.end < slice->end && !strchr(BLANKS "#", *word.end))
        word.end++;
    *slice = trimmed(word.end, slice->end);
    return word;
}

static struct fy_value_text text_of(struct fy_slice slice) {
    struct fy_value_text copy;
    snprintf(copy.text, sizeof copy.text, "%.*s", (int)fy_slice_length(slice), slice.start);
    return copy;
}

bool fy_line_next(const struct fy_profile_text *text, struct fy_line *line) {
    const char *start = line->number ? line->whole.end : text->bytes;
    if (!*start)
        return false;
    const char *end = start + strcspn(start, "\n");
    line->whole = (struct fy_slice){start, end + (*end == '\n')};
    if (!line->number++ && !strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        start += strlen(BYTE_ORDER_MARK);
    line->rest = trimmed(start, end);
    line->key = take_word(&line->rest);
    line->value = before_comment(line->rest);
    return true;
}

bool fy_slice_is(struct fy_slice slice, const char *word) {
    return fy_slice_length(slice) == strlen(word) && !strncasecmp(slice.start, word, strlen(word));
}

const struct fy_key *fy_line_key(const struct fy_line *line) {
    for (const struct fy_key *key = fy_keys; key < fy_keys + FY_KEYS; key++)
        if (fy_slice_is(line->key, key->name))
            return key;
    return NULL;
}

/* ---- Values ---- */

/* A device's name may contain `#`, so a comment begins only after it. */
static ferry_status check_identity(const struct fy_line *line, const char *ours, ferry_error *err) {
    struct fy_slice theirs = {line->rest.start, line->rest.start + fy_min(strlen(ours), fy_slice_length(line->rest))};
    if (fy_slice_is(theirs, ours) && is_comment_or_nothing(theirs.end, line->rest.end))
        return FERRY_OK;
    return fy_fail(err, FERRY_INVALID, "made for \"%.64s\", not \"%.64s\"", text_of(line->value).text, ours);
}

static ferry_status read_yes_no(struct fy_slice text, bool *value, ferry_error *err) {
    *value = fy_slice_is(text, "yes") || fy_slice_is(text, "true") || fy_slice_is(text, "1");
    if (*value || fy_slice_is(text, "no") || fy_slice_is(text, "false") || fy_slice_is(text, "0"))
        return FERRY_OK;
    return fy_fail(err, FERRY_INVALID, "\"%.64s\" is neither yes nor no", text_of(text).text);
}

static ferry_status read_number(enum fy_key_type type, struct fy_slice slice, size_t *value, ferry_error *err) {
    struct fy_value_text number = text_of(slice);
    *value = FY_NEVER;
    if (!fy_slice_is(slice, INFINITE))
        FY_TRY(fy_parse_size(number.text, value, err));
    if (type == FY_KEY_ALIGNMENT && *value != FY_NEVER && !fy_is_power_of_two(*value))
        return fy_fail(err, FERRY_INVALID, "%.64s is not a power of two", number.text);
    if (type == FY_KEY_THREADS && (*value < 1 || *value > FY_MOST_COPY_THREADS))
        return fy_fail(err, FERRY_INVALID, "%.64s is not from 1 to %zu", number.text, FY_MOST_COPY_THREADS);
    return FERRY_OK;
}

ferry_status fy_line_read_value(const struct fy_line *line, const struct fy_key *key, const struct fy_caps *caps,
                                struct fy_profile *profile, ferry_error *err) {
    if (key->type == FY_KEY_IDENTITY)
        return check_identity(line, (const char *)caps + key->offset, err);
    void *field = (char *)profile + key->offset;
    return key->type == FY_KEY_YES_NO ? read_yes_no(line->value, field, err)
                                      : read_number(key->type, line->value, field, err);
}

struct fy_value_text fy_format_value(const struct fy_key *key, const struct fy_caps *caps,
                                     const struct fy_profile *profile) {
    const void *field = (key->type == FY_KEY_IDENTITY ? (const char *)caps : (const char *)profile) + key->offset;
    struct fy_value_text value = {INFINITE};
    if (key->type == FY_KEY_IDENTITY)
        snprintf(value.text, sizeof value.text, "%s", (const char *)field);
    else if (key->type == FY_KEY_YES_NO)
        snprintf(value.text, sizeof value.text, "%s", *(const bool *)field ? "yes" : "no");
    else if (*(const size_t *)field != FY_NEVER)
        snprintf(value.text, sizeof value.text, "%zu", *(const size_t *)field);
    return value;
}

/* ---- Tunings ---- */

/* A flow takes SIZE_MAX for one band, even where no buffer can hold that, so a file must not give it. */
static size_t clamp_band_bytes(size_t bytes) {
    return bytes ? fy_clamp(bytes, SMALLEST_BAND_BYTES, SIZE_MAX - 1) : 0;
}

/* Returns the end of a name in double quotes, within which a backslash escapes, or NULL if `text` is not one. */
static const char *unquote(struct fy_slice text, char name[FY_TUNED_NAME_BYTES]) {
    if (!fy_slice_length(text) || *text.start != '"')
        return NULL;
    size_t length = 0;
    for (const char *at = text.start + 1; at < text.end && length < FY_TUNED_NAME_BYTES; at++) {
        if (*at == '"') {
            name[length] = '\0';
            return is_comment_or_nothing(at + 1, text.end) ? at + 1 : NULL;
        }
        at += *at == '\\' && at + 1 < text.end;
        name[length++] = *at;
    }
    return NULL;
}

/* Leaves `name` empty if it does not fit. */
static void copy_name(struct fy_slice text, char name[FY_TUNED_NAME_BYTES]) {
    size_t length = fy_slice_length(text) < FY_TUNED_NAME_BYTES ? fy_slice_length(text) : 0;
    memcpy(name, text.start, length);
    name[length] = '\0';
}

/* Returns where the name ends. */
static const char *read_name(struct fy_slice text, struct fy_tuned *tuned) {
    const char *end = unquote(text, tuned->name);
    if (end)
        return end;
    struct fy_slice name = before_comment(text);
    copy_name(name, tuned->name);
    if (name.end != text.end)
        copy_name(text, tuned->with_comment);
    return name.end;
}

ferry_status fy_line_read_tuned(struct fy_line *line, struct fy_tuned *tuned, ferry_error *err) {
    struct fy_slice rest = line->rest;
    struct fy_slice strategy = take_word(&rest);
    struct fy_slice size = take_word(&rest);
    /* In "4 MiB blur" the unit stands apart. A last word, or one after a larger number, is taken for a name. */
    struct fy_slice after_unit = rest;
    struct fy_slice with_unit = {size.start, take_word(&after_unit).end};
    size_t number = 0;
    size_t bytes;
    fy_parse_size(text_of(size).text, &number, NULL);
    if (number < KiB && !is_comment_or_nothing(after_unit.start, after_unit.end) &&
        fy_parse_size(text_of(with_unit).text, &bytes, NULL) == FERRY_OK && bytes > number) {
        size = with_unit;
        rest = after_unit;
    }

    *tuned = (struct fy_tuned){0};
    line->value.end = read_name(rest, tuned);
    if (!*tuned->name && !*tuned->with_comment)
        return fy_fail(err, FERRY_INVALID, "a strategy, a band size and a name of 1 to %zu bytes have to follow",
                       sizeof tuned->name - 1);
    enum fy_strategy known;
    FY_TRY(fy_strategy_parse(text_of(strategy).text, &known, err));
    tuned->strategy = fy_strategy_name(known);
    FY_TRY(read_number(FY_KEY_SIZE, size, &bytes, err));
    tuned->band_bytes = clamp_band_bytes(bytes);
    return FERRY_OK;
}

struct fy_value_text fy_format_tuned(const struct fy_tuned *tuned) {
    struct fy_value_text value = {""};
    char *at = value.text +
               snprintf(value.text, sizeof value.text, "%s %zu ", tuned->strategy, clamp_band_bytes(tuned->band_bytes));
    bool needs_quotes = strpbrk(tuned->name, "#\"") != NULL;
    if (needs_quotes)
        *at++ = '"';
    for (const char *letter = tuned->name; *letter; letter++) {
        if (needs_quotes && strchr("\"\\", *letter))
            *at++ = '\\';
        *at++ = *letter;
    }
    if (needs_quotes)
        *at = '"';
    return value;
}
