/* Helpers around Jansson. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Any bytes as a string; if they are not UTF-8, those outside ASCII become "?". */
json_t *json_text(const char *text);

/* Saturates at the largest integer that Jansson has. */
json_t *json_count(uint64_t count);

/* The doctor's times need many digits, so that parts add up to their sum and microseconds stay apart after hours. */
#define MEASURED_DIGITS 6U
#define DOCTOR_DIGITS 14U

/* Both release the value, which may be NULL for lack of memory. print_json complains, and returns the exit status. */
bool write_json(json_t *value, unsigned digits, FILE *file);
int print_json(json_t *value);
