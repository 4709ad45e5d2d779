/* The entry point, and what the driver says of itself. */
#include "state.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

cl_icd_dispatch pocl, table;
static cl_platform_id platform;

void *capture(void *object) {
    /* The loader finds an object's driver through its first word. */
    if (object && *(cl_icd_dispatch **)object != &table)
        *(cl_icd_dispatch **)object = &table;
    return object;
}

void *hand_out(void *object) {
    tallies.live_objects += object != NULL;
    return capture(object);
}

static cl_int answer(const void *value, size_t bytes, size_t room, void *to, size_t *needed) {
    if (to && room < bytes)
        return CL_INVALID_VALUE;
    if (to)
        memcpy(to, value, bytes);
    if (needed)
        *needed = bytes;
    return CL_SUCCESS;
}

static cl_int answer_text(const char *text, size_t room, void *to, size_t *needed) {
    return answer(text, strlen(text) + 1, room, to, needed);
}

static cl_int get_platform_info(cl_platform_id id, cl_platform_info what, size_t room, void *to, size_t *needed) {
    if (what == CL_PLATFORM_NAME)
        return answer_text(model->vendor->platform, room, to, needed);
    if (what == CL_PLATFORM_VENDOR)
        return answer_text(model->vendor->platform_vendor, room, to, needed);
    if (what == CL_PLATFORM_VERSION && !strcmp(model->version, "1.1"))
        return answer_text("OpenCL 1.1 strict", room, to, needed);
    if (what == STRICT_PLATFORM_CONTROLS)
        return answer(&(const void *){&strict_controls}, sizeof(void *), room, to, needed);
    return pocl.clGetPlatformInfo(id, what, room, to, needed);
}

static cl_int get_device_ids(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    if (!(type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT)))
        return CL_DEVICE_NOT_FOUND;
    cl_uint found = 0;
    cl_int code = pocl.clGetDeviceIDs(id, CL_DEVICE_TYPE_ALL, room, ids, &found);
    for (cl_uint i = 0; ids && i < found && i < room; i++)
        capture(ids[i]);
    if (count)
        *count = found;
    return code;
}

static cl_int answer_joined(const char *first, const char *second, const char *third, size_t room, void *to,
                            size_t *needed) {
    char text[256];
    snprintf(text, sizeof text, "%s%s%s", first, second, third);
    return answer_text(text, room, to, needed);
}

static cl_int answer_extension_versions(size_t room, void *to, size_t *needed) {
    cl_name_version list[8] = {{CL_MAKE_VERSION(1, 0, 0), "cl_khr_icd"}};
    size_t count = 1;
    int used;
    for (const char *at = model->extensions; sscanf(at, "%63s%n", list[count].name, &used) == 1; at += used, count++)
        list[count].version = CL_MAKE_VERSION(
            1, !strcmp(list[count].name, "cl_arm_import_memory") && !is(IMPORTS_FOR_KERNELS_ONLY) ? 1U : 0U, 0);
    return answer(list, count * sizeof *list, room, to, needed);
}

static cl_int get_device_info(cl_device_id id, cl_device_info what, size_t room, void *to, size_t *needed) {
    switch (what) {
    case CL_DEVICE_NAME:
        return answer_joined("Strict ", model->device_name, "", room, to, needed);
    case CL_DEVICE_VENDOR:
        return answer_text(model->vendor->device_vendor, room, to, needed);
    case CL_DEVICE_VENDOR_ID:
        return answer(&model->vendor->id, sizeof(cl_uint), room, to, needed);
    case CL_DEVICE_VERSION:
        return answer_joined("OpenCL ", model->version, " strict", room, to, needed);
    case CL_DEVICE_EXTENSIONS:
        return answer_joined("cl_khr_icd", model->extensions, "", room, to, needed);
    case CL_DEVICE_EXTENSIONS_WITH_VERSION:
        return *model->version < '3' ? CL_INVALID_VALUE : answer_extension_versions(room, to, needed);
    case CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR:
        if (!has_extension("cl_khr_external_memory_dma_buf"))
            return CL_INVALID_VALUE;
        return answer(&(cl_uint){CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR}, sizeof(cl_uint), room, to, needed);
    case CL_DEVICE_SVM_CAPABILITIES:
        return *model->version < '2' ? CL_INVALID_VALUE : answer(&model->svm, sizeof model->svm, room, to, needed);
    case CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE:
        return answer(&(cl_uint){CACHE_LINE_BYTES}, sizeof(cl_uint), room, to, needed);
    case CL_DEVICE_TYPE:
        return answer(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type), room, to, needed);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return answer(&(cl_bool){is(UNIFIED)}, sizeof(cl_bool), room, to, needed);
    default:
        return pocl.clGetDeviceInfo(id, what, room, to, needed);
    }
}

static void *get_extension(cl_platform_id id, const char *name) {
    (void)id;
    return extension_function(name);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                                 void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *), void *user,
                                 cl_int *result) {
    REFUSE_IF_INJECTED(clCreateContext, result);
    return hand_out(pocl.clCreateContext(properties, count, ids, notify, user, result));
}

static cl_context create_context_from_type(const cl_context_properties *properties, cl_device_type type,
                                           void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                                           void *user, cl_int *result) {
    cl_device_id id;
    cl_int code = get_device_ids(platform, type, 1, &id, NULL);
    return code == CL_SUCCESS ? create_context(properties, 1, &id, notify, user, result) : refuse(code, result);
}

static cl_int retain_context(cl_context context) {
    return pocl.clRetainContext(hand_out(context));
}

static cl_int release_context(cl_context context) {
    tallies.live_objects--;
    return pocl.clReleaseContext(context);
}

/* An older PoCL's table ends after the calls of OpenCL 2.0. */
static void copy_pocl_table(void) {
    const cl_icd_dispatch *own = *(cl_icd_dispatch **)platform;
    char version[256] = "";
    own->clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version, version, NULL);
    memcpy(&pocl, own, offsetof(cl_icd_dispatch, clGetKernelSubGroupInfoKHR));
    if (strstr(version, "OpenCL 3.") == version)
        memcpy(&pocl, own, offsetof(cl_icd_dispatch, clSetContextDestructorCallback) + sizeof(void *));
}

static void load(void) {
    read_environment();
    choose_model();

    void *library = dlopen(POCL_LIBRARY, RTLD_NOW);
    void *(*find)(const char *) =
        library ? (void *(*)(const char *))dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    if (!find || ((clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR"))(1, &platform, NULL) != CL_SUCCESS) {
        fprintf(stderr, "strict driver: cannot load %s\n", POCL_LIBRARY);
        abort();
    }
    copy_pocl_table();
    table = pocl;
    /* In these two, PoCL 7.1 has the tag of cl_khr_icd 2.0, whose loaders would pass this table by. */
    table.clGetPlatformIDs = NULL;
    table.clUnloadCompiler = NULL;
    table.clGetPlatformInfo = get_platform_info;
    table.clGetDeviceIDs = get_device_ids;
    table.clGetDeviceInfo = get_device_info;
    table.clGetExtensionFunctionAddressForPlatform = get_extension;
    table.clCreateContext = create_context;
    table.clCreateContextFromType = create_context_from_type;
    table.clRetainContext = retain_context;
    table.clReleaseContext = release_context;
    install_queues();
    install_events();
    install_memory();
    install_buffers();
    install_images();
    install_maps();
    install_transfers();
    install_commands();
    install_programs();
    install_intel();
    install_blocking();
    install_stack();
    install_opencl_11();
    capture(platform);
}

static cl_int get_platform_ids(cl_uint room, cl_platform_id *ids, cl_uint *count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (ids && room)
        ids[0] = platform;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

__attribute__((visibility("default"))) void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR"))
        return (void *)get_platform_ids;
    return !strcmp(name, "clGetPlatformInfo") ? (void *)get_platform_info : NULL;
}
