/* What the command writes: colour and progress on a terminal only, messages on standard error, JSON. */
#pragma once

#include "probe/probe.h"

#include <jansson.h>

enum style { PLAIN, BOLD, DIM, GOOD, WARNING, BAD };

/* The escape sequence for standard output, or "". */
const char *style(enum style which);
const char *style_on(FILE *stream, enum style which);

/* Draws on standard error, or does nothing if that is no terminal. */
struct fy_progress progress_bar(void);
void progress_clear(void);

/* `fraction` of `width` columns, padded to all of them. */
void print_bar(double fraction, int width);

/* The same with `rest` as the padding, which may be 0 for none. */
void draw_bar(FILE *stream, double fraction, int width, char rest);

/* Prints words from `column` on, and continues on further lines with that indent. */
void print_wrapped(int column, const char *text);
void write_wrapped(FILE *stream, int column, const char *text);

/* Replaces control characters, with which names and paths could steer the terminal. */
void make_printable(char *text);

struct figure {
    char text[24];
};

/* Three significant digits, but never an exponent. */
struct figure figure(double value);
struct figure duration(double seconds);

/* "clferry: ..." on standard error. */
void complain(const char *format, ...) FY_PRINTF(1);

/* A ferry_log_fn that shows warnings. */
void show_warning(void *user, ferry_log_level level, const char *text);

/* Any bytes as a JSON string; those that are not UTF-8 become "?". */
json_t *json_text(const char *text);

/* Writes and releases the value, which may be NULL for lack of memory. */
bool write_json(json_t *value, FILE *file);

/* Prints and releases the value. Returns the exit status. */
int print_json(json_t *value);
