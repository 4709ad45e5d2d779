/* An extension's functions go straight to the driver, so the layer gives up whatever they could make unsafe. */
#include "layer/run/commands.h"
#include "layer/run/shelf.h"

#include <string.h>

/* Any other function may leave the driver holding a buffer without showing in its reference count, as Intel's
 * clCreateImageWithPropertiesINTEL does. */
static bool takes_no_buffer(const char *name) {
    static const char *const names[] = {
        "clIcdGetPlatformIDsKHR",
        "clGetICDLoaderInfoOCLICD",
        "clGetGLContextInfoKHR",
        "clCreateProgramWithILKHR",
        "clCreateCommandQueueWithPropertiesKHR",
        "clGetKernelSubGroupInfoKHR",
        "clGetKernelSuggestedLocalWorkSizeKHR",
        "clCreateBufferNV",
        "clImportMemoryARM",
        "clHostMemAllocINTEL",
        "clDeviceMemAllocINTEL",
        "clSharedMemAllocINTEL",
        "clMemFreeINTEL",
        "clMemBlockingFreeINTEL",
        "clGetMemAllocInfoINTEL",
        "clSetKernelArgMemPointerINTEL",
    };
    for (size_t i = 0; i < FY_COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

static void *note_extension(const char *name, void *function) {
    static const char prefix[] = "clEnqueue";
    if (!function || takes_no_buffer(name))
        return function;
    void *wrapper = fy_find_command(name);
    if (wrapper)
        return wrapper;
    fy_shelf_close();
    /* Nothing could keep its commands out of a transfer. */
    if (!strncmp(name, prefix, strlen(prefix)))
        fy_stand_down(FY_PASS_UNSEEN_WORK);
    return function;
}

static void *get_extension(const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddress(name));
}

static void *get_platform_extension(cl_platform_id platform, const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void fy_wrap_extensions(cl_icd_dispatch *table) {
    table->clGetExtensionFunctionAddress = get_extension;
    table->clGetExtensionFunctionAddressForPlatform = get_platform_extension;
}
