/* Images of every type, created, written and read with pitches. */
#include "semantics.h"

/* `size` is in the axes of a region: the second of a 1D array counts its layers. */
struct picture {
    cl_mem_object_type type;
    cl_image_format format;
    size_t pixel_bytes;
    size_t size[3];
};

/* Bytes from one step to the next along the second and third axes of host memory, and the two pitches that say so. */
struct layout {
    size_t step_y, step_z, row_pitch, slice_pitch;
};

static const cl_image_format rgba8 = {CL_RGBA, CL_UNSIGNED_INT8};

static size_t at_most(size_t value, size_t limit) {
    return value < limit ? value : limit;
}

static struct layout layout_of(struct picture picture, const size_t *region, size_t spare_pixels, size_t spare_rows) {
    size_t row = (region[0] + spare_pixels) * picture.pixel_bytes;
    size_t slice = row * (region[1] + spare_rows);
    if (!spare_pixels)
        return (struct layout){row, slice, 0, 0};
    if (picture.type == CL_MEM_OBJECT_IMAGE1D_ARRAY) {
        /* Drivers disagree on which of the two pitches separates its layers. */
        return (struct layout){row, slice, row, row};
    }
    bool has_slices = picture.type == CL_MEM_OBJECT_IMAGE2D_ARRAY || picture.type == CL_MEM_OBJECT_IMAGE3D;
    return (struct layout){row, slice, row, has_slices ? slice : 0};
}

static void copy_rows(char *to, struct layout to_layout, const char *from, struct layout from_layout, size_t row_bytes,
                      const size_t *region) {
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            memcpy(to + y * to_layout.step_y + z * to_layout.step_z,
                   from + y * from_layout.step_y + z * from_layout.step_z, row_bytes);
}

static cl_mem new_picture(struct picture picture, cl_mem backing, void *host, struct layout layout) {
    cl_int code;
    cl_image_desc shape = {.image_type = picture.type,
                           .image_width = picture.size[0],
                           .image_height = picture.size[1],
                           .image_depth = picture.size[2],
                           .image_array_size = picture.size[picture.type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? 1 : 2],
                           .image_row_pitch = layout.row_pitch,
                           .image_slice_pitch = layout.slice_pitch};
    shape.buffer = backing;
    cl_mem made = clCreateImage(context, host ? CL_MEM_COPY_HOST_PTR : 0, &picture.format, &shape, host, &code);
    OK(code);
    return made;
}

/* Writes an inner region and reads the whole, each with a pitch of its own. `model` is the image, packed. */
static void write_and_read(struct picture picture, cl_mem image, char *model) {
    const size_t zero[3] = {0};
    size_t origin[3];
    size_t region[3];
    for (int axis = 0; axis < 3; axis++) {
        origin[axis] = picture.size[axis] > 3;
        region[axis] = picture.size[axis] - 3 * origin[axis];
    }
    struct layout packed = layout_of(picture, picture.size, 0, 0);
    char *inner = model + origin[0] * picture.pixel_bytes + origin[1] * packed.step_y + origin[2] * packed.step_z;
    size_t room = layout_of(picture, picture.size, 9, 2).step_z * picture.size[2] + 8;
    char *source = host_array(room, 0);
    char *result = host_array(room, 0);
    char *wanted = host_array(room, 0);
    room -= room % 4;
    for (uint32_t round = 0; round < 4; round++) {
        bool is_padded = round < 2;
        struct layout in = layout_of(picture, region, is_padded ? 5 : 0, is_padded ? 1 : 0);
        struct layout out = layout_of(picture, picture.size, is_padded ? 9 : 0, is_padded ? 2 : 0);
        fill(source, room, 2 + round);
        OK(clEnqueueWriteImage(queue, image, round % 2, origin, region, in.row_pitch, in.slice_pitch, source + 1, 0,
                               NULL, NULL));
        fill(result, room, 9);
        OK(clEnqueueReadImage(queue, image, round % 2, zero, picture.size, out.row_pitch, out.slice_pitch, result + 3,
                              0, NULL, NULL));
        OK(clFinish(queue));
        copy_rows(inner, packed, source + 1, in, region[0] * picture.pixel_bytes, region);
        copy_rows((char *)fill(wanted, room, 9) + 3, out, model, packed, packed.step_y, picture.size);
        EXPECT(!memcmp(result, wanted, room));
    }
}

static void check_picture(struct picture picture, size_t spare_pixels) {
    SKIP_UNLESS(has_images(), "no images");
    struct layout packed = layout_of(picture, picture.size, 0, 0);
    struct layout given = layout_of(picture, picture.size, spare_pixels, spare_pixels ? 1 : 0);
    char *initial = host_array(given.step_z * picture.size[2] + 4, 1);
    char *model = host_array(packed.step_z * picture.size[2], 0);
    copy_rows(model, packed, initial, given, packed.step_y, picture.size);
    cl_mem image = new_picture(picture, NULL, initial, given);
    memset(initial, 0, given.step_z * picture.size[2]);
    write_and_read(picture, image, model);
    release(image, NULL);
}

static struct picture flat(cl_image_format format, size_t pixel_bytes) {
    size_t width = 12004 / pixel_bytes / (pixel_bytes < 4 ? 2 : 1);
    size_t height = at_most(case_bytes / (width * pixel_bytes), 8000);
    return (struct picture){CL_MEM_OBJECT_IMAGE2D, format, pixel_bytes, {width, height, 1}};
}

static struct picture deep(cl_mem_object_type type) {
    return (struct picture){type, rgba8, 4, {301, 97, at_most(case_bytes / ((size_t)301 * 97 * 4), 2000)}};
}

static void image_written_with_row_pitch(void) {
    check_picture(flat(rgba8, 4), 0);
}

static void image_with_one_byte_pixels(void) {
    check_picture(flat((cl_image_format){CL_R, CL_UNORM_INT8}, 1), 0);
}

static void image_with_sixteen_byte_pixels(void) {
    check_picture(flat((cl_image_format){CL_RGBA, CL_UNSIGNED_INT32}, 16), 0);
}

static void image_1d(void) {
    check_picture((struct picture){CL_MEM_OBJECT_IMAGE1D, rgba8, 4, {8001, 1, 1}}, 0);
}

static void image_1d_array(void) {
    size_t layers = at_most(case_bytes / ((size_t)8001 * 4), 2000);
    check_picture((struct picture){CL_MEM_OBJECT_IMAGE1D_ARRAY, rgba8, 4, {8001, layers, 1}}, 0);
}

static void image_2d_array(void) {
    check_picture(deep(CL_MEM_OBJECT_IMAGE2D_ARRAY), 0);
}

static void image_3d(void) {
    check_picture(deep(CL_MEM_OBJECT_IMAGE3D), 0);
}

static void image_created_from_padded_rows(void) {
    check_picture(flat(rgba8, 4), 7);
}

static void image_created_from_padded_slices(void) {
    check_picture(deep(CL_MEM_OBJECT_IMAGE3D), 7);
}

/* PoCL leaks a few bytes for each image over a buffer. */
static void image_1d_buffer(void) {
    SKIP_UNLESS(has_images(), "no images");
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    QUERY(clGetDeviceInfo, device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, size_t, widest);
    struct picture picture = {CL_MEM_OBJECT_IMAGE1D_BUFFER, rgba8, 4, {at_most(case_bytes / 4, widest), 1, 1}};
    char *model = host_array(case_bytes, 1);
    char *result = host_array(case_bytes, 9);
    cl_mem backing = new_filled(LINEAR, 0, 1);
    cl_mem image = new_picture(picture, backing, NULL, (struct layout){0});
    write_and_read(picture, image, model);
    download(queue, backing, result, case_bytes);
    EXPECT(!memcmp(result, model, case_bytes));
    release(image, backing);
}

static void image_keeps_its_released_buffer(void) {
    SKIP_UNLESS(has_images(), "no images");
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    QUERY(clGetDeviceInfo, device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, size_t, widest);
    struct picture picture = {CL_MEM_OBJECT_IMAGE1D_BUFFER, rgba8, 4, {at_most(case_bytes / 4, widest), 1, 1}};
    void *result = host_array(case_bytes, 9);
    cl_mem backing = new_filled(LINEAR, 0, 1);
    cl_mem image = new_picture(picture, backing, NULL, (struct layout){0});
    release(backing, NULL);
    for (uint32_t round = 0; round < 3; round++)
        release(new_filled(LINEAR, 0, 2 + round), NULL);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, (size_t[3]){0}, picture.size, 0, 0, result, 0, NULL, NULL));
    EXPECT(holds(result, picture.size[0] * 4, 1, 0));
    release(image, NULL);
}

static void image_reports_the_flags_it_was_given(void) {
    static const cl_mem_flags kinds[] = {CL_MEM_READ_WRITE, CL_MEM_READ_ONLY | CL_MEM_HOST_NO_ACCESS,
                                         CL_MEM_READ_ONLY | CL_MEM_HOST_READ_ONLY};
    SKIP_UNLESS(has_images(), "no images");
    const size_t zero[3] = {0};
    const size_t region[3] = {ROW_BYTES / 4, case_bytes / ROW_BYTES, 1};
    cl_mem copy = new_buffer(0, case_bytes, NULL);
    for (uint32_t i = 0; i < COUNT(kinds); i++) {
        cl_mem image = new_filled(IMAGE, kinds[i], i);
        QUERY(clGetMemObjectInfo, image, CL_MEM_FLAGS, cl_mem_flags, flags);
        EXPECT(flags == (kinds[i] | CL_MEM_COPY_HOST_PTR));
        OK(clEnqueueCopyImageToBuffer(queue, image, copy, zero, region, 0, 0, NULL, NULL));
        OK(clReleaseMemObject(image));
        EXPECT(object_holds(LINEAR, copy, i, 0));
    }
    release(copy, NULL);
}

static void image_from_the_old_call_is_filled_copied_and_mapped(void) {
    SKIP_UNLESS(has_images(), "no images");
    const size_t zero[3] = {0};
    const size_t region[3] = {ROW_BYTES / 4, case_bytes / ROW_BYTES, 1};
    char *host = host_array(case_bytes, 1);
    cl_int code;
    size_t pitch;
    cl_mem first = clCreateImage2D(context, CL_MEM_COPY_HOST_PTR, &rgba8, region[0], region[1], 0, host, &code);
    OK(code);
    cl_mem second = new_filled(IMAGE, 0, 2);
    OK(clEnqueueFillImage(queue, second, (cl_uint[4]){0}, zero, region, 0, NULL, NULL));
    OK(clEnqueueCopyImage(queue, first, second, zero, zero, region, 0, NULL, NULL));
    char *mapped =
        clEnqueueMapImage(queue, second, CL_TRUE, CL_MAP_READ, zero, region, &pitch, NULL, 0, NULL, NULL, &code);
    OK(code);
    for (size_t row = 0; row < region[1]; row++)
        EXPECT(!memcmp(mapped + row * pitch, host + row * ROW_BYTES, ROW_BYTES));
    unmap(second, mapped);
    release(first, second);
}

const struct test_case image_cases[] = {
    CASE(image_written_with_row_pitch),
    CASE(image_with_one_byte_pixels),
    CASE(image_with_sixteen_byte_pixels),
    CASE(image_1d),
    CASE(image_1d_array),
    CASE(image_1d_buffer),
    CASE(image_2d_array),
    CASE(image_3d),
    CASE(image_created_from_padded_rows),
    CASE(image_created_from_padded_slices),
    CASE(image_keeps_its_released_buffer),
    CASE(image_reports_the_flags_it_was_given),
    CASE(image_from_the_old_call_is_filled_copied_and_mapped),
    {0},
};
