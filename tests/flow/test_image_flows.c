/* Flows whose device stages work on images. */
#include "support/buffers.h"

/* Each pixel becomes the sum of itself and those above and below. The sampler repeats the image's first and last row.
 */
static const char *source =
    "constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;\n"
    "kernel void sum(read_only image2d_t in, int from, write_only image2d_t out, int to) {\n"
    "    int y = get_global_id(0);\n"
    "    for (int x = 0; x < get_image_width(in); x++) {\n"
    "        uint4 total = 0;\n"
    "        for (int row = -1; row <= 1; row++)\n"
    "            total += read_imageui(in, edge, (int2)(x, from + y + row));\n"
    "        write_imageui(out, (int2)(x, to + y), total & 255);\n"
    "    }\n"
    "}\n";

static const cl_image_format rgba = {CL_RGBA, CL_UNSIGNED_INT8};
static const cl_image_format grey = {CL_R, CL_UNSIGNED_INT8};
static const cl_image_format pairs = {CL_RG, CL_UNSIGNED_INT8};

static cl_kernel kernel;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int with_kernel(void **state) {
    open_device(state);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CL(clBuildProgram(program, 0, NULL, "-w", NULL, NULL));
    kernel = clCreateKernel(program, "sum", NULL);
    CL(clReleaseProgram(program));
    return 0;
}

static int without_kernel(void **state) {
    CL(clReleaseKernel(kernel));
    return close_device(state);
}

/* From each array of the first half to its counterpart in the second. */
static int sum(void *plane_count, const struct ferry_band *band) {
    size_t count = *(const size_t *)plane_count;
    cl_int code = CL_SUCCESS;
    pthread_mutex_lock(&lock);
    for (size_t plane = 0; plane < count && !code; plane++) {
        for (cl_uint side = 0; side < 2; side++) {
            const struct ferry_view *view = band->views[side * count + plane];
            code |= clSetKernelArg(kernel, 2 * side, sizeof(cl_mem), &view->mem);
            code |= clSetKernelArg(kernel, 2 * side + 1, sizeof(cl_int), &(cl_int){(cl_int)view->offset});
        }
        code |= clEnqueueNDRangeKernel(band->queue, kernel, 1, NULL, &band->views[plane]->rows, &(size_t){1}, 0, NULL,
                                       NULL);
    }
    pthread_mutex_unlock(&lock);
    return code;
}

static void sum_on_cpu(uint8_t *out, const uint8_t *in, size_t row_bytes, size_t pitch, size_t rows) {
    for (size_t y = 0; y < rows; y++)
        for (size_t x = 0; x < row_bytes; x++)
            out[y * pitch + x] =
                (uint8_t)(in[(y - (y > 0)) * pitch + x] + in[y * pitch + x] + in[(y + (y + 1 < rows)) * pitch + x]);
}

/* `dev`, and a second device on its queue. Returns how many of them can share a flow. */
static size_t open_pair(ferry_device *pair[2]) {
    pair[0] = dev;
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none"), &pair[1], &err));
    return is_simulated() ? 1 : 2;
}

TEST(bands_of_an_image_give_what_the_whole_would) {
    for (uint64_t seed = 1; seed <= 16; seed++) {
        seed_random(seed);
        size_t rows = 1 + random_below(40);
        size_t row_bytes = 4 * (1 + random_below(12));
        size_t pitch = row_bytes + 4 * random_below(3);
        uint8_t *in = random_bytes(rows * pitch);
        uint8_t *out = random_bytes(rows * pitch);
        uint8_t *expected = copy_of(out, rows * pitch);
        sum_on_cpu(expected, in, row_bytes, pitch, rows);
        const struct ferry_array arrays[] = {
            {.data = in, .row_bytes = row_bytes, .pitch = pitch, .role = FERRY_IN, .halo = 1, .image = &rgba},
            {.data = out, .row_bytes = row_bytes, .pitch = pitch, .role = FERRY_OUT, .image = &rgba}};
        ferry_device *pair[2];
        size_t count = 1 + random_below(open_pair(pair));
        force_route(nth_route(seed));
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = sum, .user = &(size_t){1}, .rows = rows, FERRY_ARRAYS(arrays),
                                        .band_rows = random_below(3) ? 1 + random_below(9) : 0, .devices = pair,
                                        .device_count = count, .strategy = strategies[seed % FY_COUNT(strategies)]),
                      &err));
        SAME(out, expected, rows * pitch);
        ferry_close(&pair[1]);
        free(in), free(out), free(expected);
    }
}

TEST(an_array_that_is_higher_than_any_image_goes_in_bands) {
    size_t height;
    CL(clGetDeviceInfo(device_id, CL_DEVICE_IMAGE2D_MAX_HEIGHT, sizeof height, &height, NULL));
    size_t rows = height + 5;
    uint8_t *in = random_bytes(rows * 4);
    uint8_t *out = random_bytes(rows * 4);
    uint8_t *expected = random_bytes(rows * 4);
    sum_on_cpu(expected, in, 4, 4, rows);
    const struct ferry_array arrays[] = {{.data = in, .row_bytes = 4, .role = FERRY_IN, .halo = 1, .image = &rgba},
                                         {.data = out, .row_bytes = 4, .role = FERRY_OUT, .image = &rgba}};
    struct ferry_call_params *params =
        ferry_call_params(.enqueue = sum, .user = &(size_t){1}, .rows = rows, FERRY_ARRAYS(arrays));
    OK(ferry_call(dev, params, &err));
    SAME(out, expected, rows * 4);
    params->band_rows = rows;
    REFUSED(ferry_call(dev, params, &err), FERRY_OUT_OF_RANGE, "passes the device's limit");
    free(in), free(out), free(expected);
}

TEST(image_buffers_serve_as_arrays) {
    enum { WIDTH = 9, HEIGHT = 14, ROW = 4 * WIDTH, PITCH = ROW + 8, SIZE = PITCH * HEIGHT };
    for (uint32_t use = FERRY_USE_REUSED; use <= FERRY_USE_RESIDENT; use++) {
        uint8_t *in = random_bytes(SIZE);
        uint8_t *out = random_bytes(SIZE);
        uint8_t *expected = copy_of(out, SIZE);
        sum_on_cpu(expected, in, ROW, PITCH, HEIGHT);
        struct ferry_array arrays[] = {{.row_bytes = ROW, .role = FERRY_IN, .halo = 1},
                                       {.row_bytes = ROW, .role = FERRY_OUT}};
        for (size_t i = 0; i < 2; i++)
            arrays[i].buffer = CREATE(.image = &rgba, .width = WIDTH, .height = HEIGHT, .pitch = PITCH,
                                      .adopt = i ? out : in, .use = use);
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = sum, .user = &(size_t){1}, .rows = HEIGHT, FERRY_ARRAYS(arrays),
                                        .band_rows = 4),
                      &err));
        ferry_buffer_destroy(&arrays[0].buffer), ferry_buffer_destroy(&arrays[1].buffer);
        SAME(out, expected, SIZE);
        free(in), free(out), free(expected);
    }
}

static bool has_format(const cl_image_format *format) {
    cl_image_format formats[512];
    cl_uint count;
    CL(clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D, FY_COUNT(formats), formats,
                                  &count));
    for (size_t i = 0; i < fy_min(count, FY_COUNT(formats)); i++)
        if (!memcmp(&formats[i], format, sizeof *format))
            return true;
    return false;
}

TEST(a_stream_takes_nv12_frames_of_changing_height) {
    enum { WIDTH = 16, HEIGHT = 12, FRAMES = 8, SIZE = WIDTH * HEIGHT };
    /* PoCL and rusticl have no two-channel images, so there the chroma plane is one channel of twice the width. */
    const cl_image_format *chroma = has_format(&pairs) ? &pairs : &grey;
    const struct ferry_array arrays[] = {{.row_bytes = WIDTH, .role = FERRY_IN, .image = &grey},
                                         {.row_bytes = WIDTH, .role = FERRY_IN, .image = chroma, .divide = 2},
                                         {.row_bytes = WIDTH, .role = FERRY_OUT, .image = &grey},
                                         {.row_bytes = WIDTH, .role = FERRY_OUT, .image = chroma, .divide = 2}};
    const struct ferry_stage stages[] = {
        {.run = sum, .user = &(size_t){2}, .side = FERRY_DEVICE, .reads = 3, .writes = 12}};
    ferry_device *pair[2];
    size_t most = open_pair(pair);
    for (size_t count = 1; count <= most; count++) {
        ferry_pipeline *stream;
        OK(ferry_pipeline_create(dev,
                                 ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = HEIGHT,
                                                       .depth = 2, .devices = pair, .device_count = count),
                                 &stream, &err));
        for (size_t frame = 0; frame < FRAMES; frame++) {
            size_t rows = frame % 3 ? HEIGHT : 1 + random_below(HEIGHT);
            const size_t plane_rows[] = {rows, (rows + 1) / 2};
            uint8_t expected[2][SIZE];
            const struct ferry_band *item;
            OK(ferry_pipeline_acquire(stream, &item, &err));
            for (size_t plane = 0; plane < 2; plane++) {
                fill_random(item->views[plane]->data, item->views[plane]->bytes);
                sum_on_cpu(expected[plane], item->views[plane]->data, WIDTH, WIDTH, plane_rows[plane]);
            }
            REFUSED(ferry_pipeline_submit_part(stream, ferry_submit_params(.bytes = (const size_t[4]){5}), &err),
                    FERRY_INVALID, "an image");
            OK(ferry_pipeline_submit_part(stream, ferry_submit_params(.rows = rows), &err));
            OK(ferry_pipeline_collect(stream, 0, &item, &err));
            for (size_t plane = 0; plane < 2; plane++)
                SAME(item->views[2 + plane]->data, expected[plane], plane_rows[plane] * WIDTH);
        }
        ferry_pipeline_destroy(&stream);
    }
    ferry_close(&pair[1]);
}

TEST(bad_images_name_their_cause) {
    uint8_t data[64];
    struct ferry_array arrays[] = {{.data = data, .row_bytes = 6, .role = FERRY_IN, .image = &rgba}};
    const struct ferry_call_params *params =
        ferry_call_params(.enqueue = sum, .user = &(size_t){0}, .rows = 2, FERRY_ARRAYS(arrays));
    REFUSED(ferry_call(dev, params, &err), FERRY_INVALID, "not whole pixels");
    arrays->image = &(cl_image_format){0x410E, CL_UNORM_INT8}; /* CL_NV12_INTEL */
    REFUSED(ferry_call(dev, params, &err), FERRY_UNSUPPORTED, "plane by plane");
    *arrays = (struct ferry_array){.buffer = CREATE(.bytes = 64), .row_bytes = 8, .role = FERRY_IN, .image = &rgba};
    REFUSED(ferry_call(dev, params, &err), FERRY_INVALID, "that its buffer does not have");
    ferry_buffer_destroy(&arrays->buffer);
    arrays->buffer = CREATE(.image = &rgba, .width = 3, .height = 2);
    REFUSED(ferry_call(dev, params, &err), FERRY_INVALID, "rows of its buffer's image");
    ferry_buffer_destroy(&arrays->buffer);
}

#define WITH_KERNEL(test) cmocka_unit_test_setup_teardown(test, with_kernel, without_kernel)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_KERNEL(bands_of_an_image_give_what_the_whole_would),
        WITH_KERNEL(an_array_that_is_higher_than_any_image_goes_in_bands),
        WITH_KERNEL(image_buffers_serve_as_arrays),
        WITH_KERNEL(a_stream_takes_nv12_frames_of_changing_height),
        WITH_DEVICE(bad_images_name_their_cause),
    };
    return RUN_WITH_CONTEXT(tests);
}
