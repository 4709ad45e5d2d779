/* Contexts, events, and every retain and release. A handle may return at once, so its release is logged beforehand. */
#include "layer/record/callbacks.h"
#include "layer/record/flights.h"
#include "layer/record/queues.h"

static void log_handle(struct fy_call call, const void *handle, enum fy_handle_type type,
                       enum fy_handle_action action) {
    struct fy_handle_record record = {call, fy_number(handle), type, action};
    FY_LOG(FY_RECORD_HANDLE, &record);
}

#define DEFINE_RETAIN(name, Type, type, call, after)                   \
    static cl_int name(Type handle) {                                  \
        cl_int code = fy_next.call(handle);                            \
        if (code == CL_SUCCESS) {                                      \
            log_handle(fy_call_begin(false), handle, type, FY_RETAIN); \
            after;                                                     \
        }                                                              \
        return code;                                                   \
    }
#define DEFINE_RELEASE(name, Type, type, call, before)              \
    static cl_int name(Type handle) {                               \
        before;                                                     \
        log_handle(fy_call_begin(false), handle, type, FY_RELEASE); \
        return fy_next.call(handle);                                \
    }
DEFINE_RETAIN(retain_context, cl_context, FY_CONTEXT, clRetainContext, )
DEFINE_RELEASE(release_context, cl_context, FY_CONTEXT, clReleaseContext, )
DEFINE_RETAIN(retain_queue, cl_command_queue, FY_QUEUE, clRetainCommandQueue, fy_queue_count_handle(handle, 1))
DEFINE_RELEASE(release_queue, cl_command_queue, FY_QUEUE, clReleaseCommandQueue, fy_queue_count_handle(handle, -1))
DEFINE_RETAIN(retain_kernel, cl_kernel, FY_KERNEL, clRetainKernel, )
DEFINE_RELEASE(release_kernel, cl_kernel, FY_KERNEL, clReleaseKernel, )
DEFINE_RETAIN(retain_event, cl_event, FY_EVENT, clRetainEvent, )
DEFINE_RELEASE(release_event, cl_event, FY_EVENT, clReleaseEvent, )
DEFINE_RETAIN(retain_mem, cl_mem, FY_MEMORY, clRetainMemObject, )

static void log_freeing(struct fy_call call) {
    fy_call_end(&call, CL_SUCCESS);
    FY_LOG(FY_RECORD_FREEING, &call);
}

static cl_int release_mem(cl_mem mem) {
    fy_flight_unmap(mem, NULL);
    struct fy_call call = fy_call_begin(false);
    log_handle(call, mem, FY_MEMORY, FY_RELEASE);
    cl_int code = fy_next.clReleaseMemObject(mem);
    log_freeing(call);
    return code;
}

static void svm_free(cl_context context, void *pointer) {
    struct fy_call call = fy_call_begin(true);
    log_handle(call, pointer, FY_MEMORY, FY_FREE_SVM);
    fy_forget_svm(pointer);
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

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                                 fy_context_notice *notify, void *user, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_context context = fy_next.clCreateContext(properties, count, ids, notify, user, &code);
    return log_context(call, context, code, result);
}

static cl_context create_context_from_type(const cl_context_properties *properties, cl_device_type type,
                                           fy_context_notice *notify, void *user, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_context context = fy_next.clCreateContextFromType(properties, type, notify, user, &code);
    return log_context(call, context, code, result);
}

static cl_event create_user_event(cl_context context, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_event event = fy_next.clCreateUserEvent(context, result);
    log_handle(call, event, FY_EVENT, FY_CREATE_USER_EVENT);
    return event;
}

static cl_int set_user_event_status(cl_event event, cl_int status) {
    fy_flights_review();
    log_handle(fy_call_begin(false), event, FY_EVENT, FY_SET_USER_EVENT);
    return fy_next.clSetUserEventStatus(event, status);
}

static cl_int set_event_callback(cl_event event, cl_int status, fy_event_callback *callback, void *user) {
    log_handle(fy_call_begin(false), event, FY_EVENT, FY_SET_CALLBACK);
    return fy_set_event_callback(event, status, callback, user);
}

static cl_int set_destructor(cl_mem mem, fy_destructor *callback, void *user) {
    log_handle(fy_call_begin(false), mem, FY_MEMORY, FY_SET_CALLBACK);
    return fy_next.clSetMemObjectDestructorCallback(mem, callback, user);
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetEventInfo(event, what, room, to, needed);
    if (what == CL_EVENT_COMMAND_EXECUTION_STATUS && code == CL_SUCCESS && to && *(cl_int *)to <= CL_COMPLETE) {
        log_handle(fy_call_begin(false), event, FY_EVENT, FY_SEE_COMPLETE);
        fy_after_wait();
    }
    return code;
}

static cl_int get_profiling_info(cl_event event, cl_profiling_info what, size_t room, void *to, size_t *needed) {
    if (fy_hides_profiling(event))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    cl_int code = fy_next.clGetEventProfilingInfo(event, what, room, to, needed);
    if (code == CL_SUCCESS)
        log_handle(fy_call_begin(false), event, FY_EVENT, FY_SEE_COMPLETE);
    return code;
}

/* What an extension's own commands read, write and wait for is never seen. */
static void *note_extension(const char *name, void *function) {
    if (function && !strncmp(name, "clEnqueue", strlen("clEnqueue")))
        fy_log_append(FY_RECORD_EXTENSION, NULL, 0, name, strlen(name));
    return function;
}

static void *get_extension(const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddress(name));
}

static void *get_platform_extension(cl_platform_id platform, const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void fy_wrap_handles(cl_icd_dispatch *table) {
    table->clRetainContext = retain_context;
    table->clReleaseContext = release_context;
    table->clRetainCommandQueue = retain_queue;
    table->clReleaseCommandQueue = release_queue;
    table->clRetainKernel = retain_kernel;
    table->clReleaseKernel = release_kernel;
    table->clRetainEvent = retain_event;
    table->clReleaseEvent = release_event;
    table->clRetainMemObject = retain_mem;
    table->clReleaseMemObject = release_mem;
    table->clSVMFree = svm_free;
    table->clCreateContext = create_context;
    table->clCreateContextFromType = create_context_from_type;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event_status;
    table->clSetEventCallback = set_event_callback;
    table->clSetMemObjectDestructorCallback = set_destructor;
    table->clGetEventInfo = get_event_info;
    table->clGetEventProfilingInfo = get_profiling_info;
    table->clGetExtensionFunctionAddress = get_extension;
    table->clGetExtensionFunctionAddressForPlatform = get_platform_extension;
}
