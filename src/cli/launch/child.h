/* Runs a program so that, to its parent, the command looks like the program itself. */
#pragma once

#include <stdbool.h>

struct child {
    bool has_started;
    int status; /* as waitpid gives it */
};

/* Call before opening any file, which would otherwise take the place of a closed standard stream. The program still
 * finds that closed. */
void reserve_standard_files(void);

/* Passes signals on until the program ends. Afterwards the command has no standard input or output. */
struct child run_child(char **words);

/* Whether its status is the one by which a shell, env or the dynamic linker says that it could not start a program. */
bool has_failed_to_launch(struct child child);

/* Returns the child's exit status, or dies of its signal. */
int end_like(struct child child);
