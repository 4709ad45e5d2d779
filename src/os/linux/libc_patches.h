/* Open MPI and UCX overwrite the first instructions of the functions that dlsym gives them, so as to hear of unmapped
 * memory even where the C library calls itself. Given a hook instead, they would miss those calls, and a network card
 * would move old pages. */
#pragma once

#include <stdbool.h>

/* As fy_hook_function, until a library starts to patch the C library. Then `withdrawn`, unless NULL, is called, and
 * later lookups of the name give `*original` again. For at most four functions, from one thread at a time. */
bool fy_hook_until_patched(const char *name, void *replacement, void **original, void (*withdrawn)(void));

bool fy_is_libc_patched(void);
