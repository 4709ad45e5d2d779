#include "memory/image.h"

static size_t channels_of(cl_channel_order order) {
    switch (order) {
    case CL_R:
    case CL_A:
    case CL_INTENSITY:
    case CL_LUMINANCE:
    case CL_DEPTH:
        return 1;
    case CL_RG:
    case CL_RA:
        return 2;
    case CL_RGBA:
    case CL_BGRA:
    case CL_ARGB:
    case CL_ABGR:
    case CL_sRGBA:
    case CL_sBGRA:
        return 4;
    default:
        return 0;
    }
}

static size_t pixel_bytes_of(const cl_image_format *format) {
    size_t channels = channels_of(format->image_channel_order);
    switch (format->image_channel_data_type) {
    case CL_SNORM_INT8:
    case CL_UNORM_INT8:
    case CL_SIGNED_INT8:
    case CL_UNSIGNED_INT8:
        return channels;
    case CL_SNORM_INT16:
    case CL_UNORM_INT16:
    case CL_SIGNED_INT16:
    case CL_UNSIGNED_INT16:
    case CL_HALF_FLOAT:
        return 2 * channels;
    case CL_SIGNED_INT32:
    case CL_UNSIGNED_INT32:
    case CL_FLOAT:
        return 4 * channels;
    /* These pack a whole pixel. */
    case CL_UNORM_SHORT_565:
    case CL_UNORM_SHORT_555:
        return 2;
    case CL_UNORM_INT_101010:
    case CL_UNORM_INT_101010_2:
        return 4;
    default:
        return 0;
    }
}

ferry_status fy_image_set_format(struct fy_image *image, const cl_image_format *format, ferry_error *err) {
    *image = (struct fy_image){.format = *format, .pixel_bytes = pixel_bytes_of(format)};
    if (!image->pixel_bytes)
        return fy_fail(err, FERRY_UNSUPPORTED,
                       "the image format (order 0x%X, type 0x%X) has no known pixel size; describe a planar frame "
                       "plane by plane, with CL_R and CL_RG",
                       format->image_channel_order, format->image_channel_data_type);
    return FERRY_OK;
}

static ferry_status ask(const ferry_device *dev, cl_device_info what, size_t *value, ferry_error *err) {
    return fy_cl(dev->cl->clGetDeviceInfo(dev->caps.id, what, sizeof *value, value, NULL), "describe the device", err);
}

ferry_status fy_image_check_size(const ferry_device *dev, const struct fy_image *image, size_t *most_rows,
                                 ferry_error *err) {
    size_t width = 0;
    size_t height = 0;
    FY_TRY(ask(dev, CL_DEVICE_IMAGE2D_MAX_WIDTH, &width, err));
    FY_TRY(ask(dev, CL_DEVICE_IMAGE2D_MAX_HEIGHT, &height, err));
    if (!width || !height)
        return fy_fail(err, FERRY_UNSUPPORTED, "%s has no images", dev->caps.name);
    if (image->width > width || image->height > height)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "an image of %zu x %zu pixels passes the device's limit of %zu x %zu",
                       image->width, image->height, width, height);
    if (most_rows)
        *most_rows = height;
    return FERRY_OK;
}

ferry_status fy_image_create(const ferry_device *dev, const struct fy_image *image, cl_mem *mem, ferry_error *err) {
    const cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = image->width, .image_height = image->height};
    cl_int code;
    *mem = dev->cl->clCreateImage(dev->context, CL_MEM_READ_WRITE, &image->format, &shape, NULL, &code);
    if (code == CL_IMAGE_FORMAT_NOT_SUPPORTED || code == CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)
        return fy_fail(err, FERRY_UNSUPPORTED, "%s has no images of order 0x%X and type 0x%X", dev->caps.name,
                       image->format.image_channel_order, image->format.image_channel_data_type);
    return fy_cl(code, "create an image", err);
}
