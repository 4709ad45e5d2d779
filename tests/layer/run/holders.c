/* A released buffer that Intel's driver still holds, although its reference count does not say so. */
#include "semantics.h"

#include <CL/cl_ext.h>

enum { MEM_ALLOCATION_HANDLE_INTEL = 0x10050 };

typedef cl_mem CL_API_CALL create_image_fn(cl_context, const cl_bitfield *, cl_mem_flags, const cl_image_format *,
                                           const cl_image_desc *, void *, cl_int *);

static cl_mem new_recurring_buffer(uint32_t seed) {
    release(new_buffer(0, case_bytes, NULL), NULL);
    cl_mem buffer = new_buffer(0, case_bytes, NULL);
    upload(queue, buffer, host_array(case_bytes, seed), case_bytes);
    return buffer;
}

static void image_of_an_extension(void) {
    create_image_fn *create =
        (create_image_fn *)clGetExtensionFunctionAddressForPlatform(platform, "clCreateImageWithPropertiesINTEL");
    EXPECT(create);
    enum { PIXELS = 1024 };
    uint32_t found[PIXELS];
    cl_int code;
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = PIXELS};
    shape.buffer = new_recurring_buffer(1);
    cl_mem image = create(context, NULL, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, &shape, NULL, &code);
    OK(code);
    release(shape.buffer, NULL);
    cl_mem next = new_recurring_buffer(2);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, (size_t[3]){0}, (size_t[3]){PIXELS, 1, 1}, 0, 0, found, 0, NULL,
                          NULL));
    EXPECT(holds(found, sizeof found, 1, 0));
    release(image, next);
}

static void exported_handle(void) {
    cl_int code;
    cl_mem buffer = new_recurring_buffer(1);
    QUERY(clGetMemObjectInfo, buffer, MEM_ALLOCATION_HANDLE_INTEL, uint64_t, handle);
    release(buffer, NULL);
    cl_mem next = new_recurring_buffer(2);
    const cl_mem_properties properties[] = {CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, handle, 0};
    cl_mem imported = clCreateBufferWithProperties(context, properties, 0, case_bytes, NULL, &code);
    OK(code);
    EXPECT(object_holds(LINEAR, imported, 1, 0));
    release(imported, next);
}

static void harmless_lookup(void) {
    clGetExtensionFunctionAddressForPlatform(platform, "clNoSuchFunction");
    EXPECT(clGetExtensionFunctionAddressForPlatform(platform, "clCreateBufferNV"));
    release(new_recurring_buffer(1), NULL);
    release(new_recurring_buffer(2), NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(image_of_an_extension),
        CASE(exported_handle),
        CASE(harmless_lookup),
        {0},
    };
    choose_size(2 * MiB, MiB);
    return run_cases((const struct test_case *[]){cases, NULL}, argc, argv);
}
