/* The shape of a 2D image that clferry makes. */
#pragma once

#include "device/device.h"

/* All zero stands for no image. */
struct fy_image {
    cl_image_format format;
    size_t pixel_bytes, width, height;
};

static inline bool fy_is_image(const struct fy_image *image) {
    return image->pixel_bytes != 0;
}

static inline size_t fy_image_row_bytes(const struct fy_image *image) {
    return image->width * image->pixel_bytes;
}

static inline bool fy_have_one_format(const struct fy_image *a, const struct fy_image *b) {
    return a->format.image_channel_order == b->format.image_channel_order &&
           a->format.image_channel_data_type == b->format.image_channel_data_type;
}

/* Starts `image` with the format and its pixel size. Refuses a format whose pixels have no known size. */
ferry_status fy_image_set_format(struct fy_image *image, const cl_image_format *format, ferry_error *err);

/* Refuses an image that is too large for the device. `most_rows`, which may be NULL, receives the greatest height. */
ferry_status fy_image_check_size(const ferry_device *dev, const struct fy_image *image, size_t *most_rows,
                                 ferry_error *err);

ferry_status fy_image_create(const ferry_device *dev, const struct fy_image *image, cl_mem *mem, ferry_error *err);
