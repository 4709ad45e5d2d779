#include "check.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

_Thread_local ferry_error err;
_Thread_local const char *doing;
_Thread_local uint64_t doing_seed;
void (*last_words)(void);

/* Exit handlers are left out, since other threads are still at work. */
void give_up(const char *file, int line, const char *format, ...) {
    fflush(stdout);
    fprintf(stderr, "%s:%d: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (doing)
        fprintf(stderr, " (%s, seed %" PRIu64 ")", doing, doing_seed);
    fputc('\n', stderr);
    if (last_words)
        last_words();
    _Exit(1);
}

static char scratch[] = P_tmpdir "/clferry-faults-XXXXXX";
static pid_t scratch_owner;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch(void) {
    if (scratch_owner == getpid())
        nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void) {
    if (!scratch_owner) {
        REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0, "cannot make %s", scratch);
        scratch_owner = getpid();
    }
    return scratch;
}
