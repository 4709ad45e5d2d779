/* Offsets and sizes past 2 and 4 GiB. Each word of the data holds its own offset, so nothing can pass for another part.
 */
#include "hardships.h"

#include <stdio.h>
#include <sys/mman.h>

#define EDGE_BYTES (3 * MiB)
#define HUGE_BYTES (4 * GiB + 4 * EDGE_BYTES)

static const size_t edges[] = {2 * GiB - EDGE_BYTES / 2, 4 * GiB - EDGE_BYTES / 2, HUGE_BYTES - EDGE_BYTES};

static uint64_t word_at(size_t offset, uint64_t seed) {
    return (offset + 1) * 0x9E3779B97F4A7C15U + seed;
}

static void *fill(void *memory, size_t offset, size_t bytes, uint64_t seed) {
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
        ((uint64_t *)memory)[i] = word_at(offset + i * sizeof(uint64_t), seed);
    return memory;
}

static void check(const void *memory, size_t offset, size_t bytes, uint64_t seed) {
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
        REQUIRE(((const uint64_t *)memory)[i] == word_at(offset + i * sizeof(uint64_t), seed), "byte %zu is wrong",
                offset + i * sizeof(uint64_t));
}

/* Only the pages that get touched take up memory. */
static char *sparse_pages(void) {
    char *pages = mmap(NULL, HUGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(pages != MAP_FAILED, "no address space");
    return pages;
}

static ferry_device *dev;

static void open_large_device(void) {
    OK(ferry_open(ferry_open_params(.profile = "none", .copy_threads = 3, .pool_bytes = 1), &dev, &err));
    if (dev->caps.largest_buffer_bytes >= HUGE_BYTES)
        return;
    printf("skipped: the device's largest buffer is too small\n");
    exit(SKIPPED);
}

/* By plain OpenCL, so that a mistake cannot cancel out on the way back. */
static void check_edge_on_device(cl_mem mem, size_t edge, uint64_t seed) {
    static uint64_t found[EDGE_BYTES / sizeof(uint64_t)];
    CL(clEnqueueReadBuffer(ferry_cl_queue(dev), mem, CL_TRUE, edge, EDGE_BYTES, found, 0, NULL, NULL));
    check(found, edge, EDGE_BYTES, seed);
}

static void transfer(struct ferry_transfer_params params, bool with_ticket) {
    ferry_ticket *ticket = NULL;
    params.ticket = with_ticket ? &ticket : NULL;
    OK(ferry_transfer(dev, &params, &err));
    OK(ferry_ticket_wait(&ticket, &err));
}

static void move_edges(cl_mem mem, char *host, bool with_ticket, uint64_t seed) {
    for (const size_t *edge = edges; edge < edges + FY_COUNT(edges); edge++) {
        fill(host, *edge, EDGE_BYTES, seed);
        transfer(*ferry_transfer_params(.mem = mem, .offset = *edge, .bytes = EDGE_BYTES, .from = host), with_ticket);
        check_edge_on_device(mem, *edge, seed);
        memset(host, 0, EDGE_BYTES);
        transfer(*ferry_transfer_params(.mem = mem, .offset = *edge, .bytes = EDGE_BYTES, .to = host), with_ticket);
        check(host, *edge, EDGE_BYTES, seed);
    }
}

/* Three rows that lie more than 2 GiB apart on both sides. */
static void move_far_rows(cl_mem mem, char *host, uint64_t seed) {
    const size_t pitch = 2 * GiB + EDGE_BYTES;
    struct ferry_transfer_params box =
        *ferry_transfer_params(.mem = mem, .region = {EDGE_BYTES, 3, 1}, .row_pitch = pitch, .host_row_pitch = pitch,
                               .from = host);
    for (size_t at = 0; at < 3 * pitch; at += pitch)
        fill(host + at, at, EDGE_BYTES, seed);
    transfer(box, false);
    for (size_t at = 0; at < 3 * pitch; at += pitch) {
        check_edge_on_device(mem, at, seed);
        memset(host + at, 0, EDGE_BYTES);
    }
    box.from = NULL;
    box.to = host;
    transfer(box, false);
    for (size_t at = 0; at < 3 * pitch; at += pitch)
        check(host + at, at, EDGE_BYTES, seed);
}

static void *hand_over_edge(ferry_buffer *buf, enum ferry_side side, ferry_access access, size_t edge) {
    void *pointer = NULL;
    cl_mem mem = NULL;
    const struct ferry_turn items[] = {
        {buf, side, access, edge, EDGE_BYTES, side == FERRY_HOST ? &pointer : NULL, side == FERRY_HOST ? NULL : &mem}};
    OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), &err));
    return side == FERRY_HOST ? pointer : mem;
}

static void hand_over_edges(const char *strategy, uint64_t seed) {
    ferry_buffer *buf;
    OK(ferry_buffer_create(dev, ferry_buffer_params(.bytes = HUGE_BYTES, .strategy = strategy), &buf, &err));
    for (const size_t *edge = edges; edge < edges + FY_COUNT(edges); edge++) {
        fill(hand_over_edge(buf, FERRY_HOST, FERRY_OVERWRITE, *edge), *edge, EDGE_BYTES, seed);
        check_edge_on_device(hand_over_edge(buf, FERRY_DEVICE, FERRY_READ_WRITE, *edge), *edge, seed);
        check(hand_over_edge(buf, FERRY_HOST, FERRY_READ, *edge), *edge, EDGE_BYTES, seed);
    }
    ferry_buffer_destroy(&buf);
}

/* The mapped route takes only whole buffers, and so has no offsets. */
void large_offsets(void) {
    open_large_device();
    cl_mem mem = new_mem(dev, HUGE_BYTES);
    char *host = sparse_pages();
    uint64_t seed = 0;
    for (int is_staged = 0; is_staged < 2; is_staged++) {
        enum fy_route route = is_staged ? FY_ROUTE_STAGED : FY_ROUTE_DIRECT;
        force_route(dev, route);
        move_edges(mem, host, false, ++seed);
        move_edges(mem, host, true, ++seed);
        move_far_rows(mem, host, ++seed);
    }
    REFUSED(ferry_read(dev, mem, 4 * GiB, 4 * GiB, host, &err), FERRY_OUT_OF_RANGE, "4294967296 + 4294967296");
    CL(clReleaseMemObject(mem));
    hand_over_edges("staged", ++seed);
    hand_over_edges("shared", ++seed);
    REQUIRE(device_info(dev).staged_bytes, "nothing was staged");
    ferry_close(&dev);
}

static int copy_band(void *user, const struct ferry_band *band) {
    const struct ferry_view *from = band->views[0];
    const struct ferry_view *to = band->views[1];
    (void)user;
    return clEnqueueCopyBuffer(band->queue, from->mem, to->mem, from->offset, to->offset, to->rows * to->pitch, 0, NULL,
                               NULL);
}

/* It needs 9 GiB and a minute, so it is not among CTest's. */
void large_sizes(void) {
    open_large_device();
    cl_mem mem = new_mem(dev, HUGE_BYTES);
    char *host = sparse_pages();
    madvise(host, HUGE_BYTES, MADV_HUGEPAGE);
    uint64_t seed = 0;
    for (size_t n = 0; n < FORCED_ROUTES; n++) {
        enum fy_route route = nth_route(n);
        force_route(dev, route);
        fill(host, 0, HUGE_BYTES, ++seed);
        transfer(*ferry_transfer_params(.mem = mem, .bytes = HUGE_BYTES, .from = host), false);
        for (size_t i = 0; i < FY_COUNT(edges); i++)
            check_edge_on_device(mem, edges[i], seed);
        memset(host, 0, HUGE_BYTES);
        transfer(*ferry_transfer_params(.mem = mem, .bytes = HUGE_BYTES, .to = host), route == FY_ROUTE_STAGED);
        check(host, 0, HUGE_BYTES, seed);
        REQUIRE(fy_moved_bytes(dev, route) == 2 * HUGE_BYTES, "the bytes took another route, or were miscounted");
    }
    CL(clReleaseMemObject(mem));

    char *copy = sparse_pages();
    madvise(copy, HUGE_BYTES, MADV_HUGEPAGE);
    const struct ferry_array arrays[] = {{.data = host, .role = FERRY_IN, .row_bytes = MiB},
                                         {.data = copy, .role = FERRY_OUT, .row_bytes = MiB}};
    const char *const strategies[] = {"pinned", "shared"};
    for (size_t i = 0; i < FY_COUNT(strategies); i++) {
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = copy_band, .rows = HUGE_BYTES / MiB, FERRY_ARRAYS(arrays),
                                        .strategy = strategies[i]),
                      &err));
        check(copy, 0, HUGE_BYTES, seed);
        memset(copy, 0, HUGE_BYTES);
    }
    ferry_close(&dev);
}
