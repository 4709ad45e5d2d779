/* A stencil on every device of the machine, in two ways: one pass by a flow that shares its bands among them, and many
 * steps on slabs that stay on their devices and exchange halos. A lone device is opened twice. */
#include "example.h"

enum { WIDTH = 1024, HEIGHT = 768, STEPS = 20, MOST = 4 };
static const size_t row_bytes = WIDTH * sizeof(cl_uint);

/* Each cell becomes the mean of itself and those above and below, as far as there are any. */
static const char source[] =
    "kernel void smooth(global const uint *in, uint in_row, global uint *out, uint out_row, uint above, uint below) {"
    "    uint width = get_global_size(0), x = get_global_id(0), y = get_global_id(1);"
    "    global const uint *cell = in + (in_row + y) * width + x;"
    "    uint up = y + above > 0 ? *(cell - width) : *cell;"
    "    uint down = y + 1 < get_global_size(1) + below ? *(cell + width) : *cell;"
    "    out[(out_row + y) * width + x] = (up + 2 * *cell + down) / 4;"
    "}";

static ferry_device *devices[MOST];
static cl_kernel kernels[MOST];
static size_t count;
static cl_uint start[HEIGHT][WIDTH], result[HEIGHT][WIDTH], expected[2][HEIGHT][WIDTH];

struct rows {
    cl_mem mem;
    size_t first;
};

static cl_int enqueue_smooth(size_t d, struct rows in, struct rows out, size_t rows, size_t above, size_t below) {
    SET_ARG(kernels[d], 0, cl_mem, in.mem);
    SET_ARG(kernels[d], 1, cl_uint, (cl_uint)in.first);
    SET_ARG(kernels[d], 2, cl_mem, out.mem);
    SET_ARG(kernels[d], 3, cl_uint, (cl_uint)out.first);
    SET_ARG(kernels[d], 4, cl_uint, (cl_uint)above);
    SET_ARG(kernels[d], 5, cl_uint, (cl_uint)below);
    return launch(ferry_cl_queue(devices[d]), kernels[d], WIDTH, rows);
}

/* ---- One pass: whichever device is free takes the next band ---- */

static int smooth_band(void *unused, const struct ferry_band *band) {
    (void)unused;
    const struct ferry_view *in = band->views[0];
    const struct ferry_view *out = band->views[1];
    return enqueue_smooth(band->device, (struct rows){in->mem, in->offset / row_bytes},
                          (struct rows){out->mem, out->offset / row_bytes}, band->rows, in->above, in->below);
}

static void pass_once(void) {
    const struct ferry_array arrays[] = {{.data = start, .row_bytes = row_bytes, .role = FERRY_IN, .halo = 1},
                                         {.data = result, .row_bytes = row_bytes, .role = FERRY_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    check(ferry_call(NULL,
                     ferry_call_params(.enqueue = smooth_band, .rows = HEIGHT, FERRY_ARRAYS(arrays), .devices = devices,
                                       .device_count = count, .info = &info),
                     &err));
    for (size_t d = 0; d < count; d++)
        printf("device %zu took %llu rows\n", d, (unsigned long long)info.device_rows[d]);
}

/* ---- Many steps: each device keeps a slab, with a row of its neighbours' above and below ---- */

static size_t first_row(size_t d) {
    return HEIGHT * d / count;
}

static size_t rows_of(size_t d) {
    return first_row(d + 1) - first_row(d);
}

static void copy_row(const cl_mem *slabs, size_t from, size_t from_row, size_t to, size_t to_row) {
    check(ferry_copy(ferry_copy_params(.from_device = devices[from], .from = slabs[from],
                                       .from_offset = from_row * row_bytes, .to_device = devices[to], .to = slabs[to],
                                       .to_offset = to_row * row_bytes, .bytes = row_bytes),
                     &err));
}

static void simulate(void) {
    cl_mem slabs[2][MOST];
    for (size_t d = 0; d < count; d++) {
        slabs[0][d] = plain_buffer(devices[d], (rows_of(d) + 2) * row_bytes);
        slabs[1][d] = plain_buffer(devices[d], (rows_of(d) + 2) * row_bytes);
        check(ferry_write(devices[d], slabs[0][d], row_bytes, rows_of(d) * row_bytes, start[first_row(d)], &err));
    }
    for (size_t step = 0; step < STEPS; step++) {
        const cl_mem *in = slabs[step % 2];
        const cl_mem *out = slabs[(step + 1) % 2];
        for (size_t d = 0; d + 1 < count; d++) {
            copy_row(in, d, rows_of(d), d + 1, 0);
            copy_row(in, d + 1, 1, d, rows_of(d) + 1);
        }
        for (size_t d = 0; d < count; d++) {
            check_cl(
                enqueue_smooth(d, (struct rows){in[d], 1}, (struct rows){out[d], 1}, rows_of(d), d > 0, d + 1 < count));
            check_cl(clFlush(ferry_cl_queue(devices[d])));
        }
    }
    for (size_t d = 0; d < count; d++) {
        check(
            ferry_read(devices[d], slabs[STEPS % 2][d], row_bytes, rows_of(d) * row_bytes, result[first_row(d)], &err));
        clReleaseMemObject(slabs[0][d]), clReleaseMemObject(slabs[1][d]);
    }
}

static void check_result(size_t steps) {
    memcpy(expected[0], start, sizeof start);
    for (size_t step = 0; step < steps; step++)
        for (size_t y = 0; y < HEIGHT; y++)
            for (size_t x = 0; x < WIDTH; x++) {
                cl_uint(*in)[WIDTH] = expected[step % 2];
                expected[(step + 1) % 2][y][x] = (in[y - (y > 0)][x] + 2 * in[y][x] + in[y + (y + 1 < HEIGHT)][x]) / 4;
            }
    require(memcmp(result, expected[steps % 2], sizeof result) == 0, "wrong result");
}

int main(void) {
    for (char index[] = "0"; count < MOST && !ferry_open(ferry_open_params(.device = index), &devices[count], &err);
         index[0]++)
        count++;
    require(count, err.text);
    if (count == 1)
        check(ferry_open(NULL, &devices[count++], &err));
    for (size_t d = 0; d < count; d++)
        kernels[d] = build_kernel(devices[d], source, "smooth");

    fill_with_noise(start, sizeof start);
    pass_once();
    check_result(1);
    simulate();
    check_result(STEPS);
    printf("One pass, and %d steps on %zu devices, match the CPU's results.\n", STEPS, count);
    for (size_t d = 0; d < count; d++) {
        clReleaseKernel(kernels[d]);
        ferry_close(&devices[d]);
    }
}
