#include "base/text.h"

#include "base/base.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define SPACE " \t\r\n"

char *fy_trim(char *text) {
    text += strspn(text, SPACE);
    size_t length = strlen(text);
    while (length && strchr(SPACE, text[length - 1]))
        text[--length] = '\0';
    return text;
}

void fy_copy_trimmed(char *to, size_t capacity, const char *text) {
    snprintf(to, capacity, "%s", text ? text + strspn(text, SPACE) : "");
    fy_trim(to);
}

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (!*unit || !strcasecmp(unit, "b") || !strcasecmp(unit, "byte") || !strcasecmp(unit, "bytes"))
        return 0;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    const char *rest = unit + 1;
    if (!prefix || (*rest && strcasecmp(rest, "b") != 0 && strcasecmp(rest, "i") != 0 && strcasecmp(rest, "ib") != 0))
        return -1;
    return 10 * (int)(prefix - prefixes + 1);
}

/* Digits are read here because strtod follows the locale of the program that loaded the library. */
ferry_status fy_parse_size(const char *text, size_t *bytes, ferry_error *err) {
    const char *at = text + strspn(text, SPACE);
    uint64_t whole = 0;
    double fraction = 0;
    bool overflows = false;
    bool has_digits = false;
    for (; isdigit((unsigned char)*at); at++, has_digits = true)
        overflows |= __builtin_mul_overflow(whole, 10, &whole) || __builtin_add_overflow(whole, *at - '0', &whole);
    bool has_point = *at == '.';
    double place = 0.1;
    for (at += has_point; isdigit((unsigned char)*at); at++, has_digits = true) {
        fraction += (*at - '0') * place;
        place /= 10;
    }
    if (has_digits && *at == ',')
        return fy_fail(err, FERRY_INVALID, "\"%.64s\" has a comma, which could mean two things; write 1.5M or 1500K",
                       text);

    char unit[8];
    fy_copy_trimmed(unit, sizeof unit, at);
    int shift = unit_shift(unit);
    if (!has_digits || shift < 0 || (has_point && !shift))
        return fy_fail(err, FERRY_INVALID, "\"%.64s\" is not a size; write it like 4096, 64K, 8MiB or 1.5G", text);
    uint64_t scale = (uint64_t)1 << shift;
    if (overflows || __builtin_mul_overflow(whole, scale, &whole) ||
        __builtin_add_overflow(whole, (uint64_t)(fraction * (double)scale + 0.5), bytes))
        return fy_fail(err, FERRY_OUT_OF_RANGE, "\"%.64s\" is more than this machine can address", text);
    return FERRY_OK;
}

struct fy_size_text fy_format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    uint64_t scale = 1;
    for (; unit + 1 < FY_COUNT(units) && bytes / scale >= 1024; unit++)
        scale *= 1024;
    struct fy_size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", bytes % scale ? 1 : 0, (double)bytes / (double)scale, units[unit]);
    return size;
}
