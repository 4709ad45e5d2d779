/* The command's children. A program runs so that, to its parent, the command looks like the program itself. */
#include "os/linux/kernel.h"
#include "os/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A signal does not say whether it was sent to the command alone, or to its process group and so to the program as
 * well. An idle process in the group can tell: it gets only the second kind. */
struct monitor {
    pid_t pid;
    int socket;
};

static _Noreturn void answer_queries(int socket, char **words) {
    /* Without the command's name and arguments, or a kill by name would look like a signal to the group. */
    prctl(PR_SET_NAME, "signal-monitor");
    while (words[1])
        words++;
    memset(program_invocation_name, 0, (size_t)(*words + strlen(*words) - program_invocation_name));
    dup2(socket, 0);
    fy_closefrom(1);
    for (int number; read(0, &number, sizeof number) == sizeof number;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        bool is_pending = sigtimedwait(&only, NULL, &(struct timespec){0}) == number;
        send(0, &is_pending, sizeof is_pending, MSG_NOSIGNAL);
    }
    _exit(0);
}

/* Call with all signals blocked. */
static struct monitor start_monitor(char **words) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct monitor){-1, -1};
    pid_t pid = fork();
    if (pid == 0)
        answer_queries(ends[1], words);
    close(ends[1]);
    return (struct monitor){pid, ends[0]};
}

/* Whether the monitor has this signal pending, which it then clears. False if the monitor could not start. */
static bool group_got_signal(struct monitor monitor, int number) {
    bool is_pending = false;
    return send(monitor.socket, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
           read(monitor.socket, &is_pending, sizeof is_pending) == sizeof is_pending && is_pending;
}

static void stop_monitor(struct monitor monitor) {
    close(monitor.socket);
    if (monitor.pid > 0 && kill(monitor.pid, SIGKILL) == 0)
        waitpid(monitor.pid, NULL, 0);
}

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
static int forward_signals(pid_t child, struct monitor monitor, const sigset_t *signals, sigset_t *received) {
    for (;;) {
        int status;
        int number = sigwaitinfo(signals, NULL);
        if (number < 0)
            continue;
        if (number != SIGCHLD) {
            sigaddset(received, number);
            if (!group_got_signal(monitor, number) || getpgid(child) != getpgrp())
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
    struct monitor monitor = start_monitor(words);
    int status = forward_signals(pid, monitor, &all, &inheritance.mask);
    stop_monitor(monitor);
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

bool fy_run_isolated(void (*run)(const void *argument, void *result), const void *argument, size_t argument_bytes,
                     void *result, size_t result_bytes) {
    (void)argument_bytes;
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
