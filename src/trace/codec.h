/* One record to bytes and back. */
#pragma once

#include "trace/format.h"

/* `to` has room for FY_MOST_RECORD_BYTES. Text beyond the limit is cut. Returns the length. */
size_t fy_record_encode(uint8_t *to, enum fy_record_kind kind, const void *numbers, size_t numbers_bytes,
                        const char *text, size_t text_bytes);

/* Returns the length, or 0 if the bytes hold no whole record. `record` starts out zeroed, and is then used again. */
size_t fy_record_decode(const uint8_t *from, size_t bytes, struct fy_record *record);

/* Appends a part, cut to a third of FY_MOST_TEXT_BYTES, to a text that has room for it. Returns the new length. */
size_t fy_text_append(char *text, size_t length, const char *part);
