/* Arrays in each form, and host memory. */
#include "habits.h"

#define KERNEL_ACCESS (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY)

bool has_svm(cl_device_svm_capabilities wanted) {
    cl_device_svm_capabilities offered = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered, NULL);
    return offered & wanted;
}

/* No case of the process could run. */
static void require(bool is_offered, const char *why) {
    if (is_offered)
        return;
    skip(why);
    exit(SKIPPED);
}

struct array new_array_of(size_t rows, cl_mem_flags flags, void *host) {
    struct array array = {.rows = rows};
    size_t bytes = rows * ROW_BYTES;
    require(manner != OUT_OF_ORDER || has_out_of_order_queues(), "no out-of-order queues");
    if (form == SVM) {
        require(has_svm(CL_DEVICE_SVM_COARSE_GRAIN_BUFFER), "no SVM");
        cl_mem_flags kept = flags & (KERNEL_ACCESS | CL_MEM_SVM_FINE_GRAIN_BUFFER);
        array.svm = clSVMAlloc(context, kept & KERNEL_ACCESS ? kept : kept | CL_MEM_READ_WRITE, bytes, 0);
        EXPECT(array.svm);
        if (flags & CL_MEM_COPY_HOST_PTR)
            put(array, host);
    } else if (form == IMAGE) {
        require(has_images(), "no images");
        array.mem = new_rgba_image(flags, ROW_BYTES / 4, rows, host);
    } else if (form == SUB_BUFFER) {
        cl_mem parent = new_buffer(flags, PAGE_BYTES + bytes, host ? (char *)host - PAGE_BYTES : NULL);
        array.mem = new_sub_buffer(parent, 0, PAGE_BYTES, bytes);
        OK(clReleaseMemObject(parent));
    } else {
        array.mem = new_buffer(flags, bytes, host);
    }
    return array;
}

struct array new_array(cl_mem_flags flags) {
    return new_array_of(ROWS, flags, NULL);
}

struct array new_input(cl_mem_flags flags) {
    return new_array_of(ROWS, flags | CL_MEM_COPY_HOST_PTR, new_host(BYTES));
}

struct array new_wrapper(cl_mem_flags flags) {
    return new_array_of(ROWS, flags | CL_MEM_USE_HOST_PTR, new_host(BYTES));
}

void drop(const struct array *arrays, size_t count) {
    finish();
    for (size_t i = 0; i < count; i++)
        if (arrays[i].svm)
            clSVMFree(context, arrays[i].svm);
        else
            OK(clReleaseMemObject(arrays[i].mem));
}

char *new_host(size_t bytes) {
    char *block = host_array(bytes + 3 * PAGE_BYTES, 0);
    return renew(block + 2 * PAGE_BYTES - (uintptr_t)block % PAGE_BYTES, bytes);
}

void *renew(void *memory, size_t bytes) {
    static _Atomic uint32_t seed;
    return fill(memory, bytes, ++seed);
}
