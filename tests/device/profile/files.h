/* A profile's file in the test's scratch folder, and devices that are opened on it. */
#pragma once

#include "support/buffers.h"

#define WITH_FILES(test) cmocka_unit_test_setup_teardown(test, open_with_files, close_with_files)
int open_with_files(void **state);
int close_with_files(void **state);

extern char profile_path[PATH_MAX];

/* The results of these three live until the next call of the same one. */
const char *read_text(const char *path);
const char *replaced(const char *text, const char *from, const char *to); /* the first `from` */
const char *format_1(void); /* for this device, with the keys of the first release */

void write_profile(const char *text);

/* Opens `dev` anew, with no warnings yet. */
void reopen_on(const char *path);

/* Runs ferry_tune on a trivial call. */
void tune_as(const char *name);
