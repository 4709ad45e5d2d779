/* Stages for the tests of several devices. */
#pragma once

#include "exceptions.h"
#include "flow/share_history.h"
#include "support/buffers.h"
#include "support/devices.h"

#include <stdatomic.h>

/* Each byte becomes the sum of those within `halo` rows of it, as far as there are any, and of a table's. */
static const char source[] =
    "kernel void blur(global const uchar *in, global uchar *out, global const uchar *table, uint8 at, uint4 shape) {\n"
    "    int y = get_global_id(0), rows = shape.x, halo = shape.y;\n"
    "    int first = max(y - halo, -(int)at.s4), end = min(y + halo + 1, rows + (int)at.s5);\n"
    "    for (int x = 0; x < shape.z; x++) {\n"
    "        uchar sum = table[x % 16];\n"
    "        for (int row = first; row < end; row++)\n"
    "            sum += in[(int)at.s0 + row * (int)at.s1 + x];\n"
    "        out[at.s2 + y * at.s3 + x] = sum;\n"
    "    }\n"
    "}\n";

enum { ROW = 256, ROWS = 256, SIZE = ROW * ROWS };
enum { TABLE, IN, OUT, FIRST, SECOND, TABLE_BYTES = 16, FAILURE = -1234 };
static const uint8_t table[TABLE_BYTES] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};

static inline void blur_on_cpu(uint8_t *out, size_t out_pitch, const uint8_t *in, size_t in_pitch, size_t row_bytes,
                               size_t rows, size_t halo) {
    for (size_t y = 0; y < rows; y++)
        for (size_t x = 0; x < row_bytes; x++) {
            uint8_t sum = table[x % TABLE_BYTES];
            for (size_t row = y - fy_min(y, halo); row < fy_min(y + halo + 1, rows); row++)
                sum += in[row * in_pitch + x];
            out[y * out_pitch + x] = sum;
        }
}

struct blur {
    size_t from, to, halo, row_bytes;
    int (*before)(const struct ferry_band *band); /* may be NULL */
};

static inline int blur(void *user, const struct ferry_band *band) {
    const struct blur *blur = user;
    int result = blur->before ? blur->before(band) : 0;
    if (result)
        return result;
    const struct ferry_view *in = band->views[blur->from];
    const struct ferry_view *out = band->views[blur->to];
    cl_uint8 at = {{(cl_uint)in->offset, (cl_uint)in->pitch, (cl_uint)out->offset, (cl_uint)out->pitch,
                    (cl_uint)in->above, (cl_uint)in->below}};
    cl_uint4 shape = {{(cl_uint)band->rows, (cl_uint)blur->halo, (cl_uint)blur->row_bytes}};
    cl_kernel kernel = kernels[band->device];
    cl_int code = clSetKernelArg(kernel, 0, sizeof(cl_mem), &in->mem);
    code = code ? code : clSetKernelArg(kernel, 1, sizeof(cl_mem), &out->mem);
    code = code ? code : clSetKernelArg(kernel, 2, sizeof(cl_mem), &band->views[TABLE]->mem);
    code = code ? code : clSetKernelArg(kernel, 3, sizeof at, &at);
    code = code ? code : clSetKernelArg(kernel, 4, sizeof shape, &shape);
    return code ? code : clEnqueueNDRangeKernel(band->queue, kernel, 1, NULL, &band->rows, &(size_t){1}, 0, NULL, NULL);
}

/* ---- Stages that make the devices meet, however the threads are scheduled ---- */

static atomic_uint seen_devices;

static inline bool soon(bool (*holds)(void)) {
    for (double until = fy_seconds() + 60; !holds() && fy_seconds() < until;)
        fy_nap();
    return holds();
}

static inline bool two_have_come(void) {
    return __builtin_popcount(seen_devices) >= 2;
}

static inline int meet(const struct ferry_band *band) {
    seen_devices |= 1U << band->device;
    return soon(two_have_come) ? 0 : FAILURE;
}

/* Makes every flow that has run so far look much faster on this device alone. */
static inline void favour(size_t device) {
    devices[0]->settings.ignores_load = false;
    struct fy_share_record *records = devices[0]->share_history->records;
    for (size_t i = 0; i < FY_SHARE_RECORDS; i++)
        records[i] = (struct fy_share_record){
            .key = records[i].key, .shared = {1e6, 1e6}, .alone = {1e-9, 1e-9}, .device = device};
}

static inline int reset(void **state) {
    seen_devices = 0;
    return open_devices(state);
}

#define MEETING(test) cmocka_unit_test_setup_teardown(test, reset, close_devices)
