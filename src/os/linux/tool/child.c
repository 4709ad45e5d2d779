/* Runs a program so that, to its parent, the command looks like the program itself. */
#include "os/linux/tool/group_signals.h"
#include "os/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the command was started with, and has changed since. */
struct inheritance {
    pid_t parent;
    sigset_t mask;
    struct sigaction on_child;
};

/* The pipe closes on exec, or else takes the errno value. */
static _Noreturn void exec_program(char **words, const struct inheritance *inheritance, int failure_pipe) {
    /* SIGKILL cannot be forwarded in any other way. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    if (getppid() == inheritance->parent)
        execvp(words[0], words);
    int cause = errno;
    _exit(write(failure_pipe, &cause, sizeof cause) > 0 && cause == ENOENT ? FY_EXIT_NOT_FOUND : FY_EXIT_CANNOT_RUN);
}

/* Returns the child's wait status, and adds the signals that came meanwhile to `received`. */
static int forward_signals(pid_t child, struct fy_group_monitor monitor, const sigset_t *signals, sigset_t *received) {
    for (;;) {
        int status;
        int number = sigwaitinfo(signals, NULL);
        if (number < 0)
            continue;
        if (number != SIGCHLD) {
            sigaddset(received, number);
            if (!fy_group_got_signal(monitor, number) || getpgid(child) != getpgrp())
                kill(child, number);
        } else if (waitpid(child, &status, WNOHANG | WUNTRACED) == child) {
            if (!WIFSTOPPED(status))
                return status;
            /* The command stops too, for the shell's job control. Not after SIGSTOP: whoever sent that will continue
             * only the child. */
            if (WSTOPSIG(status) != SIGSTOP)
                raise(SIGSTOP);
        }
    }
}

/* Or the other end of a pipe would not see the program close it. */
static void drop_inherited_files(void) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
    /* The command's own are the ones that close on exec. */
    DIR *files = opendir("/proc/self/fd");
    for (const struct dirent *entry; files && (entry = readdir(files));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > STDERR_FILENO && fcntl(file, F_GETFD) == 0)
            close(file);
    }
    if (files)
        closedir(files);
}

void fy_reserve_standard_files(void) {
    int file;
    while ((file = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && file <= STDERR_FILENO)
        continue;
    close(file);
}

/* Unblocks signals for the time after the program, in which the command writes its reports. Those that were meant for
 * the program stay blocked: timeout(1) sends each twice, and people press Ctrl-C more than once. */
static void unblock_signals(const sigset_t *all, sigset_t *blocked) {
    /* An output that cannot be written must not end the command before it has passed the status on. */
    sigaddset(blocked, SIGPIPE);
    sigaddset(blocked, SIGXFSZ);
    signal(SIGTTOU, SIG_IGN);
    for (int number; (number = sigtimedwait(all, NULL, &(struct timespec){0})) > 0;)
        sigaddset(blocked, number);
    sigdelset(blocked, SIGTSTP);
    sigprocmask(SIG_SETMASK, blocked, NULL);
}

struct fy_child fy_run_program(char **words) {
    struct inheritance inheritance = {.parent = getpid()};
    sigset_t all;
    int failure_pipe[2];
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);
    pid_t pid = pipe2(failure_pipe, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        return (struct fy_child){errno, FY_EXIT_CANNOT_RUN, 0};
    if (pid == 0)
        exec_program(words, &inheritance, failure_pipe[1]);

    int start_error;
    close(failure_pipe[1]);
    if (read(failure_pipe[0], &start_error, sizeof start_error) <= 0)
        start_error = 0;
    close(failure_pipe[0]);
    drop_inherited_files();
    struct fy_group_monitor monitor = fy_group_monitor_start(words);
    int status = forward_signals(pid, monitor, &all, &inheritance.mask);
    fy_group_monitor_stop(monitor);
    unblock_signals(&all, &inheritance.mask);
    return WIFSIGNALED(status) ? (struct fy_child){start_error, 0, WTERMSIG(status)}
                               : (struct fy_child){start_error, WEXITSTATUS(status), 0};
}

int fy_die_of_signal(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0); /* the core that matters is the program's */
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number; /* as a shell would */
}
