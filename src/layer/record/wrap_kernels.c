/* Builds, kernels and their arguments. Programs are compiled so that they tell their arguments' qualifiers. */
#include "driver/opencl_11.h"
#include "layer/record/describe.h"
#include "layer/record/earlier.h"
#include "layer/record/host_views.h"
#include "layer/record/objects.h"
#include "layer/record/wrappers.h"
#include "trace/hash.h"

#include <stdio.h>
#include <stdlib.h>

/* Twice, so that it can be told from the program's own and taken off again. */
#define OUR_OPTION "-cl-kernel-arg-info -cl-kernel-arg-info"

/* NULL if the options stay as they are. A binary is built as it was compiled. */
static char *add_option(cl_program program, const char *options) {
    size_t source_bytes = 0;
    char *extended = NULL;
    cl_context context;
    if (fy_next.clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &source_bytes) != CL_SUCCESS ||
        source_bytes < 2 ||
        fy_next.clGetProgramInfo(program, CL_PROGRAM_CONTEXT, sizeof(cl_context), &context, NULL) != CL_SUCCESS ||
        fy_context_lacks_opencl_12(&fy_next, context) ||
        asprintf(&extended, OUR_OPTION "%s%s", options && *options ? " " : "", options ? options : "") < 0)
        return NULL;
    return extended;
}

/* No list of devices means all of the program's. */
static void log_build(struct fy_call call, cl_program program, cl_uint count, const cl_device_id *ids,
                      const char *options) {
    enum { MOST_DEVICES = 32 };
    struct fy_build_record record = {call, fy_number(program), 0};
    cl_device_id all[MOST_DEVICES];
    size_t bytes = count * sizeof(cl_device_id);
    if (!call.error && fy_is_hashing &&
        (ids || fy_next.clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof all, all, &bytes) == CL_SUCCESS))
        record.hash = XXH3_64bits_withSeed(options, options ? strlen(options) : 0, XXH3_64bits(ids ? ids : all, bytes));
    FY_LOG(FY_RECORD_BUILD, &record);
}

/* If a driver refuses the option, the build is repeated without it. */
#define BUILD(call_with)                                                                                  \
    struct fy_call call = fy_call_begin(false);                                                           \
    char *extended = add_option(program, options);                                                        \
    cl_int code = extended ? call_with(extended) : call_with(options);                                    \
    if (extended && (code == CL_INVALID_BUILD_OPTIONS || code == CL_INVALID_COMPILER_OPTIONS) && !notify) \
        code = call_with(options);                                                                        \
    free(extended);                                                                                       \
    fy_call_end(&call, code);                                                                             \
    log_build(call, program, count, ids, options);                                                        \
    return code

cl_int fy_wrap_clBuildProgram(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                              fy_build_notice *notify, void *user) {
#define BUILD_WITH(text) fy_next.clBuildProgram(program, count, ids, text, notify, user)
    BUILD(BUILD_WITH);
}

cl_int fy_wrap_clCompileProgram(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                                cl_uint header_count, const cl_program *headers, const char **names,
                                fy_build_notice *notify, void *user) {
#define COMPILE_WITH(text) \
    fy_next.clCompileProgram(program, count, ids, text, header_count, headers, names, notify, user)
    BUILD(COMPILE_WITH);
}

cl_int fy_wrap_clGetProgramBuildInfo(cl_program program, cl_device_id id, cl_program_build_info what, size_t room,
                                     void *to, size_t *needed) {
    size_t bytes = 0;
    char *options = what == CL_PROGRAM_BUILD_OPTIONS &&
                            fy_next.clGetProgramBuildInfo(program, id, what, 0, NULL, &bytes) == CL_SUCCESS
                        ? calloc(1, bytes + 1)
                        : NULL;
    cl_int code;
    if (options && fy_next.clGetProgramBuildInfo(program, id, what, bytes, options, NULL) == CL_SUCCESS &&
        !strncmp(options, OUR_OPTION, strlen(OUR_OPTION))) {
        const char *own = options + strlen(OUR_OPTION);
        own += *own == ' ';
        code = fy_answer(own, strlen(own) + 1, room, to, needed);
    } else {
        code = fy_next.clGetProgramBuildInfo(program, id, what, room, to, needed);
    }
    free(options);
    return code;
}

static void log_kernel(struct fy_call call, cl_kernel kernel, cl_kernel original) {
    fy_note_created(kernel);
    fy_log_kernel(call, kernel, original);
}

cl_kernel fy_wrap_clCreateKernel(cl_program program, const char *name, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_kernel kernel = fy_next.clCreateKernel(program, name, &code);
    fy_call_end(&call, code);
    log_kernel(call, kernel, NULL);
    fy_report(code, result);
    return kernel;
}

cl_kernel fy_wrap_clCloneKernel(cl_kernel original, cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_kernel kernel = fy_next.clCloneKernel(original, &code);
    fy_call_end(&call, code);
    log_kernel(call, kernel, original);
    fy_report(code, result);
    return kernel;
}

cl_int fy_wrap_clCreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count) {
    struct fy_call call = fy_call_begin(true);
    cl_uint made = 0;
    cl_int code = fy_next.clCreateKernelsInProgram(program, room, kernels, &made);
    fy_call_end(&call, code);
    for (cl_uint i = 0; code == CL_SUCCESS && kernels && i < made; i++, call.duration = 0)
        log_kernel(call, kernels[i], NULL);
    if (code == CL_SUCCESS && count)
        *count = made;
    return code;
}

/* These are the most frequent calls and too short to matter, so they go without a time. */
static cl_int log_argument(cl_int code, cl_kernel kernel, cl_uint index, uint64_t value, enum fy_argument_form form) {
    struct fy_argument_record record = {
        {.stack = fy_thread_calls.stack, .error = (uint64_t) - (int64_t)code}, fy_number(kernel), index, value, form};
    FY_LOG(FY_RECORD_ARGUMENT, &record);
    return code;
}

cl_int fy_wrap_clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value) {
    cl_int code = fy_next.clSetKernelArg(kernel, index, bytes, value);
    void *handle = NULL;
    if ((code == CL_SUCCESS || code == CL_INVALID_MEM_OBJECT) && value && bytes == sizeof handle)
        memcpy(&handle, value, sizeof handle);
    if (code == CL_SUCCESS)
        fy_describe_earlier_argument(kernel, index, handle);
    fy_views_set_argument(kernel, index, handle);
    return log_argument(code, kernel, index, fy_number(handle), FY_ARGUMENT_VALUE);
}

cl_int fy_wrap_clSetKernelArgSVMPointer(cl_kernel kernel, cl_uint index, const void *pointer) {
    uint64_t value = !pointer || fy_is_svm(pointer) ? fy_number(pointer) : FY_UNKNOWN_POINTER;
    fy_views_set_argument(kernel, index, pointer);
    return log_argument(fy_next.clSetKernelArgSVMPointer(kernel, index, pointer), kernel, index, value,
                        FY_ARGUMENT_SVM);
}

cl_int fy_wrap_clSetKernelExecInfo(cl_kernel kernel, cl_kernel_exec_info what, size_t bytes, const void *value) {
    cl_int code = fy_next.clSetKernelExecInfo(kernel, what, bytes, value);
    const void *const *pointers = value;
    size_t count = code == CL_SUCCESS && what == CL_KERNEL_EXEC_INFO_SVM_PTRS && value ? bytes / sizeof *pointers : 0;
    for (cl_uint i = 0; i < count && i < FY_REPLAY_INDIRECT_POINTERS; i++)
        log_argument(code, kernel, i, fy_is_svm(pointers[i]) ? fy_number(pointers[i]) : FY_UNKNOWN_POINTER,
                     FY_ARGUMENT_INDIRECT);
    return count ? code : log_argument(code, kernel, 0, 0, FY_ARGUMENT_INDIRECT);
}
