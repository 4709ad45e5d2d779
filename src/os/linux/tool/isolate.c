#include "os/os.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

bool fy_run_isolated(void (*run)(const void *argument, void *result), const void *argument, void *result,
                     size_t result_bytes) {
    void *shared = mmap(NULL, result_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return false;
    fflush(NULL); /* or an exit in the child would write the streams' buffers a second time */
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run(argument, shared);
        _exit(0);
    }
    int status;
    bool has_finished = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    if (has_finished)
        memcpy(result, shared, result_bytes);
    munmap(shared, result_bytes);
    return has_finished;
}
