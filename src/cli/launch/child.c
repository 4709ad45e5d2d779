#include "cli/launch/child.h"

#include "cli/launch/witness.h"
#include "cli/report/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

struct inheritance {
    pid_t parent;
    sigset_t mask;
    struct sigaction on_child;
};

/* A byte in the pipe tells the parent that the program never began. */
static _Noreturn void become(char **words, const struct inheritance *inheritance, int failure_pipe) {
    /* SIGKILL cannot be passed on in any other way. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    if (getppid() == inheritance->parent)
        execvp(words[0], words);
    int cause = errno;
    complain("cannot run \"%s\": %m", words[0]);
    _exit(write(failure_pipe, "", 1) == 1 && cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Adds the signals that came to `received`. */
static int attend(pid_t child, struct witness witness, const sigset_t *signals, sigset_t *received) {
    for (;;) {
        siginfo_t info;
        int status;
        if (sigwaitinfo(signals, &info) < 0)
            continue;
        if (info.si_signo != SIGCHLD) {
            sigaddset(received, info.si_signo);
            if (!witness_saw(witness, info.si_signo) || getpgid(child) != getpgrp())
                kill(child, info.si_signo);
        } else if (waitpid(child, &status, WNOHANG | WUNTRACED) == child) {
            if (!WIFSTOPPED(status))
                return status;
            /* For the shell's job control. A debugger's or a user's SIGSTOP is undone in the child alone. */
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

void reserve_standard_files(void) {
    int file;
    while ((file = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && file <= STDERR_FILENO)
        continue;
    close(file);
}

struct child run_child(char **words) {
    struct inheritance inheritance = {.parent = getpid()};
    sigset_t signals;
    int failure_pipe[2];
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);
    pid_t pid = pipe2(failure_pipe, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0) {
        complain("cannot start a process: %m");
        return (struct child){false, W_EXITCODE(EXIT_CANNOT_RUN, 0)};
    }
    if (pid == 0)
        become(words, &inheritance, failure_pipe[1]);

    close(failure_pipe[1]);
    struct child child = {.has_started = read(failure_pipe[0], &(char){0}, 1) == 0};
    close(failure_pipe[0]);
    drop_inherited_files();
    struct witness witness = witness_start(words);
    /* A signal that was meant for the program stays blocked, or its repetition would cost the report: timeout(1) sends
     * each twice, and people press Ctrl-C more than once. */
    child.status = attend(pid, witness, &signals, &inheritance.mask);
    witness_end(witness);
    /* An output that cannot be written must not end the command before it has passed the status on. */
    sigaddset(&inheritance.mask, SIGPIPE);
    sigaddset(&inheritance.mask, SIGXFSZ);
    signal(SIGTTOU, SIG_IGN);
    for (int number; (number = sigtimedwait(&signals, NULL, &(struct timespec){0})) > 0;)
        sigaddset(&inheritance.mask, number);
    sigdelset(&inheritance.mask, SIGTSTP);
    sigprocmask(SIG_SETMASK, &inheritance.mask, NULL);
    return child;
}

bool has_failed_to_launch(struct child child) {
    return child.status == W_EXITCODE(EXIT_CANNOT_RUN, 0) || child.status == W_EXITCODE(EXIT_NOT_FOUND, 0);
}

int end_like(struct child child) {
    if (!WIFSIGNALED(child.status))
        return WEXITSTATUS(child.status);
    int number = WTERMSIG(child.status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    prctl(PR_SET_DUMPABLE, 0); /* the core that matters is the program's */
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return EXIT_SIGNAL_BASE + number;
}
