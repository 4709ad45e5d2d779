#include "os/linux/tool/group_signals.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void answer_queries(int socket, char **words) {
    /* Without the command's name and arguments, or a kill by name would look like a signal to the group. */
    prctl(PR_SET_NAME, "signal-monitor");
    while (words[1])
        words++;
    memset(program_invocation_name, 0, (size_t)(*words + strlen(*words) - program_invocation_name));
    dup2(socket, 0);
    closefrom(1);
    for (int number; read(0, &number, sizeof number) == sizeof number;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        bool is_pending = sigtimedwait(&only, NULL, &(struct timespec){0}) == number;
        send(0, &is_pending, sizeof is_pending, MSG_NOSIGNAL);
    }
    _exit(0);
}

struct fy_group_monitor fy_group_monitor_start(char **words) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct fy_group_monitor){-1, -1};
    pid_t pid = fork();
    if (pid == 0)
        answer_queries(ends[1], words);
    close(ends[1]);
    return (struct fy_group_monitor){pid, ends[0]};
}

bool fy_group_got_signal(struct fy_group_monitor monitor, int number) {
    bool is_pending = false;
    return send(monitor.socket, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
           read(monitor.socket, &is_pending, sizeof is_pending) == sizeof is_pending && is_pending;
}

void fy_group_monitor_stop(struct fy_group_monitor monitor) {
    close(monitor.socket);
    if (monitor.pid > 0 && kill(monitor.pid, SIGKILL) == 0)
        waitpid(monitor.pid, NULL, 0);
}
