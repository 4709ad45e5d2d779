#include "device/caps.h"

#include "base/base.h"
#include "base/text.h"
#include "driver/opencl_11.h"

#include <stdlib.h>
#include <string.h>

/* The CPU's lines count too, and a device may have shorter ones. */
#define SHORTEST_LINE_BYTES ((size_t)64)

/* Collects the first failure of a series of queries. */
struct query {
    const cl_icd_dispatch *cl;
    struct fy_caps *caps;
    cl_int code;
};

enum owner { DEVICE, PLATFORM };

static void ask(struct query *query, enum owner owner, cl_uint what, size_t bytes, void *value, size_t *needed) {
    if (query->code != CL_SUCCESS)
        return;
    query->code = owner == DEVICE ? query->cl->clGetDeviceInfo(query->caps->id, what, bytes, value, needed)
                                  : query->cl->clGetPlatformInfo(query->caps->platform_id, what, bytes, value, needed);
}

#define ASK(query, what, value) ask(query, DEVICE, what, sizeof(__typeof__(value)), &(value), NULL)

/* For a text or a list, to be passed to free. A 0 follows it. */
static void *ask_all(struct query *query, enum owner owner, cl_uint what, size_t *bytes) {
    *bytes = 0;
    ask(query, owner, what, 0, NULL, bytes);
    void *value = calloc(1, *bytes + 1);
    if (!value)
        query->code = CL_OUT_OF_HOST_MEMORY;
    ask(query, owner, what, *bytes, value, NULL);
    *bytes = value && query->code == CL_SUCCESS ? *bytes : 0;
    return value;
}

/* Names go into profiles, JSON and terminals, so they are cut down to one line of printable ASCII. */
static void ask_name(struct query *query, enum owner owner, cl_uint what, char name[FY_NAME_BYTES]) {
    char *text = ask_all(query, owner, what, &(size_t){0});
    fy_copy_trimmed(name, FY_NAME_BYTES, text);
    free(text);
    for (char *at = name; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
}

static bool has_word(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; at && (at = strstr(at, word)); at += length)
        if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

static void *find_function(const struct query *query, const char *extensions, const char *extension, const char *name) {
    if (!has_word(extensions, extension))
        return NULL;
    const cl_icd_dispatch *cl = query->cl;
    if (query->caps->workarounds.lacks_opencl_12)
        return cl->clGetExtensionFunctionAddress ? cl->clGetExtensionFunctionAddress(name) : NULL;
    return cl->clGetExtensionFunctionAddressForPlatform
               ? cl->clGetExtensionFunctionAddressForPlatform(query->caps->platform_id, name)
               : NULL;
}

/* These two take a copy of the query, since it is no failure if the device does not know what they ask. The version is
 * then 0. */
static cl_version extension_version(struct query query, const char *extension) {
    size_t bytes;
    cl_name_version *list = ask_all(&query, DEVICE, CL_DEVICE_EXTENSIONS_WITH_VERSION, &bytes);
    cl_version version = 0;
    for (size_t i = 0; i < bytes / sizeof *list; i++)
        if (!strncmp(list[i].name, extension, sizeof list[i].name))
            version = list[i].version;
    free(list);
    return version;
}

static bool takes_external_dma_bufs(struct query query) {
    size_t bytes;
    cl_uint *types = ask_all(&query, DEVICE, FY_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR, &bytes);
    bool takes = false;
    for (size_t i = 0; i < bytes / sizeof *types; i++)
        takes |= types[i] == FY_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR;
    free(types);
    return takes && query.cl->clCreateBufferWithProperties;
}

static void find_extensions(const struct query *query, const char *extensions) {
    struct fy_caps *caps = query->caps;
#define FIND(field, extension, name) \
    (caps->field = (__typeof__(caps->field))find_function(query, extensions, extension, name))
    FIND(create_buffer_nv, "cl_nv_create_buffer", "clCreateBufferNV");
    caps->forces_host_memory = has_word(extensions, "cl_intel_mem_force_host_memory");

    FIND(import_host, "cl_arm_import_memory_host", "clImportMemoryARM");
    FIND(import_dma_buf, "cl_arm_import_memory_dma_buf", "clImportMemoryARM");
    caps->imports_are_ordinary = (caps->import_host || caps->import_dma_buf) &&
                                 extension_version(*query, "cl_arm_import_memory") >= CL_MAKE_VERSION(1, 1, 0);

    caps->imports_external = has_word(extensions, "cl_khr_external_memory") && takes_external_dma_bufs(*query);
}

static void find_optional_features(struct query *query) {
    const cl_icd_dispatch *cl = query->cl;
    struct fy_caps *caps = query->caps;
    cl_device_svm_capabilities svm = 0;
    if (fy_version_number(caps->version) >= 20 && cl->clSVMAlloc)
        cl->clGetDeviceInfo(caps->id, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
    caps->coarse_svm = svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER;
    caps->fine_svm = svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER;

    cl_bool unified = CL_FALSE;
    cl->clGetDeviceInfo(caps->id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof unified, &unified, NULL);
    caps->claims_unified_memory = unified;

    cl_uint line = 0;
    cl->clGetDeviceInfo(caps->id, CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE, sizeof line, &line, NULL);
    caps->cache_line_bytes = fy_is_power_of_two(line) ? fy_max(line, SHORTEST_LINE_BYTES) : FY_WIDEST_TYPE_BYTES;

    char *extensions = ask_all(query, DEVICE, CL_DEVICE_EXTENSIONS, &(size_t){0});
    if (caps->meets_floor)
        find_extensions(query, extensions);
    free(extensions);
}

ferry_status fy_caps_query(const cl_icd_dispatch *cl, cl_device_id id, struct fy_caps *caps, ferry_error *err) {
    *caps = (struct fy_caps){.id = id};
    struct query query = {cl, caps, CL_SUCCESS};
    cl_bool available = CL_FALSE;
    cl_ulong memory = 0;
    cl_ulong largest = 0;
    ASK(&query, CL_DEVICE_PLATFORM, caps->platform_id);
    ASK(&query, CL_DEVICE_TYPE, caps->type);
    ASK(&query, CL_DEVICE_AVAILABLE, available);
    ASK(&query, CL_DEVICE_MAX_COMPUTE_UNITS, caps->compute_units);
    ASK(&query, CL_DEVICE_MAX_CLOCK_FREQUENCY, caps->megahertz);
    ASK(&query, CL_DEVICE_GLOBAL_MEM_SIZE, memory);
    ASK(&query, CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest);
    ask_name(&query, DEVICE, CL_DEVICE_NAME, caps->name);
    ask_name(&query, DEVICE, CL_DEVICE_VENDOR, caps->vendor);
    ask_name(&query, DEVICE, CL_DRIVER_VERSION, caps->driver);
    ask_name(&query, DEVICE, CL_DEVICE_VERSION, caps->version);
    ask_name(&query, PLATFORM, CL_PLATFORM_NAME, caps->platform);
    caps->workarounds = fy_workarounds_for(caps->platform);
    caps->available = available;
    long version = fy_version_number(caps->version);
    caps->workarounds.lacks_opencl_12 = version < 12 || !cl->clEnqueueMarkerWithWaitList;
    caps->meets_floor = !caps->workarounds.lacks_opencl_12 || (version >= 11 && fy_has_opencl_11(cl));
    caps->memory_bytes = memory;
    caps->largest_buffer_bytes = largest < PTRDIFF_MAX ? (size_t)largest : PTRDIFF_MAX;
    find_optional_features(&query);
    return fy_cl(query.code, "describe the device", err);
}

const char *fy_caps_type_name(const struct fy_caps *caps) {
    if (caps->type & CL_DEVICE_TYPE_GPU)
        return "gpu";
    return caps->type & CL_DEVICE_TYPE_CPU ? "cpu" : "accelerator";
}
