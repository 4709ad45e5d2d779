/* Adds the functions that Windows' C libraries lack. Their symbols have our prefix, since a program that links the
 * static library may bring its own. */
#pragma once
#pragma GCC system_header

#include_next <string.h>

#define stpcpy fy_stpcpy
#define strcasestr fy_strcasestr
#define strsignal fy_strsignal

char *fy_stpcpy(char *to, const char *from);
char *fy_strcasestr(const char *text, const char *part);

/* For Linux's numbers, which a trace has. */
const char *fy_strsignal(int number);
