/* What include/string.h adds. */
#include <string.h>

char *fy_stpcpy(char *to, const char *from) {
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

char *fy_strcasestr(const char *text, const char *part) {
    for (size_t length = strlen(part); _strnicmp(text, part, length) != 0; text++)
        if (!*text)
            return NULL;
    return (char *)text;
}

const char *fy_strsignal(int number) {
    static const char *const names[] = {[1] = "Hangup",
                                        [2] = "Interrupt",
                                        [3] = "Quit",
                                        [4] = "Illegal instruction",
                                        [5] = "Trace/breakpoint trap",
                                        [6] = "Aborted",
                                        [7] = "Bus error",
                                        [8] = "Floating point exception",
                                        [9] = "Killed",
                                        [11] = "Segmentation fault",
                                        [13] = "Broken pipe",
                                        [14] = "Alarm clock",
                                        [15] = "Terminated"};
    return (size_t)number < sizeof names / sizeof *names && names[number] ? names[number] : "Other signal";
}
