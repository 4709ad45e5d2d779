#include "cli/launch/witness.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void testify(int socket, char **words) {
    /* Or a kill by name would look like one of the group. */
    prctl(PR_SET_NAME, "signal-witness");
    while (words[1])
        words++;
    memset(program_invocation_name, 0, (size_t)(*words + strlen(*words) - program_invocation_name));
    dup2(socket, 0);
    closefrom(1);
    for (int number; read(0, &number, sizeof number) == sizeof number;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        bool saw = sigtimedwait(&only, NULL, &(struct timespec){0}) == number;
        send(0, &saw, sizeof saw, MSG_NOSIGNAL);
    }
    _exit(0);
}

struct witness witness_start(char **words) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct witness){-1, -1};
    pid_t pid = fork();
    if (pid == 0)
        testify(ends[1], words);
    close(ends[1]);
    return (struct witness){pid, ends[0]};
}

bool witness_saw(struct witness witness, int number) {
    bool saw = false;
    return send(witness.socket, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
           read(witness.socket, &saw, sizeof saw) == sizeof saw && saw;
}

void witness_end(struct witness witness) {
    close(witness.socket);
    if (witness.pid > 0 && kill(witness.pid, SIGKILL) == 0)
        waitpid(witness.pid, NULL, 0);
}
