/* A wrapper for each OpenCL call that the library or a layer makes. */
#include "../check.h"
#include "inject.h"

#include "device/caps.h"
#include "driver/calls.h"

#include <stdatomic.h>

/* Those that no layer wraps, in the form of driver/calls.h. */
#define OTHER_CALLS(X)                                                                            \
    X(cl_int, clGetPlatformIDs, cl_uint, cl_platform_id *, cl_uint *)                             \
    X(cl_int, clGetPlatformInfo, cl_platform_id, cl_platform_info, size_t, void *, size_t *)      \
    X(cl_int, clGetDeviceIDs, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *) \
    X(cl_int, clGetDeviceInfo, cl_device_id, cl_device_info, size_t, void *, size_t *)

/* Those that are looked up by name. */
#define EXTENSION_CALLS(X)                                                                                \
    X(cl_mem, clCreateBufferNV, cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *)          \
    X(cl_mem, clImportMemoryARM, cl_context, cl_mem_flags, const intptr_t *, void *, size_t, cl_int *)    \
    X(cl_int, clEnqueueAcquireExternalMemObjectsKHR, cl_command_queue, cl_uint, const cl_mem *, FY_WAITS) \
    X(cl_int, clEnqueueReleaseExternalMemObjectsKHR, cl_command_queue, cl_uint, const cl_mem *, FY_WAITS)

#define TABLE_CALLS(X) FY_WRAPPED_CALLS(X) OTHER_CALLS(X)

#define FAILURE CL_OUT_OF_RESOURCES

static atomic_long objects, mappings;

long held_objects(void) {
    return objects;
}

long held_mappings(void) {
    return mappings;
}

/* A call, and those of its arguments that matter here. */
struct call {
    const char *name;
    cl_command_queue queue;
    cl_mem mem;
    void *pointer;
    cl_event *event;
    cl_int *code; /* where it reports, if its result is an object */
    bool blocks;
    bool runs, fails;
};

#define DECLARE_REAL(result, name, ...) static result(CL_API_CALL *real_##name)(__VA_ARGS__);
TABLE_CALLS(DECLARE_REAL)
EXTENSION_CALLS(DECLARE_REAL)

static bool is(const struct call *call, const char *prefix) {
    return !strncmp(call->name, prefix, strlen(prefix));
}

/* A lost device still answers questions, and takes commands that nobody waits for. A map has to yield an address. */
static void lose(struct call *call) {
    bool is_dropped = is(call, "clEnqueueRead") || is(call, "clEnqueueWrite") || is(call, "clEnqueueCopy");
    call->fails = call->blocks || is(call, "clFinish") || is(call, "clCreate") || is(call, "clSVMAlloc");
    call->runs = is(call, "clFinish") || (!call->fails && !is_dropped);
    if (is_dropped && !call->fails)
        CL(real_clEnqueueMarkerWithWaitList(call->queue, 0, NULL, call->event));
}

/* A driver that could not unmap a buffer still frees it in the end. The one below has to be told. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call refused_unmaps[32];
static size_t refused_count;

/* With the lock held. Those of `mem` and `pointer`, where NULL stands for any. */
static void end_refused_unmaps(cl_mem mem, const void *pointer, bool are_due) {
    for (size_t i = refused_count; i--;) {
        struct call unmap = refused_unmaps[i];
        if ((mem && unmap.mem != mem) || (pointer && unmap.pointer != pointer))
            continue;
        if (are_due) {
            real_clEnqueueUnmapMemObject(unmap.queue, unmap.mem, unmap.pointer, 0, NULL, NULL);
            real_clFinish(unmap.queue);
        }
        real_clReleaseMemObject(unmap.mem);
        real_clReleaseCommandQueue(unmap.queue);
        refused_unmaps[i] = refused_unmaps[--refused_count];
    }
}

/* The product has given up on an unmap once it releases the buffer or maps it again. */
static void track_unmaps(const struct call *call) {
    bool unmaps = is(call, "clEnqueueUnmap");
    if (!unmaps && !is(call, "clReleaseMemObject") && !(is(call, "clEnqueueMapBuffer") && call->runs))
        return;
    pthread_mutex_lock(&lock);
    end_refused_unmaps(call->mem, call->pointer, !unmaps);
    if (unmaps && call->fails) {
        REQUIRE(refused_count < FY_COUNT(refused_unmaps), "too many unmaps have failed");
        real_clRetainMemObject(call->mem);
        real_clRetainCommandQueue(call->queue);
        refused_unmaps[refused_count++] = *call;
    }
    pthread_mutex_unlock(&lock);
}

void catch_up_on_unmaps(void) {
    pthread_mutex_lock(&lock);
    end_refused_unmaps(NULL, NULL, true);
    pthread_mutex_unlock(&lock);
}

static void decide(struct call *call) {
    call->fails = !is(call, "clSVMFree") && is_due(DRIVER, call->name);
    call->runs = !call->fails;
    if (!call->fails)
        return;
    enum mode mode = current_fault().mode;
    if (mode == DEVICE_LOST)
        lose(call);
    /* Nobody could make up for a release that does nothing. A wait that fails once has not waited, but a driver that
     * can no longer wait has stopped its commands, and so lets go of those that wait for a user event. */
    else
        call->runs =
            (is(call, "clRelease")) ||
            (mode != ONCE && (is(call, "clFinish") || is(call, "clWaitForEvents") || is(call, "clSetUserEventStatus")));
}

static void count(const struct call *call, bool succeeded) {
    if (is(call, "clRelease") || is(call, "clSVMFree"))
        objects--;
    if (!succeeded)
        return;
    objects += is(call, "clCreate") || is(call, "clImport") || is(call, "clRetain") || is(call, "clSVMAlloc");
    objects += call->event != NULL;
    mappings += is(call, "clEnqueueMap") - is(call, "clEnqueueUnmap");
}

/* Each argument is offered to these. A cl_bool is a cl_uint, and is the third argument where it means "blocking". */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define PICK(type, value, otherwise) _Generic((value), type : (value), default : (otherwise))
#define NOTE(type, value)                                                                                      \
    (call.mem = PICK(cl_mem, value, call.mem), call.pointer = PICK(void *, value, call.pointer),               \
     call.queue = PICK(cl_command_queue, value, call.queue), call.event = PICK(cl_event *, value, call.event), \
     call.code = PICK(cl_int *, value, call.code),                                                             \
     call.blocks |= ++place == 3 && may_block(&call) && PICK(cl_bool, value, 0))

static bool may_block(const struct call *call) {
    return is(call, "clEnqueueRead") || is(call, "clEnqueueWrite") || is(call, "clEnqueueMap");
}

#define BEGIN(name_, ...)                \
    struct call call = {.name = #name_}; \
    int place = 0;                       \
    FY_EACH(NOTE, __VA_ARGS__);          \
    decide(&call);                       \
    track_unmaps(&call)

static cl_int conclude_code(const struct call *call, cl_int code) {
    count(call, code == CL_SUCCESS && !call->fails);
    return call->fails ? FAILURE : code;
}

static void *conclude_object(const struct call *call, void *object) {
    count(call, object != NULL);
    if (call->fails && call->code)
        *call->code = FAILURE;
    return object;
}

/* clSVMFree has no result, so it gets one here. */
#define RESULT_OF(expression) \
    _Generic((__typeof__(expression) *)NULL, void * : ((expression), 0), default : (expression))
#define CONCLUDE(value) _Generic((value), cl_int : conclude_code, default : conclude_object)(&call, value)

#define DEFINE(result, name, ...)                                                                                 \
    static result CL_API_CALL fail_##name(FY_PARAMETERS(__VA_ARGS__)) {                                           \
        BEGIN(name, __VA_ARGS__);                                                                                 \
        return __extension__(result) CONCLUDE(call.runs ? RESULT_OF(real_##name(FY_ARGUMENTS(__VA_ARGS__))) : 0); \
    }
TABLE_CALLS(DEFINE)
EXTENSION_CALLS(DEFINE)

static cl_int CL_API_CALL get_event_info(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fail_clGetEventInfo(event, what, room, to, needed);
    struct fault fault = current_fault();
    bool is_lost = fault.mode == DEVICE_LOST && *fault.call;
    if (code == CL_SUCCESS && is_lost && what == CL_EVENT_COMMAND_EXECUTION_STATUS && *(cl_int *)to == CL_COMPLETE)
        *(cl_int *)to = FAILURE;
    return code;
}

static void *CL_API_CALL get_extension(cl_platform_id platform, const char *name) {
    bool is_refused = is_due(DRIVER, "clGetExtensionFunctionAddressForPlatform");
    void *function = is_refused ? NULL : real_clGetExtensionFunctionAddressForPlatform(platform, name);
#define OFFER(result, call, ...)                         \
    if (function && !strcmp(name, #call)) {              \
        real_##call = (__typeof__(real_##call))function; \
        return (void *)fail_##call;                      \
    }
    EXTENSION_CALLS(OFFER)
    return function;
}

void inject_into(cl_icd_dispatch *table) {
    const cl_icd_dispatch before = *table;
#define INSTALL(result, name, ...) table->name = (real_##name = table->name) ? fail_##name : NULL;
    TABLE_CALLS(INSTALL)
    table->clGetEventInfo = get_event_info;
    table->clGetExtensionFunctionAddressForPlatform = get_extension;
#define CHECK(name) REQUIRE(!before.name || table->name != before.name, "add " #name " to OTHER_CALLS");
    FY_REQUIRED_CALLS(CHECK)
    FY_OPTIONAL_CALLS(CHECK)
    FY_UNWRAPPED_CALLS(CHECK)
}
