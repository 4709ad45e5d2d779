/* The library on another architecture. Usage: check PAGE-BYTES, which is what the system has to report. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include <clferry.h>
#pragma GCC diagnostic pop

#include "device/device.h"
#include "measure/random_data.h"
#include "memory/pool.h"
#include "transfer/copy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static ferry_error err;
static ferry_device *dev;
static size_t page;

static void expect(bool holds, int line, const char *text) {
    if (holds)
        return;
    fprintf(stderr, "line %d: expected %s. %s\n", line, text, err.text);
    exit(1);
}

#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define OK(call) EXPECT((call) == FERRY_OK)

/* Between two closed pages. */
static char *guarded_noise(size_t bytes, uint32_t seed) {
    char *pages = mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + page, bytes, PROT_READ | PROT_WRITE) == 0);
    fy_random_data_fill(pages + page, bytes, seed);
    return pages + page;
}

static void copier_acts_like_memcpy(const struct fy_copier *copier) {
    const size_t room = 64 * KiB;
    const char *from = guarded_noise(room, 1);
    char *to = guarded_noise(room, 2);
    char *expected = guarded_noise(room, 2);
    for (size_t round = 0; round < 400; round++) {
        size_t bytes = round * 2654435761U % (round % 2 ? 1500 : room - 256);
        /* Each range touches the first or the last byte in some rounds. */
        size_t source = round % 3 ? round % 67 : room - bytes;
        size_t target = round % 5 ? round % 131 : room - bytes;
        fy_copy(copier, to + target, from + source, bytes);
        fy_copy_fence();
        memcpy(expected + target, from + source, bytes);
        EXPECT(!memcmp(to, expected, room));
    }
    printf("copier %s\n", copier->name);
}

static struct ferry_device_info device_info(void) {
    struct ferry_device_info info = FERRY_INIT(ferry_device_info);
    OK(ferry_device_query(dev, &info, &err));
    return info;
}

static void threads_stage_a_transfer(void) {
    const size_t room = 6 * MiB;
    const size_t bytes = room - 77;
    const char *source = guarded_noise(room, 3) + 77;
    char *result = guarded_noise(room, 4);
    cl_mem mem = clCreateBuffer(ferry_cl_context(dev), 0, bytes, NULL, NULL);
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        dev->profile.stage_min_bytes[direction] = 0;
        dev->profile.map_copy_min_bytes[direction] = FY_NEVER;
    }
    ferry_ticket *ticket;
    OK(ferry_write(dev, mem, 0, bytes, source, &err));
    OK(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = bytes, .to = result, .ticket = &ticket), &err));
    OK(ferry_ticket_wait(&ticket, &err));
    EXPECT(!memcmp(source, result, bytes));
    EXPECT(device_info().staged_bytes == 2 * bytes);

    /* Products and sums that come out small in 32 bits. */
    const size_t root = (size_t)1 << 16;
    EXPECT(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .region = {root, root + 1, 1}, .from = source),
                          NULL) == FERRY_OUT_OF_RANGE);
    EXPECT(ferry_write(dev, mem, SIZE_MAX, 2, source, NULL) == FERRY_OUT_OF_RANGE);
    EXPECT(!ferry_alloc(dev, SIZE_MAX - 1, NULL));
    clReleaseMemObject(mem);
}

/* Returns how many bytes were copied. */
static uint64_t adopt_and_shift(char *memory, size_t bytes) {
    ferry_buffer *buf;
    cl_mem mem;
    fy_random_data_fill(memory, bytes, 5);
    OK(ferry_buffer_create(dev, ferry_buffer_params(.bytes = bytes, .adopt = memory), &buf, &err));
    OK(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
    clEnqueueCopyBuffer(ferry_cl_queue(dev), mem, mem, 0, bytes / 2, bytes / 2, 0, NULL, NULL);
    OK(ferry_buffer_detach(buf, &err));
    OK(fy_random_data_check(memory + bytes / 2, bytes / 2, 5, 0, "the adopted memory", &err));
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    OK(ferry_buffer_query(buf, &info, &err));
    ferry_buffer_destroy(&buf);
    return info.copied_bytes;
}

static void only_whole_pages_are_taken_to_be_shared(void) {
    const size_t bytes = 256 * KiB;
    char *pages = guarded_noise(bytes + page, 6);
    EXPECT(device_info().zero_copy);
    EXPECT(adopt_and_shift(pages, bytes) == 0);
    EXPECT(adopt_and_shift(pages + page / 2, bytes) == 2 * bytes);
    for (size_t size = 4 * KiB; size <= 4 * MiB; size *= 4) {
        char *own = ferry_alloc(dev, size, &err);
        EXPECT(own && adopt_and_shift(own, fy_round_up(size, 128)) == (size % page ? 2 * size : 0));
        OK(ferry_free(own, &err));
    }
}

int main(int count, char **words) {
    page = fy_page_bytes();
    EXPECT(count == 2 && page == strtoul(words[1], NULL, 10));
    for (size_t i = 0; i < fy_copier_count; i++)
        if (fy_copiers[i].is_supported())
            copier_acts_like_memcpy(&fy_copiers[i]);

    OK(ferry_open(ferry_open_params(.profile = "none", .copy_threads = 3), &dev, &err));
    EXPECT(dev->caps.largest_buffer_bytes >= GiB && dev->pool->limit_bytes > MiB);
    only_whole_pages_are_taken_to_be_shared();
    threads_stage_a_transfer();
    ferry_close(&dev);
}
