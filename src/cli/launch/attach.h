/* Sets the environment up so that a program and its children load one of our layers. */
#pragma once

#include <stdbool.h>

/* In a program, a CLFERRY_ variable that makes no sense could only be ignored. Complains if there is one. */
bool are_settings_sound(void);

/* `layer` is the file's name. Complains and returns false on failure. */
bool attach(const char *layer, bool preloads);
