/* Every call that the library links to and driver.c lacks. */
#include "driver/dispatch.h"

#include <stdio.h>
#include <stdlib.h>

#define REFUSE(name)                                               \
    __attribute__((weak)) void refuse_##name(void) __asm__(#name); \
    void refuse_##name(void) {                                     \
        fputs("the board's driver lacks " #name "\n", stderr);     \
        abort();                                                   \
    }
FY_REQUIRED_CALLS(REFUSE)
