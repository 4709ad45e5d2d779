/* The command's end of a channel: a file mapping with a random name, which the user's own processes may open. */
#include "os/windows/system.h"

#include <inttypes.h>
#include <string.h>

static bool fail(struct fy_channel *channel) {
    snprintf(channel->failure, sizeof channel->failure, "cannot share memory with the program: Windows error %lu",
             GetLastError());
    fy_channel_close(channel);
    return false;
}

bool fy_channel_open(struct fy_channel_params params, struct fy_channel *channel) {
    uint64_t key[2];
    char name[64];
    wchar_t wide[sizeof name];
    *channel =
        (struct fy_channel){.bytes = params.most_bytes < params.least_bytes ? params.least_bytes : params.most_bytes,
                            .mapped_bytes = params.mapped_bytes};
    fy_setenv(params.variable, NULL); /* an outer command's */
    if (!fy_store_random(key, sizeof key))
        return fail(channel);
    snprintf(name, sizeof name, "Local\\clferry-%016" PRIx64 "%016" PRIx64, key[0], key[1]);
    fy_widen(name, wide, sizeof name);
    HANDLE memory = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE | SEC_RESERVE,
                                       (DWORD)(channel->bytes >> 32), (DWORD)channel->bytes, wide);
    channel->handles.memory = (fy_descriptor)memory;
    if (!memory || !(channel->start = MapViewOfFile(memory, FILE_MAP_READ | FILE_MAP_WRITE, 0, 0, 0)) ||
        !fy_channel_commit(channel->start, channel->mapped_bytes) || !fy_setenv(params.variable, name))
        return fail(channel);
    return true;
}

/* A process may have died between taking pages and committing them. */
bool fy_channel_read(const struct fy_channel *channel, uint64_t offset, void *to, size_t bytes) {
    if (offset > channel->bytes || bytes > channel->bytes - offset)
        return false;
    char *from = (char *)channel->start + offset;
    return fy_channel_commit(from, bytes) && memcpy(to, from, bytes);
}

void fy_channel_stop(struct fy_channel *channel) {
    if (channel->handles.memory)
        CloseHandle(fy_handle_of(channel->handles.memory));
    channel->handles.memory = 0;
}

/* Shared pages cannot be decommitted. They go with the last process that has them. */
void fy_channel_close(struct fy_channel *channel) {
    fy_channel_stop(channel);
    if (channel->start)
        UnmapViewOfFile(channel->start);
    channel->start = NULL;
}
