/* How the library outlives FreeLibrary, and meets the end of the process. */
#include "os/windows/system.h"

#include <errno.h>

/* Documented, but in no header. */
__declspec(dllimport) BOOLEAN NTAPI RtlDllShutdownInProgress(void);

bool fy_exit_has_killed_threads(void) {
    return RtlDllShutdownInProgress();
}

/* Threads, exit handlers and a driver's callbacks may all run our code after the program has closed the library. */
__attribute__((constructor)) static void stay_loaded(void) {
    fy_library_keep_loaded((const void *)stay_loaded);
}

/* In a DLL, atexit's handlers run only after the threads have been killed. So the handler goes to the program's own
 * list, in whichever shared C library it uses. Ours is one of the two. */
int fy_at_exit(void (*run)(void)) {
    typedef int adder(void (*)(void));
    adder *const adders[] = {(adder *)fy_loaded_function(L"ucrtbase.dll", "_crt_atexit"),
                             (adder *)fy_loaded_function(L"msvcrt.dll", "atexit")};
    for (size_t i = 0; i < sizeof adders / sizeof *adders; i++)
        if (adders[i] && adders[i](run) != 0)
            return ENOMEM;
    return 0;
}
