#include "layer/attach/drivers.h"

#include "base/base.h"
#include "driver/opencl_11.h"

#include <string.h>

/* Those that name an object by which their driver is known. */
#define PATCHED_CALLS(X) \
    FY_OBJECT_CALLS(X) X(void *, clGetExtensionFunctionAddressForPlatform, cl_platform_id, const char *)

/* FY_UNWRAPPED_CALLS, as far as they do. */
#define QUERIES(X) FY_QUERY(X, clGetPlatformInfo, cl_platform_id) FY_QUERY(X, clGetDeviceInfo, cl_device_id)

_Atomic(const cl_icd_dispatch *) fy_layers[FY_LEVELS];

static struct driver {
    cl_icd_dispatch *table;
    cl_icd_dispatch original;
    const char *failure;
} drivers[16];
static atomic_size_t driver_count; /* raised with release before the table is patched, and read with acquire */

/* cl_khr_icd: every object begins with its driver's table. */
static cl_icd_dispatch *table_of(const void *object) {
    return *(cl_icd_dispatch *const *)object;
}

static const cl_icd_dispatch *original_of(const void *object) {
    size_t index = atomic_load_explicit(&driver_count, memory_order_acquire) - 1;
    while (index && drivers[index].table != table_of(object))
        index--;
    return &drivers[index].original;
}

static const void *first_event(const cl_event *list) {
    return *list;
}

/* A call's first argument, except in clWaitForEvents. Every branch has to compile for every type. */
/* clang-format off */
#define PICK_OBJECT(a, b, ...) \
    _Generic(a, cl_uint: first_event(_Generic(b, const cl_event *: (b), default: NULL)), default: (a))
/* clang-format on */
#define APPLY(macro, ...) macro(__VA_ARGS__)
#define OBJECT(...) APPLY(PICK_OBJECT, FY_ARGUMENTS(__VA_ARGS__), 0, 0)

/* Whether this thread is taking a call from the lowest layer to the driver. It goes through the driver's table, as from
 * a loader, since the pin cache may have put its own hooks over ours. What those call stays below the layers too. */
static _Thread_local bool descending;

static void restore(const bool *outer) {
    descending = *outer;
}

#define SET_DESCENDING(value)                                          \
    __attribute__((cleanup(restore), unused)) bool outer = descending; \
    descending = (value)

#define TRY_LAYER(level, name, ...)                                                                    \
    const cl_icd_dispatch *at_##level = atomic_load_explicit(&fy_layers[level], memory_order_acquire); \
    if (at_##level && at_##level->name)                                                                \
    return at_##level->name(FY_ARGUMENTS(__VA_ARGS__))

#define DEFINE_CALL(result, name, ...)                                            \
    static result CL_API_CALL hook_##name(FY_PARAMETERS(__VA_ARGS__)) {           \
        if (!descending) {                                                        \
            TRY_LAYER(FY_RECORDER, name, __VA_ARGS__);                            \
            TRY_LAYER(FY_ACCELERATOR, name, __VA_ARGS__);                         \
        }                                                                         \
        SET_DESCENDING(false);                                                    \
        return original_of(OBJECT(__VA_ARGS__))->name(FY_ARGUMENTS(__VA_ARGS__)); \
    }                                                                             \
    static result CL_API_CALL to_driver_##name(FY_PARAMETERS(__VA_ARGS__)) {      \
        SET_DESCENDING(true);                                                     \
        return table_of(OBJECT(__VA_ARGS__))->name(FY_ARGUMENTS(__VA_ARGS__));    \
    }                                                                             \
    static result CL_API_CALL to_accelerator_##name(FY_PARAMETERS(__VA_ARGS__)) { \
        TRY_LAYER(FY_ACCELERATOR, name, __VA_ARGS__);                             \
        return to_driver_##name(FY_ARGUMENTS(__VA_ARGS__));                       \
    }
PATCHED_CALLS(DEFINE_CALL)

#define DEFINE_QUERY(result, name, ...)                                                     \
    static result CL_API_CALL to_driver_##name(FY_PARAMETERS(__VA_ARGS__)) {                \
        return first ? table_of(first)->name(FY_ARGUMENTS(__VA_ARGS__)) : CL_INVALID_VALUE; \
    }
QUERIES(DEFINE_QUERY)

#define TO_DRIVER(result, name, ...) .name = to_driver_##name,
#define TO_ACCELERATOR(result, name, ...) .name = to_accelerator_##name,
const cl_icd_dispatch fy_below[FY_LEVELS] = {[FY_RECORDER] = {PATCHED_CALLS(TO_ACCELERATOR) QUERIES(TO_DRIVER)},
                                             [FY_ACCELERATOR] = {PATCHED_CALLS(TO_DRIVER) QUERIES(TO_DRIVER)}};

/* A driver's table may end with the calls of its own version. 0 before OpenCL 1.1. */
static size_t table_bytes(cl_platform_id platform) {
    char version[256] = "";
    table_of(platform)->clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
    long number = fy_version_number(version);
    return number >= 30   ? sizeof(cl_icd_dispatch)
           : number >= 21 ? offsetof(cl_icd_dispatch, clSetProgramReleaseCallback)
           : number >= 20 ? offsetof(cl_icd_dispatch, clGetKernelSubGroupInfoKHR)
           : number >= 12 ? offsetof(cl_icd_dispatch, clGetDeviceIDsFromD3D11KHR)
           : number >= 11 ? offsetof(cl_icd_dispatch, clCreateSubDevicesEXT)
                          : 0;
}

const char *fy_patch_driver(cl_platform_id platform) {
    static const struct {
        size_t offset;
        void *hook;
    } hooks[] = {
#define LIST(result, name, ...) {offsetof(cl_icd_dispatch, name), (void *)hook_##name},
        PATCHED_CALLS(LIST)};
    size_t count = atomic_load_explicit(&driver_count, memory_order_relaxed);
    for (size_t i = 0; i < count; i++)
        if (drivers[i].table == table_of(platform))
            return drivers[i].failure;
    size_t bytes = table_bytes(platform);
    if (!bytes || count == FY_COUNT(drivers))
        return bytes ? "there are more than 16 drivers" : "its OpenCL is older than 1.1";
    struct driver *driver = &drivers[count];
    driver->table = table_of(platform);
    memcpy(&driver->original, driver->table, bytes);
    atomic_store_explicit(&driver_count, count + 1, memory_order_release);
    for (size_t i = 0; i < FY_COUNT(hooks) && !driver->failure; i++) {
        void **slot = (void **)((char *)driver->table + hooks[i].offset);
        if (hooks[i].offset < bytes && *slot && !fy_patch_pointer(slot, hooks[i].hook))
            driver->failure = "its dispatch table cannot be made writable";
    }
    return driver->failure;
}
