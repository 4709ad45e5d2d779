/* Text for people. Colour and the progress bar appear on a terminal only. Messages go to standard error. */
#pragma once

#include "base/base.h"
#include "base/error.h"

enum style { PLAIN, BOLD, DIM, GOOD, WARNING, BAD };

/* The escape sequence for standard output, or "". */
const char *style(enum style which);
const char *style_on(FILE *stream, enum style which);

/* An fy_progress_fn that draws on standard error. */
void show_progress(double fraction, const char *label);
void clear_progress(void);

/* `fraction` of `width` columns, padded to all of them with `rest` unless that is 0. */
void draw_bar(FILE *stream, double fraction, int width, char rest);

/* Writes words from `column` on, and continues on further lines with that indent. */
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

/* Complains of `err`, and returns EXIT_FAILURE. */
int fail_with(const ferry_error *err);

/* A ferry_log_fn that shows warnings. */
void show_warning(void *user, ferry_log_level level, const char *text);
