/* Two ways in which Intel's driver keeps a buffer's memory in use, without counting that in CL_MEM_REFERENCE_COUNT:
 * an image from clCreateImageWithPropertiesINTEL, and a dma-buf from CL_MEM_ALLOCATION_HANDLE_INTEL. Only the latest
 * export is modelled, and it has to be imported once. */
#include "state.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEM_ALLOCATION_HANDLE_INTEL = 0x10050 };

static cl_icd_dispatch inner;
static cl_mem exported;
static int exported_descriptor = -1;

static void *get_extension(cl_platform_id id, const char *name) {
    if (!strcmp(name, "clCreateImageWithPropertiesINTEL"))
        return (void *)inner.clCreateImageWithProperties;
    return inner.clGetExtensionFunctionAddressForPlatform(id, name);
}

static cl_int get_mem_info(cl_mem mem, cl_mem_info what, size_t room, void *to, size_t *needed) {
    if (what != MEM_ALLOCATION_HANDLE_INTEL)
        return inner.clGetMemObjectInfo(mem, what, room, to, needed);
    if (!to || room < sizeof(uint64_t))
        return CL_INVALID_VALUE;
    cl_buffer_region whole = {0, look_up(mem).bytes};
    exported = inner.clCreateSubBuffer(mem, 0, CL_BUFFER_CREATE_TYPE_REGION, &whole, NULL);
    exported_descriptor = memfd_create("exported", MFD_CLOEXEC);
    *(uint64_t *)to = (uint64_t)exported_descriptor;
    if (needed)
        *needed = sizeof(uint64_t);
    return CL_SUCCESS;
}

static cl_mem create_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                     size_t bytes, void *host, cl_int *result) {
    if (!exported || !properties || *properties != CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR ||
        (int)properties[1] != exported_descriptor)
        return inner.clCreateBufferWithProperties(context, properties, flags, bytes, host, result);
    cl_mem mem = exported;
    exported = NULL;
    close(exported_descriptor);
    refuse(CL_SUCCESS, result);
    return mem;
}

void install_intel(void) {
    if (!has_extension("cl_intel_mem_force_host_memory"))
        return;
    inner = table;
    table.clGetExtensionFunctionAddressForPlatform = get_extension;
    table.clGetMemObjectInfo = get_mem_info;
    table.clCreateBufferWithProperties = create_with_properties;
}
