/* Buffers whose cl_mem is an image. */
#include "support/buffers.h"

enum { WIDTH = 37, HEIGHT = 21, ROW = 4 * WIDTH };
static const cl_image_format rgba = {CL_RGBA, CL_UNSIGNED_INT8};

/* Plain OpenCL on some rows of the image, which lie `pitch` apart on the host. */
static void move_rows(cl_mem image, bool writes, size_t first, size_t rows, uint8_t *memory, size_t pitch) {
    const size_t origin[3] = {0, first, 0};
    const size_t region[3] = {WIDTH, rows, 1};
    CL(writes ? clEnqueueWriteImage(queue, image, CL_TRUE, origin, region, pitch, 0, memory, 0, NULL, NULL)
              : clEnqueueReadImage(queue, image, CL_TRUE, origin, region, pitch, 0, memory, 0, NULL, NULL));
}

static void take_a_turn(ferry_buffer *buf, uint8_t model[HEIGHT][ROW], size_t pitch) {
    size_t first = random_below(HEIGHT);
    size_t rows = 1 + random_below(HEIGHT - first);
    /* With or without the gap after the last row. */
    size_t bytes = random_below(2) ? rows * pitch : (rows - 1) * pitch + ROW;
    ferry_access access = (ferry_access)random_below(3);
    bool is_on_host = random_below(2);
    uint8_t *host = is_on_host ? host_range(buf, access, first * pitch, bytes) : NULL;
    cl_mem image = is_on_host ? NULL : device_range(buf, access, first * pitch, bytes);

    uint8_t seen[HEIGHT][ROW];
    if (image)
        move_rows(image, false, first, rows, seen[0], ROW);
    for (size_t y = 0; y < rows && access != FERRY_OVERWRITE; y++)
        SAME(host ? host + y * pitch : seen[y], model[first + y], ROW);
    if (access == FERRY_READ)
        return;
    fill_random(model[first], rows * ROW);
    if (image)
        move_rows(image, true, first, rows, model[first], ROW);
    for (size_t y = 0; y < rows && host; y++)
        memcpy(host + y * pitch, model[first + y], ROW);
}

TEST(both_sides_see_each_others_rows) {
    FOR_EACH_STRATEGY (strategy) {
        for (size_t round = 0; round < 4; round++) {
            size_t pitch = ROW + (round % 2 ? 12 : 0);
            uint8_t *adopted = round < 2 ? NULL : random_bytes(HEIGHT * pitch);
            uint8_t *before = adopted ? copy_of(adopted, HEIGHT * pitch) : NULL;
            force_route(nth_route(random_below(FORCED_ROUTES)));
            ferry_buffer *buf = CREATE(.image = &rgba, .width = WIDTH, .height = HEIGHT, .pitch = round % 2 ? pitch : 0,
                                       .adopt = adopted, .strategy = strategy);
            assert_int_equal(buffer_info(buf).bytes, (HEIGHT - 1) * pitch + ROW);
            uint8_t model[HEIGHT][ROW];
            uint8_t *host = on_host(buf, FERRY_READ_WRITE);
            for (size_t y = 0; y < HEIGHT; y++) {
                if (!adopted)
                    fill_random(host + y * pitch, ROW);
                memcpy(model[y], host + y * pitch, ROW);
            }
            for (int turn = 0; turn < 30; turn++)
                take_a_turn(buf, model, pitch);
            ferry_buffer_destroy(&buf);
            for (size_t y = 0; y < HEIGHT && adopted; y++)
                memcpy(before + y * pitch, model[y], ROW);
            if (adopted)
                SAME(adopted, before, HEIGHT * pitch);
            free(adopted), free(before);
        }
    }
}

TEST(an_image_can_be_rebound_and_pictured) {
    enum { PITCH = ROW + 4, SIZE = HEIGHT * PITCH };
    uint8_t *frames[2] = {random_bytes(SIZE), random_bytes(SIZE)};
    ferry_buffer *buf = CREATE(.image = &rgba, .width = WIDTH, .height = HEIGHT, .pitch = PITCH);
    ferry_snapshot *snapshot;
    OK(ferry_snapshot_create(dev, &snapshot, &err));
    for (size_t i = 0; i < 2; i++) {
        OK(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = frames[i]), &err));
        OK(ferry_snapshot_take(snapshot, ferry_snapshot_params(.buffers = &buf, .count = 1), &err));
        const struct ferry_picture *picture;
        OK(ferry_snapshot_view(snapshot, 0, &picture, &err));
        for (size_t y = 0; y < HEIGHT; y++)
            SAME((const uint8_t *)picture->data[0] + y * ROW, frames[i] + y * PITCH, ROW);
        ferry_snapshot_release(snapshot);
    }
    REFUSED(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = frames[0], .bytes = 64), &err), FERRY_INVALID,
            "keeps its size");
    ferry_snapshot_destroy(&snapshot);
    ferry_buffer_destroy(&buf);
    free(frames[0]), free(frames[1]);
}

TEST(the_pool_gives_an_image_only_to_one_of_its_shape) {
    static const cl_image_format grey = {CL_R, CL_UNSIGNED_INT8};
    static const cl_image_format normalised = {CL_RGBA, CL_UNORM_INT8};
    const struct {
        const cl_image_format *format;
        size_t width, height;
    } shapes[] = {{&rgba, 8, 4}, {&rgba, 4, 8}, {&grey, 8, 16}, {&normalised, 8, 4}};
    for (size_t i = 0; i < FY_COUNT(shapes); i++) {
        ferry_buffer *buf = CREATE(.image = shapes[i].format, .width = shapes[i].width, .height = shapes[i].height,
                                   .flags = FERRY_RECYCLE);
        cl_image_format format;
        size_t width;
        CL(clGetImageInfo(on_device(buf, FERRY_OVERWRITE), CL_IMAGE_FORMAT, sizeof format, &format, NULL));
        CL(clGetImageInfo(on_device(buf, FERRY_OVERWRITE), CL_IMAGE_WIDTH, sizeof width, &width, NULL));
        SAME(&format, shapes[i].format, sizeof format);
        assert_int_equal(width, shapes[i].width);
        ferry_buffer_destroy(&buf);
    }
}

#define CREATION(...) ferry_buffer_create(dev, ferry_buffer_params(__VA_ARGS__), &buf, &err)

TEST(bad_images_name_their_cause) {
    ferry_buffer *buf;
    REFUSED(CREATION(.bytes = 64, .width = 4), FERRY_INVALID, "without an image format");
    REFUSED(CREATION(.image = &rgba, .width = 4), FERRY_INVALID, "a width and a height");
    REFUSED(CREATION(.image = &rgba, .width = 4, .height = 4, .bytes = 64), FERRY_INVALID, "no size in bytes");
    REFUSED(CREATION(.image = &rgba, .width = 4, .height = 4, .pitch = 15), FERRY_INVALID, "less than a row's 16");
    REFUSED(CREATION(.image = &rgba, .width = 4, .height = 4, .pitch = SIZE_MAX / 2), FERRY_OUT_OF_RANGE, "overflow");
    REFUSED(CREATION(.image = &rgba, .width = SIZE_MAX, .height = 4), FERRY_OUT_OF_RANGE, "the device's limit");
    REFUSED(CREATION(.image = &rgba, .width = 4, .height = 4, .dma_buf = &(int){0}), FERRY_UNSUPPORTED, "dma-buf");

    OK(CREATION(.image = &rgba, .width = 4, .height = 4, .pitch = 20, .strategy = "shared"));
    CONTAINS(buffer_info(buf).reason, "a layout of its own");
    struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_DEVICE, .offset = 16}};
    REFUSED(ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), &err), FERRY_INVALID, "not whole rows");
    *items = (struct ferry_turn){.buffer = buf, .side = FERRY_DEVICE, .offset = 20, .bytes = 24};
    REFUSED(ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), &err), FERRY_INVALID, "not whole rows");
    ferry_buffer_destroy(&buf);
}

TEST(images_are_swapped_if_kernels_see_one_shape) {
    ferry_buffer *first = CREATE(.image = &rgba, .width = 4, .height = 8);
    ferry_buffer *others[] = {CREATE(.image = &rgba, .width = 4, .height = 8, .pitch = 64),
                              CREATE(.image = &rgba, .width = 8, .height = 4), CREATE(.bytes = 128)};
    for (size_t i = 0; i < sizeof others / sizeof(ferry_buffer *); i++) {
        struct ferry_field fields[] = {{.current = first, .spare = others[i]}};
        if (i == 0)
            OK(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err));
        else
            REFUSED(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err), FERRY_INVALID, "width and height");
        ferry_buffer_destroy(&others[i]);
    }
    ferry_buffer_destroy(&first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(both_sides_see_each_others_rows),
        WITH_DEVICE(an_image_can_be_rebound_and_pictured),
        WITH_DEVICE(the_pool_gives_an_image_only_to_one_of_its_shape),
        WITH_DEVICE(images_are_swapped_if_kernels_see_one_shape),
        WITH_DEVICE(bad_images_name_their_cause),
    };
    return RUN_WITH_CONTEXT(tests);
}
