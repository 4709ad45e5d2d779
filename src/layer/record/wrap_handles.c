/* Contexts, events, retains and releases. A release is logged before it is made, since another thread may get the same
 * handle at once. */
#include "layer/record/callbacks.h"
#include "layer/record/command.h"
#include "layer/record/earlier.h"
#include "layer/record/library.h"
#include "layer/record/objects.h"
#include "layer/record/read_back.h"
#include "layer/record/wrappers.h"

#define DEFINE_RETAIN(name, Type, type)                                   \
    cl_int fy_wrap_##name(Type handle) {                                  \
        cl_int code = fy_next.name(handle);                               \
        if (code == CL_SUCCESS)                                           \
            fy_log_handle(fy_call_begin(false), handle, type, FY_RETAIN); \
        return code;                                                      \
    }
#define DEFINE_RELEASE(name, Type, type)                               \
    cl_int fy_wrap_##name(Type handle) {                               \
        fy_log_handle(fy_call_begin(false), handle, type, FY_RELEASE); \
        return fy_next.name(handle);                                   \
    }
DEFINE_RETAIN(clRetainContext, cl_context, FY_CONTEXT)
DEFINE_RELEASE(clReleaseContext, cl_context, FY_CONTEXT)
DEFINE_RETAIN(clRetainKernel, cl_kernel, FY_KERNEL)
DEFINE_RELEASE(clReleaseKernel, cl_kernel, FY_KERNEL)
DEFINE_RETAIN(clRetainEvent, cl_event, FY_EVENT)
DEFINE_RELEASE(clReleaseEvent, cl_event, FY_EVENT)
DEFINE_RETAIN(clRetainProgram, cl_program, FY_PROGRAM)
DEFINE_RELEASE(clReleaseProgram, cl_program, FY_PROGRAM)

cl_int fy_wrap_clRetainMemObject(cl_mem mem) {
    cl_int code = fy_next.clRetainMemObject(mem);
    if (code == CL_SUCCESS) {
        fy_views_retain(mem);
        fy_log_handle(fy_call_begin(false), mem, FY_MEMORY, FY_RETAIN);
    }
    return code;
}

/* The handle may be that of an object that was released, and the analysis must not take it for that one. */
#define DEFINE_CREATOR(result, name, ...)                                       \
    result fy_wrap_##name(FY_PARAMETERS(__VA_ARGS__)) {                         \
        struct fy_call call = fy_call_begin(true);                              \
        result made = fy_next.name(FY_ARGUMENTS(__VA_ARGS__));                  \
        fy_call_end(&call, CL_SUCCESS);                                         \
        if (made)                                                               \
            fy_log_handle(call, made, TYPE_OF_##result, FY_CREATE_UNDESCRIBED); \
        return made;                                                            \
    }
#define TYPE_OF_cl_mem FY_MEMORY
#define TYPE_OF_cl_event FY_EVENT
#define TYPE_OF_cl_program FY_PROGRAM
FY_OTHER_CREATORS(DEFINE_CREATOR)

/* These have a wrapper only so that their failures, and a crash in them, are recorded. */
#define DEFINE_QUERY(result, name, ...)                 \
    result fy_wrap_##name(FY_PARAMETERS(__VA_ARGS__)) { \
        return fy_next.name(FY_ARGUMENTS(__VA_ARGS__)); \
    }
FY_QUERY(DEFINE_QUERY, clGetContextInfo, cl_context)
FY_QUERY(DEFINE_QUERY, clGetMemObjectInfo, cl_mem)
FY_QUERY(DEFINE_QUERY, clGetImageInfo, cl_mem)
FY_QUERY(DEFINE_QUERY, clGetProgramInfo, cl_program)
FY_QUERY(DEFINE_QUERY, clGetKernelInfo, cl_kernel)
FY_QUERY(DEFINE_QUERY, clGetKernelArgInfo, cl_kernel, cl_uint)
FY_QUERY(DEFINE_QUERY, clGetKernelWorkGroupInfo, cl_kernel, cl_device_id)

static void log_freeing(struct fy_call call) {
    fy_call_end(&call, CL_SUCCESS);
    FY_LOG(FY_RECORD_FREEING, &call);
}

cl_int fy_wrap_clReleaseMemObject(cl_mem mem) {
    fy_forget_contents(mem);
    struct fy_call call = fy_call_begin(false);
    fy_log_handle(call, mem, FY_MEMORY, FY_RELEASE);
    cl_int code = fy_next.clReleaseMemObject(mem);
    log_freeing(call);
    return code;
}

void fy_wrap_clSVMFree(cl_context context, void *pointer) {
    struct fy_call call = fy_call_begin(true);
    fy_log_handle(call, pointer, FY_MEMORY, FY_FREE_SVM);
    fy_svm_remove(pointer);
    fy_forget_contents(pointer);
    fy_next.clSVMFree(context, pointer);
    log_freeing(call);
}

static cl_context log_context(struct fy_call call, cl_context context, cl_int code, cl_int *result) {
    fy_call_end(&call, code);
    struct fy_context_record record = {call, fy_number(context)};
    FY_LOG(FY_RECORD_CONTEXT, &record);
    fy_report(code, result);
    return context;
}

cl_context fy_wrap_clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                                   fy_context_notice *notify, void *user, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_context context = fy_next.clCreateContext(properties, count, ids, notify, user, &code);
    return log_context(call, context, code, result);
}

cl_context fy_wrap_clCreateContextFromType(const cl_context_properties *properties, cl_device_type type,
                                           fy_context_notice *notify, void *user, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_context context = fy_next.clCreateContextFromType(properties, type, notify, user, &code);
    return log_context(call, context, code, result);
}

cl_event fy_wrap_clCreateUserEvent(cl_context context, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_event event = fy_next.clCreateUserEvent(context, result);
    fy_note_created(event);
    fy_read_back_count_user_events(event != NULL);
    fy_log_handle(call, event, FY_EVENT, FY_CREATE_USER_EVENT);
    return event;
}

cl_int fy_wrap_clSetUserEventStatus(cl_event event, cl_int status) {
    fy_in_flight_check_sources();
    fy_log_handle(fy_call_begin(false), event, FY_EVENT, FY_SET_USER_EVENT);
    cl_int code = fy_next.clSetUserEventStatus(event, status);
    fy_read_back_count_user_events(-(code == CL_SUCCESS));
    return code;
}

cl_int fy_wrap_clSetEventCallback(cl_event event, cl_int status, fy_event_callback *callback, void *user) {
    fy_log_handle(fy_call_begin(false), event, FY_EVENT, FY_SET_CALLBACK);
    return fy_set_event_callback(event, status, callback, user);
}

cl_int fy_wrap_clSetMemObjectDestructorCallback(cl_mem mem, fy_destructor *callback, void *user) {
    fy_log_handle(fy_call_begin(false), mem, FY_MEMORY, FY_SET_CALLBACK);
    return fy_next.clSetMemObjectDestructorCallback(mem, callback, user);
}

/* True once, when this thread has found one event pending several times in a row. NULL ends the row. */
static bool is_polling_loop(cl_event pending) {
    enum { LEAST_POLLS = 3 };
    static _Thread_local cl_event latest;
    static _Thread_local uint64_t polls;
    polls = pending && pending == latest ? polls + 1 : 1;
    latest = pending;
    return polls == LEAST_POLLS;
}

cl_int fy_wrap_clGetEventInfo(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetEventInfo(event, what, room, to, needed);
    if (what != CL_EVENT_COMMAND_EXECUTION_STATUS || code != CL_SUCCESS || !to)
        return code;
    if (is_polling_loop(*(cl_int *)to > CL_COMPLETE ? event : NULL)) {
        fy_log_handle(fy_call_begin(true), event, FY_EVENT, FY_SEE_PENDING);
    } else if (*(cl_int *)to <= CL_COMPLETE) {
        fy_log_handle(fy_call_begin(false), event, FY_EVENT, FY_SEE_COMPLETE);
        fy_after_wait();
    }
    return code;
}

/* An extension's own commands bypass the layer, so the analysis must know that the trace may lack some. The
 * library's own only acquire and release a dma-buf, in their queue's order. An extension's creators bypass it too. */
static void *note_extension(const char *name, void *function) {
    if (!function || !name)
        return function;
    if (!strncmp(name, "clEnqueue", strlen("clEnqueue")) && !fy_is_library_call())
        fy_log_append(FY_RECORD_EXTENSION, NULL, 0, name, strlen(name));
    if (!strncmp(name, "clCreate", strlen("clCreate")) || !strncmp(name, "clImport", strlen("clImport")))
        fy_log_handle(fy_call_begin(false), NULL, FY_MEMORY, FY_LOOK_UP_CREATOR);
    return function;
}

void *fy_wrap_clGetExtensionFunctionAddress(const char *name) {
    if (name && !strcmp(name, FY_MARK_CALLS_NAME))
        return (void *)fy_mark_library_calls;
    return note_extension(name, fy_next.clGetExtensionFunctionAddress(name));
}

void *fy_wrap_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddressForPlatform(platform, name));
}
