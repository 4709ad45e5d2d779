#include "trace/codec.h"

/* Seven bits a byte, lowest first. */
static uint8_t *put(uint8_t *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *to++ = (uint8_t)(value | 0x80);
    *to++ = (uint8_t)value;
    return to;
}

static const uint8_t *get(const uint8_t *from, const uint8_t *end, uint64_t *value) {
    uint64_t sum = 0;
    for (unsigned shift = 0; from < end && shift < 64; shift += 7) {
        sum |= (uint64_t)(*from & 0x7F) << shift;
        if (*from++ < 0x80) {
            *value = sum;
            return from;
        }
    }
    return NULL;
}

size_t fy_record_encode(uint8_t *to, enum fy_record_kind kind, const void *numbers, size_t numbers_bytes,
                        const char *text, size_t text_bytes) {
    const uint64_t *values = numbers;
    size_t count = numbers_bytes / sizeof *values;
    while (count && !values[count - 1])
        count--;
    uint8_t *at = to;
    *at++ = (uint8_t)kind;
    *at++ = (uint8_t)count;
    for (size_t i = 0; i < count; i++)
        at = put(at, values[i]);
    text_bytes = fy_min(text_bytes, FY_MOST_TEXT_BYTES);
    at = put(at, text_bytes);
    if (text_bytes)
        memcpy(at, text, text_bytes);
    return (size_t)(at - to) + text_bytes;
}

size_t fy_record_decode(const uint8_t *from, size_t bytes, struct fy_record *record) {
    if (bytes < 2 || from[0] == FY_RECORD_NONE || from[1] > FY_MOST_NUMBERS)
        return 0;
    const uint8_t *end = from + bytes;
    const uint8_t *at = from + 2;
    size_t count = from[1];
    if (count < record->count)
        memset(record->numbers + count, 0, (record->count - count) * sizeof *record->numbers);
    record->kind = from[0];
    record->count = count;
    for (size_t i = 0; at && i < count; i++)
        at = get(at, end, &record->numbers[i]);
    uint64_t text_bytes = 0;
    if (!at || !(at = get(at, end, &text_bytes)) || text_bytes > FY_MOST_TEXT_BYTES || text_bytes > (size_t)(end - at))
        return 0;
    record->text_bytes = (size_t)text_bytes;
    if (text_bytes)
        memcpy(record->text, at, record->text_bytes);
    record->text[text_bytes] = '\0';
    return (size_t)(at - from) + record->text_bytes;
}

size_t fy_text_append(char *text, size_t length, const char *part) {
    size_t bytes = part ? strnlen(part, fy_min(FY_MOST_TEXT_BYTES / 3 - 1, FY_MOST_TEXT_BYTES - 1 - length)) : 0;
    if (bytes)
        memcpy(text + length, part, bytes);
    text[length + bytes] = '\0';
    return length + bytes + 1;
}
