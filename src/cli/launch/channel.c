#include "cli/launch/channel.h"

#include "base/base.h"
#include "layer/common/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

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
    closefrom(FIRST_UNUSED);
    struct pollfd polled[] = {{COMMAND, POLLIN, 0},
                              {listen_at(FY_PATH_ADDRESS, key->name), POLLIN, 0},
                              {listen_at(FY_ABSTRACT_ADDRESS, key->name), POLLIN, 0}};
    int failure = polled[2].fd < 0 ? errno : 0;
    send(COMMAND, &failure, sizeof failure, MSG_NOSIGNAL);
    while (TEMP_FAILURE_RETRY(poll(polled, FY_COUNT(polled), -1)) > 0 && !polled[0].revents)
        for (size_t i = 1; i < FY_COUNT(polled); i++)
            if (polled[i].revents)
                answer(polled[i].fd, key, MEMORY);
    struct sockaddr_un path = fy_channel_address(FY_PATH_ADDRESS, key->name);
    unlink(path.sun_path);
    _exit(0);
}

static bool start_server(const struct fy_channel_key *key, struct channel *channel) {
    int ends[2];
    sigset_t all;
    sigset_t before;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    if ((channel->server = fork()) == 0)
        serve(key, channel->memory, ends[1]);
    int failure = channel->server < 0 ? errno : ECHILD;
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    channel->server_socket = ends[0];
    recv(ends[0], &failure, sizeof failure, 0);
    errno = failure;
    return !failure;
}

/* ---- The memory ---- */

/* Sealed, so that no process can shrink it under another's mapping. */
static bool make_memory(struct channel *channel) {
    channel->memory = memfd_create("clferry", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (channel->memory < 0 || ftruncate(channel->memory, (off_t)channel->bytes) != 0 ||
        fcntl(channel->memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return false;
    void *start = mmap(NULL, channel->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, channel->memory, 0);
    channel->start = start == MAP_FAILED ? NULL : start;
    return channel->start;
}

static ferry_status open_parts(struct channel_params params, struct channel *channel, ferry_error *err) {
    struct fy_channel_key key;
    struct rlimit limit;
    char text[64];
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < channel->bytes)
        channel->bytes = limit.rlim_cur;
    if (channel->bytes < params.least_bytes)
        return fy_fail(err, FERRY_FAILED, "the limit on a file's size is too low (see ulimit -f)");
    if (getrandom(&key, sizeof key, 0) != sizeof key || !make_memory(channel))
        return fy_fail(err, FERRY_FAILED, "cannot share memory with the program: %m");
    *(uint64_t *)channel->start = key.proof;
    snprintf(text, sizeof text, "%" PRIx64 "-%" PRIx64 "-%" PRIx64, key.name, key.password, key.proof);
    if (!start_server(&key, channel) || setenv(params.variable, text, 1) != 0)
        return fy_fail(err, FERRY_FAILED, "cannot open a socket to the program: %m");
    return FERRY_OK;
}

ferry_status channel_open(struct channel_params params, struct channel *channel, ferry_error *err) {
    *channel = (struct channel){
        .memory = -1, .bytes = params.most_bytes, .mapped_bytes = params.mapped_bytes, .server_socket = -1};
    unsetenv(params.variable); /* an outer command's */
    ferry_status status = open_parts(params, channel, err);
    if (status != FERRY_OK)
        channel_close(channel);
    return status;
}

void channel_stop(struct channel *channel) {
    if (channel->server_socket >= 0)
        close(channel->server_socket);
    if (channel->server > 0 && kill(channel->server, SIGCONT) == 0)
        waitpid(channel->server, NULL, 0);
    channel->server_socket = channel->server = -1;
}

void channel_close(struct channel *channel) {
    channel_stop(channel);
    if (channel->start)
        munmap(channel->start, channel->mapped_bytes);
    if (channel->memory >= 0) {
        fallocate(channel->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)channel->mapped_bytes,
                  (off_t)channel->bytes);
        close(channel->memory);
    }
    channel->start = NULL;
    channel->memory = -1;
}
