/* The command's end of a channel: a memfd, and a process that hands it to the layers. */
#include "os/linux/guest/channel.h"

#include "os/linux/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- The server ---- */

/* Any user may connect, since the program may change its own. The password keeps the others out. */
static int listen_at(enum fy_address_kind kind, uint64_t name) {
    struct sockaddr_un address = fy_channel_address(kind, name);
    int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    return bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 ? listener : -1;
}

static void answer(int listener, const struct fy_channel_key *key, int memory) {
    uint64_t password;
    int client = fy_channel_receive(listener, &password);
    if (client < 0)
        return;
    if (password == key->password && fcntl(client, F_SETFL, O_NONBLOCK) == 0)
        fy_channel_send(client, NULL, 0, memory);
    close(client);
}

/* In a session of its own, so that it answers while the job is stopped, and removes its path if the job is killed.
 * Its first word to the command is 0 or an errno value. */
static _Noreturn void serve(const struct fy_channel_key *key, int memory, int command) {
    enum { MEMORY, COMMAND, FIRST_UNUSED };
    setsid();
    prctl(PR_SET_NAME, "results-server");
    umask(0);
    dup2(memory, MEMORY);
    dup2(command, COMMAND);
    fy_closefrom(FIRST_UNUSED);
    struct pollfd polled[] = {{COMMAND, POLLIN, 0},
                              {listen_at(FY_PATH_ADDRESS, key->name), POLLIN, 0},
                              {listen_at(FY_ABSTRACT_ADDRESS, key->name), POLLIN, 0}};
    int failure = polled[2].fd < 0 ? errno : 0;
    send(COMMAND, &failure, sizeof failure, MSG_NOSIGNAL);
    while (FY_RETRY(poll(polled, sizeof polled / sizeof *polled, -1)) > 0 && !polled[0].revents)
        for (size_t i = 1; i < sizeof polled / sizeof *polled; i++)
            if (polled[i].revents)
                answer(polled[i].fd, key, MEMORY);
    struct sockaddr_un path = fy_channel_address(FY_PATH_ADDRESS, key->name);
    unlink(path.sun_path);
    _exit(0);
}

static bool start_server(const struct fy_channel_key *key, struct fy_channel_handles *handles) {
    int ends[2];
    sigset_t all;
    sigset_t before;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if ((handles->server = fork()) == 0)
        serve(key, handles->memory, ends[1]);
    int failure = handles->server < 0 ? errno : ECHILD;
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    handles->server_socket = ends[0];
    recv(ends[0], &failure, sizeof failure, 0);
    errno = failure;
    return !failure;
}

/* ---- The memory ---- */

/* Sealed, so that no process can shrink it under another's mapping. A memfd's substitute takes no seals, and its file
 * system may fill up, so there the part that everyone stores to gets its pages now. */
static bool make_memory(struct fy_channel *channel) {
    int memory = channel->handles.memory = fy_memfd_create("clferry", FY_MFD_ALLOW_SEALING);
    if (memory < 0 || ftruncate(memory, (off_t)channel->bytes) != 0)
        return false;
    if (fcntl(memory, FY_F_ADD_SEALS, FY_F_SEAL_SHRINK | FY_F_SEAL_GROW | FY_F_SEAL_SEAL) != 0 &&
        fallocate(memory, FY_FALLOC_FL_KEEP_SIZE, 0, (off_t)channel->mapped_bytes) != 0 && errno != EOPNOTSUPP)
        return false;
    void *start = mmap(NULL, channel->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    channel->start = start == MAP_FAILED ? NULL : start;
    return channel->start;
}

static bool fail(struct fy_channel *channel, const char *what, const char *cause) {
    snprintf(channel->failure, sizeof channel->failure, "%s%s", what, cause);
    fy_channel_close(channel);
    return false;
}

bool fy_channel_open(struct fy_channel_params params, struct fy_channel *channel) {
    struct fy_channel_key key;
    struct rlimit limit;
    char text[64];
    *channel =
        (struct fy_channel){.bytes = params.most_bytes, .mapped_bytes = params.mapped_bytes, .handles = {-1, -1, -1}};
    unsetenv(params.variable); /* an outer command's */
    /* The limit on a file's size applies to a memfd too. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < channel->bytes)
        channel->bytes = limit.rlim_cur;
    if (channel->bytes < params.least_bytes)
        return fail(channel, "the limit on a file's size is too low (see ulimit -f)", "");
    if (!fy_getrandom(&key, sizeof key, 0) || !make_memory(channel))
        return fail(channel, "cannot share memory with the program: ", strerror(errno));
    *(uint64_t *)channel->start = key.proof;
    snprintf(text, sizeof text, "%" PRIx64 "-%" PRIx64 "-%" PRIx64, key.name, key.password, key.proof);
    if (!start_server(&key, &channel->handles) || setenv(params.variable, text, 1) != 0)
        return fail(channel, "cannot open a socket to the program: ", strerror(errno));
    return true;
}

bool fy_channel_read(const struct fy_channel *channel, uint64_t offset, void *to, size_t bytes) {
    return pread(channel->handles.memory, to, bytes, (off_t)offset) == (ssize_t)bytes;
}

void fy_channel_stop(struct fy_channel *channel) {
    struct fy_channel_handles *handles = &channel->handles;
    if (handles->server_socket >= 0)
        close(handles->server_socket);
    if (handles->server > 0 && kill(handles->server, SIGCONT) == 0)
        waitpid(handles->server, NULL, 0);
    handles->server_socket = handles->server = -1;
}

void fy_channel_close(struct fy_channel *channel) {
    int memory = channel->handles.memory;
    fy_channel_stop(channel);
    if (channel->start)
        munmap(channel->start, channel->mapped_bytes);
    if (memory >= 0) {
        fallocate(memory, FY_FALLOC_FL_PUNCH_HOLE | FY_FALLOC_FL_KEEP_SIZE, (off_t)channel->mapped_bytes,
                  (off_t)channel->bytes);
        close(memory);
    }
    channel->start = NULL;
    channel->handles.memory = -1;
}
