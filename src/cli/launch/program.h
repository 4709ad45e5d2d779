/* The files that starting a program involves. */
#pragma once

#include "os/os.h"

#include <limits.h>
#include <stdbool.h>

/* The file that execvp would start for `name`. */
bool find_program(const char *name, char path[FY_PATH_BYTES]);

/* Replaces the path of a script by that of the interpreter on its first line. False if it is no script. */
bool find_interpreter(char path[FY_PATH_BYTES]);
