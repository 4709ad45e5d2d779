/* The commands and their options. One table serves the parser and --help, and the completion reads --help. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

enum option_id {
    HELP = 'h',
    DEVICE = 'd',
    QUIET = 'q',
    FIRST_WITHOUT_LETTER = 256,
    JSON = FIRST_WITHOUT_LETTER,
    MAX_SIZE,
    NO_SAVE,
    QUICK,
    SIZE,
    SCENARIO,
    FORCE,
    JSON_FILE,
    HTML,
    TIMELINE,
    SAVE,
    LOAD,
    FAIL_ON,
    MAX_TRACE,
    NO_HASH,
    NO_PRELOAD
};

enum { MOST_OPTIONS = 12 };

struct command_option {
    enum option_id id;
    const char *name;
    const char *value; /* what --help calls it, or NULL if the option takes none */
    const char *help;
};

struct command {
    const char *name, *summary;
    int (*run)(const struct arguments *arguments);
    bool takes_program;
    const char *about;
    struct command_option options[MOST_OPTIONS];
    const char *examples;
};

/* NULL if there is none of that name. */
const struct command *find_command(const char *name);

void print_overview(FILE *stream);
void print_help(const struct command *command);
