/* The four ways to create an image. Images are PoCL's own, and count against the memory limit. */
#include "state.h"

#include <stdlib.h>

/* Replaces an image that was filled from the current pages by one from the held pages, if they are a pin's. */
static cl_mem refill_from_pin(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                              const cl_image_desc *shape, void *host, cl_mem image) {
    cl_mem_object_type type = shape->image_type;
    size_t region[3] = {shape->image_width, 1, 1};
    if (type == CL_MEM_OBJECT_IMAGE2D || type == CL_MEM_OBJECT_IMAGE2D_ARRAY || type == CL_MEM_OBJECT_IMAGE3D)
        region[1] = shape->image_height;
    if (type == CL_MEM_OBJECT_IMAGE1D_ARRAY || type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        region[2] = shape->image_array_size;
    if (type == CL_MEM_OBJECT_IMAGE3D)
        region[2] = shape->image_depth;
    struct host_range range = pixel_range(image, region, shape->image_row_pitch, shape->image_slice_pitch, host);
    /* The program has to supply the last row's padding too. */
    void *held = copy_from_pin(linear_range(host, range.slice_pitch * range.slices));
    if (!held)
        return image;
    pocl.clReleaseMemObject(image);
    image = pocl.clCreateImage(context, flags, format, shape, held, NULL);
    free(held);
    return image;
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *result) {
    REFUSE_IF_INJECTED(clCreateImage, result);
    struct object object = {.flags = flags, .is_shared = true};
    object.mem = pocl.clCreateImage(context, flags, format, shape, host, result);
    if (object.mem && flags & CL_MEM_COPY_HOST_PTR)
        object.mem = refill_from_pin(context, flags, format, shape, host, object.mem);
    if (!object.mem)
        return NULL;
    object.parent = shape->buffer;
    if (!object.parent)
        pocl.clGetMemObjectInfo(object.mem, CL_MEM_SIZE, sizeof object.bytes, &object.bytes, NULL);
    if (!has_room(object.bytes, false)) {
        pocl.clReleaseMemObject(object.mem);
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, result);
    }
    return enlist(object);
}

static cl_mem create_image_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                           const cl_image_format *format, const cl_image_desc *shape, void *host,
                                           cl_int *result) {
    if (properties && *properties)
        return refuse(CL_INVALID_PROPERTY, result);
    return create_image(context, flags, format, shape, host, result);
}

static cl_mem create_image_2d(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                              size_t height, size_t row, void *host, cl_int *result) {
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height, .image_row_pitch = row};
    return create_image(context, flags, format, &shape, host, result);
}

static cl_mem create_image_3d(cl_context context, cl_mem_flags flags, const cl_image_format *format, size_t width,
                              size_t height, size_t depth, size_t row, size_t slice, void *host, cl_int *result) {
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE3D,
                           .image_width = width,
                           .image_height = height,
                           .image_depth = depth,
                           .image_row_pitch = row,
                           .image_slice_pitch = slice};
    return create_image(context, flags, format, &shape, host, result);
}

void install_images(void) {
    table.clCreateImage = create_image;
    table.clCreateImageWithProperties = create_image_with_properties;
    table.clCreateImage2D = create_image_2d;
    table.clCreateImage3D = create_image_3d;
}
