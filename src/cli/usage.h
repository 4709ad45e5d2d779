/* The commands and their options. One table serves the parser and --help, and the completion reads --help. */
#pragma once

#include "cli/command.h"

enum { MOST_OPTIONS = 12 };

struct command_option {
    const char *name;
    const char *value; /* what --help calls it, or NULL if the option takes none */
    const char *help;
    /* Without `parse`, the value goes to the string at this offset in struct arguments, or true to the bool there. */
    size_t field;
    ferry_status (*parse)(char *text, struct arguments *arguments, ferry_error *err);
    char letter;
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
