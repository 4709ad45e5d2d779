#include "driver/serial_commands.h"

#include "driver/calls.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct serial_device {
    cl_device_id id;
    fy_mutex lock;
    struct serial_device *next;
};

static cl_icd_dispatch driver;
static const cl_icd_dispatch *patched;
static _Atomic(struct serial_device *) devices; /* a list that only grows, with release; read with acquire */

static _Thread_local bool is_in_command, has_had_lock;

static struct serial_device *find(cl_device_id id) {
    struct serial_device *device = atomic_load_explicit(&devices, memory_order_acquire);
    while (device && device->id != id)
        device = device->next;
    return device;
}

/* NULL if it took no lock. A callback that runs within a command takes none, so no thread holds two. */
static struct serial_device *enter(cl_command_queue queue) {
    cl_device_id id = NULL;
    if (!is_in_command)
        driver.clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL);
    struct serial_device *device = find(id);
    if (device) {
        fy_mutex_lock(&device->lock);
        is_in_command = has_had_lock = true;
    }
    return device;
}

static void leave(struct serial_device *device) {
    if (!device)
        return;
    is_in_command = false;
    fy_mutex_unlock(&device->lock);
}

#define SERIAL_CALLS(X)                                                  \
    FY_COMMANDS(X)                                                       \
    FY_MAP(X, clEnqueueMapBuffer, size_t, size_t)                        \
    FY_MAP(X, clEnqueueMapImage, fy_sizes, fy_sizes, size_t *, size_t *) \
    X(cl_int, clFlush, cl_command_queue)

#define DEFINE(result, name, ...)                                         \
    static result CL_API_CALL serial_##name(FY_PARAMETERS(__VA_ARGS__)) { \
        struct serial_device *device = enter(first);                      \
        result answer = driver.name(FY_ARGUMENTS(__VA_ARGS__));           \
        leave(device);                                                    \
        return answer;                                                    \
    }
SERIAL_CALLS(DEFINE)

static const char *patch(cl_icd_dispatch *table) {
    struct fy_memory_area mapping;
    if (patched)
        return table == patched ? NULL : "another copy of PoCL is in use";
    /* Under Wine the table is that of a driver for Linux. */
    if (FY_IS_WINDOWS || !fy_mapping_of(table, sizeof(void *), &mapping) || !mapping.is_writable)
        return "the driver's dispatch table cannot be patched";
    fy_library_keep_loaded(&driver);
    patched = table;
    driver.clGetCommandQueueInfo = table->clGetCommandQueueInfo;
    /* The fence publishes the old entry to a thread that finds the new one. */
#define PATCH(result, name, ...)                   \
    if ((driver.name = table->name)) {             \
        atomic_thread_fence(memory_order_release); \
        table->name = serial_##name;               \
    }
    SERIAL_CALLS(PATCH)
    return NULL;
}

static const char *add_device(cl_device_id id) {
    struct serial_device *device = malloc(sizeof *device);
    if (!device)
        return "there is no memory for a lock";
    *device = (struct serial_device){.id = id, .next = atomic_load_explicit(&devices, memory_order_relaxed)};
    fy_mutex_init(&device->lock);
    atomic_store_explicit(&devices, device, memory_order_release);
    return NULL;
}

bool fy_needs_serial_commands(const char *platform_name, const char *device_name) {
    /* It has the second name from PoCL 4 on. The CPU's model follows. */
    return !strcmp(platform_name, "Portable Computing Language") &&
           (strstr(device_name, "basic") == device_name || strstr(device_name, "cpu-minimal") == device_name);
}

const char *fy_serialise_commands(const cl_icd_dispatch *cl, cl_command_queue queue, cl_device_id id) {
    static fy_mutex lock = FY_MUTEX_INIT;
    cl_platform_id platform = NULL;
    char extensions[1024] = "";
    cl->clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    cl->clGetPlatformInfo(platform, CL_PLATFORM_EXTENSIONS, sizeof extensions - 1, extensions, NULL);
    /* With this extension, every object begins with its driver's table. */
    if (!strstr(extensions, "cl_khr_icd"))
        return "the driver has no dispatch table";
    fy_mutex_lock(&lock);
    const char *failure = patch(*(cl_icd_dispatch **)queue);
    if (!failure && !find(id))
        failure = add_device(id);
    fy_mutex_unlock(&lock);
    if (failure)
        return failure;
    has_had_lock = false;
    cl->clFlush(queue);
    return has_had_lock || is_in_command ? NULL : "the loader does not call through the driver's dispatch table";
}
