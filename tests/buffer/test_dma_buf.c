/* Buffers on a dma-buf, imported or copied. A memfd stands in for it, and this file for its exporter. */
#include "support/buffers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (64 * KiB + 100)

static int frame;        /* the descriptor */
static uint8_t *outside; /* what a camera or a display sees */
static uint8_t *model;
static size_t descriptors_before;

static uint64_t cpu_access; /* begun and not ended */
static size_t syncs;
static int sync_failure;

/* The linker sends the library's calls here. Every other one is interrupted. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int __wrap_ioctl(int descriptor, unsigned long request, const struct dma_buf_sync *sync) {
    assert_true(request == DMA_BUF_IOCTL_SYNC && fcntl(descriptor, F_GETFD) == FD_CLOEXEC);
    if (++syncs % 2 || sync_failure)
        return errno = sync_failure ? sync_failure : EINTR, -1;
    bool ends = sync->flags & DMA_BUF_SYNC_END;
    assert_int_equal(cpu_access, ends ? sync->flags & DMA_BUF_SYNC_RW : 0);
    cpu_access = ends ? 0 : sync->flags;
    return 0;
}

/* The work of the dma-buf's other users, which takes place only when somebody waits for its fence. */
static struct {
    bool writes_model; /* a producer has yet to write the frame */
    uint8_t *reads;    /* a consumer has yet to read it, and expects this */
    bool never_signals;
    cl_event ours; /* a command whose end the next wait is expected to follow */
} fences;

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int __wrap_poll(struct pollfd *entry, nfds_t count, int timeout) {
    assert_true(count == 1 && timeout > 0);
    if (fences.never_signals)
        return 0;
    if (fences.writes_model)
        memcpy(outside, model, SIZE);
    fences.writes_model = false;
    if (fences.reads && entry->events & POLLOUT) {
        SAME(outside, fences.reads, SIZE);
        free(fences.reads);
        fences.reads = NULL;
    }
    if (fences.ours && fy_event_has_ended(dev, fences.ours)) {
        CL(clReleaseEvent(fences.ours));
        fences.ours = NULL;
    }
    entry->revents = entry->events;
    return 1;
}

static size_t count_descriptors(void) {
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder, "cannot list the descriptors");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[64] = "";
        count +=
            readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 && strstr(target, "memfd:frame");
    }
    closedir(folder);
    return count;
}

static int open_frame(void **state) {
    open_device(state);
    descriptors_before = count_descriptors();
    frame = memfd_create("frame", 0);
    REQUIRE(ftruncate(frame, (off_t)fy_round_up(SIZE, fy_page_bytes())) == 0, "cannot make a memfd");
    outside = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, frame, 0);
    model = random_bytes(SIZE);
    memcpy(outside, model, SIZE);
    return 0;
}

static int close_frame(void **state) {
    munmap(outside, SIZE);
    free(model);
    assert_int_equal(close(frame), 0);
    assert_int_equal(count_descriptors(), descriptors_before);
    assert_int_equal(cpu_access, 0);
    return close_device(state);
}

static bool can_import(void) {
    return dev->caps.imports_external || dev->caps.import_dma_buf;
}

static ferry_buffer *on_frame(const char *strategy) {
    return CREATE(.bytes = SIZE, .dma_buf = &frame, .strategy = strategy, .flags = FERRY_KERNELS_ONLY);
}

static void shoot(void) {
    assert_int_equal(cpu_access, 0);
    fill_random(model, SIZE);
    memcpy(outside, model, SIZE);
}

TEST(each_frame_of_a_camera_reaches_the_kernel_and_each_result_the_display) {
    ferry_buffer *buf = on_frame("auto");
    cl_mem mem = on_device(buf, FERRY_READ);
    OK(ferry_buffer_external(buf, FERRY_OVERWRITE, &err));
    uint64_t copied = buffer_info(buf).copied_bytes;
    uint64_t moved = strict ? strict->counts().moved_bytes : 0;
    size_t syncs_before = syncs;
    for (int round = 0; round < 3; round++) {
        shoot();
        run_kernel(buf, model);
        OK(ferry_buffer_external(buf, FERRY_READ_WRITE, &err));
        SAME(outside, model, SIZE);
    }
    copied = buffer_info(buf).copied_bytes - copied;
    assert_int_equal(copied, can_import() ? 0 : 6 * SIZE);
    assert_int_equal(syncs > syncs_before, !can_import());
    if (strict)
        assert_int_equal(strict->counts().moved_bytes - moved, copied);
    assert_ptr_equal(on_device(buf, FERRY_READ), mem);
    assert_true(has_strategy(buf, can_import() ? "import" : "staged"));
    assert_int_equal(device_info().fallbacks, !can_import());
    if (!can_import())
        CONTAINS(warnings, "cannot import a dma-buf");
    ferry_buffer_destroy(&buf);
}

static void take_random_turn(ferry_buffer *buf) {
    size_t offset = random_below(SIZE);
    size_t bytes = 1 + random_below(fy_min(SIZE - offset, 3000));
    ferry_access access = (ferry_access)random_below(3);
    size_t side = random_below(9);
    if (side == 0) {
        OK(ferry_buffer_external(buf, access, &err));
        assert_int_equal(cpu_access, 0);
        if (access != FERRY_OVERWRITE)
            SAME(outside, model, SIZE);
        if (access != FERRY_READ)
            shoot();
    } else if (side % 2) {
        cl_mem mem = device_range(buf, access, offset, bytes);
        uint8_t factor = access == FERRY_OVERWRITE ? 0 : 3;
        assert_int_equal(cpu_access, 0);
        if (access != FERRY_READ)
            enqueue_affine(mem, offset, bytes, factor, 5), apply_affine(model + offset, bytes, factor, 5);
    } else {
        uint8_t *pointer = host_range(buf, access, offset, bytes);
        assert_true(cpu_access & (access == FERRY_READ ? DMA_BUF_SYNC_READ : DMA_BUF_SYNC_WRITE));
        if (access != FERRY_OVERWRITE)
            SAME(pointer, model + offset, bytes);
        if (access != FERRY_READ)
            fill_random(model + offset, bytes), memcpy(pointer, model + offset, bytes);
    }
}

TEST(three_sides_agree_after_random_turns) {
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *buf = on_frame(strategy);
        assert_true(has_strategy(buf, can_import() && strcmp(strategy, "staged") != 0 ? "import" : "staged"));
        for (int turn = 0; turn < 60; turn++)
            take_random_turn(buf);
        OK(ferry_buffer_detach(buf, &err));
        SAME(outside, model, SIZE);
        ferry_buffer_destroy(&buf);
    }
}

TEST(a_frame_goes_back_to_the_camera_with_a_ticket) {
    ferry_buffer *buf = on_frame("auto");
    cl_mem mem = on_device(buf, FERRY_READ_WRITE);
    cl_event gate = close_gate();
    enqueue_affine(mem, 0, SIZE, 0, 1);
    ferry_ticket *ticket;
    struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_EXTERNAL, .access = FERRY_OVERWRITE}};
    OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(items), .ticket = &ticket), &err));
    assert_false(ferry_ticket_done(ticket));
    open_gate(gate);
    OK(ferry_ticket_wait(&ticket, &err));
    shoot();
    run_kernel(buf, model);
    SAME(on_host(buf, FERRY_READ), model, SIZE);

    items[0].access = FERRY_READ;
    REFUSED(ferry_handover(ferry_handover_params(FERRY_ITEMS(items), .ticket = &ticket), &err), FERRY_UNSUPPORTED,
            "ticket");
    ferry_buffer_destroy(&buf);
}

TEST(destroy_leaves_the_results_in_the_dma_buf) {
    ferry_buffer *buf = on_frame("auto");
    run_kernel(buf, model);
    ferry_buffer_destroy(&buf);
    SAME(outside, model, SIZE);
}

TEST(discarding_an_import_waits_for_its_kernels) {
    ferry_buffer *buf = on_frame("auto");
    run_kernel(buf, model);
    cl_event passed;
    CL(clEnqueueMarkerWithWaitList(queue, 0, NULL, &passed));
    ferry_buffer_discard(&buf);
    if (can_import())
        SAME(outside, model, SIZE);
    assert_true(fy_event_has_ended(dev, passed) || !can_import());
    CL(clReleaseEvent(passed));
}

TEST(readers_wait_for_the_producers_fence_and_writers_for_the_consumers) {
    ferry_buffer *buf = on_frame("auto");
    for (int is_host = 0; is_host < 2; is_host++) {
        OK(ferry_buffer_external(buf, FERRY_OVERWRITE, &err));
        fill_random(model, SIZE);
        fences.writes_model = true;
        if (is_host)
            SAME(on_host(buf, FERRY_READ), model, SIZE);
        else
            on_device(buf, FERRY_READ);
        assert_false(fences.writes_model);

        OK(ferry_buffer_external(buf, FERRY_READ, &err));
        fences.reads = copy_of(model, SIZE);
        on_device(buf, FERRY_READ);
        assert_non_null(fences.reads);
        if (is_host)
            on_host(buf, FERRY_READ_WRITE)[0] = ++model[0];
        else
            run_kernel(buf, model);
        OK(ferry_buffer_external(buf, FERRY_READ, &err));
        assert_null(fences.reads);
        SAME(outside, model, SIZE);
    }
    ferry_buffer_destroy(&buf);
}

TEST(an_import_goes_back_once_the_drivers_own_fences_have_signalled) {
    if (!can_import())
        skip();
    ferry_buffer *buf = on_frame("auto");
    for (int polls = 0; polls < 2; polls++) {
        run_kernel(buf, model);
        CL(clEnqueueMarkerWithWaitList(queue, 0, NULL, &fences.ours));
        ferry_ticket *ticket = NULL;
        struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_EXTERNAL, .access = FERRY_OVERWRITE}};
        OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(items), .ticket = polls ? &ticket : NULL), &err));
        while (!ferry_ticket_done(ticket))
            continue;
        assert_null(fences.ours);
        SAME(outside, model, SIZE);
        OK(ferry_ticket_wait(&ticket, &err));
    }
    ferry_buffer_destroy(&buf);
}

TEST(a_fence_that_never_signals_is_named) {
    ferry_buffer *buf = on_frame("auto");
    fences.never_signals = true;
    REFUSED(ferry_buffer_device(buf, FERRY_READ, NULL, &err), FERRY_BUSY, "waits for a fence");
    fences.never_signals = false;
    run_kernel(buf, model);
    SAME(on_host(buf, FERRY_READ), model, SIZE);
    ferry_buffer_destroy(&buf);
}

TEST(a_read_only_descriptor_serves_for_reading_and_may_be_closed) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", frame);
    int read_only = open(path, O_RDONLY);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .dma_buf = &read_only);
    assert_int_equal(close(read_only), 0);
    /* No promise was made, so the cl_mem has to be an ordinary one. */
    assert_int_equal(has_strategy(buf, "import"), dev->caps.imports_external || dev->caps.imports_are_ordinary);
    uint8_t *found = random_bytes(SIZE);
    for (int round = 0; round < 2; round++) {
        shoot();
        plain_read(on_device(buf, FERRY_READ), SIZE, found);
        SAME(found, model, SIZE);
        SAME(on_host(buf, FERRY_READ), model, SIZE);
        OK(ferry_buffer_external(buf, FERRY_OVERWRITE, &err));
    }
    REFUSED(ferry_buffer_device(buf, FERRY_READ_WRITE, NULL, &err), FERRY_INVALID, "read-only");
    ferry_buffer_destroy(&buf);
    free(found);
}

static int triple(void *user, const struct ferry_band *band) {
    (void)user;
    enqueue_affine(band->views[0]->mem, band->views[0]->offset, band->views[0]->rows, 3, 1);
    return 0;
}

TEST(a_call_works_on_it_and_a_rebind_leaves_it_the_results) {
    ferry_buffer *buf = on_frame("auto");
    const struct ferry_array arrays[] = {{.buffer = buf, .row_bytes = 1, .role = FERRY_IN_OUT}};
    OK(ferry_call(dev, ferry_call_params(.enqueue = triple, .rows = SIZE, FERRY_ARRAYS(arrays)), &err));
    apply_affine(model, SIZE, 3, 1);
    REFUSED(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = on_host(buf, FERRY_READ)), &err), FERRY_INVALID,
            "own");
    run_kernel(buf, model);

    uint8_t *memory = copy_of(model, SIZE);
    OK(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = memory), &err));
    SAME(outside, model, SIZE);
    run_kernel(buf, model);
    SAME(on_host(buf, FERRY_READ), model, SIZE);
    REFUSED(ferry_buffer_external(buf, FERRY_READ, &err), FERRY_INVALID, "only a dma-buf");
    ferry_buffer_destroy(&buf);
    free(memory);
}

#define BAD_CREATION(expected, cause, ...) \
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(__VA_ARGS__), &buf, &err), expected, cause)

TEST(bad_requests_name_their_cause) {
    ferry_buffer *buf;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    BAD_CREATION(FERRY_INVALID, "is no dma-buf", .bytes = 1, .dma_buf = &ends[0]);
    close(ends[0]), close(ends[1]);
    BAD_CREATION(FERRY_INVALID, "-1 is no dma-buf", .bytes = 1, .dma_buf = &(int){-1});
    BAD_CREATION(FERRY_OUT_OF_RANGE, "more than the dma-buf's", .bytes = MiB, .dma_buf = &frame);
    BAD_CREATION(FERRY_INVALID, "both", .bytes = 1, .dma_buf = &frame, .adopt = model);
    BAD_CREATION(FERRY_INVALID, "flags", .bytes = 1, .dma_buf = &frame, .flags = FERRY_DISCARD);
    BAD_CREATION(FERRY_UNSUPPORTED, "reserved", .bytes = 1, .dma_buf = &frame, .reserved = 1);

    buf = on_frame("auto");
    struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_EXTERNAL, .bytes = 1}};
    REFUSED(ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), &err), FERRY_INVALID, "whole buffer");
    run_kernel(buf, model);
    void *pointer;
    sync_failure = EIO;
    REFUSED(ferry_buffer_host(buf, FERRY_READ, &pointer, &err), FERRY_FAILED, "cannot sync");
    sync_failure = 0;
    SAME(on_host(buf, FERRY_READ), model, SIZE);
    ferry_buffer_destroy(&buf);
}

/* Each step is asked for again if it fails, as the contract allows. */
#define PERSIST(call) REQUIRE((call) == FERRY_OK || (call) == FERRY_OK, "%s", err.text)

TEST(no_failure_of_the_driver_loses_a_frame) {
    if (!strict) {
        skip();
        return;
    }
    for (size_t after = 0, failures = 1; failures; after++) {
        uint64_t before = strict->counts().failures;
        strict->inject((struct strict_faults){.call = "", .after = after, .times = 1, .code = CL_OUT_OF_RESOURCES});
        ferry_buffer *buf;
        cl_mem mem;
        void *pointer;
        PERSIST(ferry_buffer_create(dev, ferry_buffer_params(.bytes = SIZE, .dma_buf = &frame), &buf, &err));
        for (int round = 0; round < 2; round++) {
            shoot();
            PERSIST(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
            apply_affine(model, SIZE, 0, 9);
            cl_int code = clEnqueueFillBuffer(queue, mem, model, 1, 0, SIZE, 0, NULL, NULL);
            CL(code == CL_OUT_OF_RESOURCES ? clEnqueueFillBuffer(queue, mem, model, 1, 0, SIZE, 0, NULL, NULL) : code);
            if (round)
                PERSIST(ferry_buffer_host(buf, FERRY_READ, &pointer, &err));
            PERSIST(ferry_buffer_external(buf, FERRY_READ_WRITE, &err));
            SAME(outside, model, SIZE);
        }
        ferry_buffer_destroy(&buf);
        failures = strict->counts().failures - before;
    }
}

int main(void) {
#define WITH_FRAME(test) cmocka_unit_test_setup_teardown(test, open_frame, close_frame)
    const struct CMUnitTest tests[] = {
        WITH_FRAME(each_frame_of_a_camera_reaches_the_kernel_and_each_result_the_display),
        WITH_FRAME(three_sides_agree_after_random_turns),
        WITH_FRAME(a_frame_goes_back_to_the_camera_with_a_ticket),
        WITH_FRAME(destroy_leaves_the_results_in_the_dma_buf),
        WITH_FRAME(discarding_an_import_waits_for_its_kernels),
        WITH_FRAME(readers_wait_for_the_producers_fence_and_writers_for_the_consumers),
        WITH_FRAME(an_import_goes_back_once_the_drivers_own_fences_have_signalled),
        WITH_FRAME(a_fence_that_never_signals_is_named),
        WITH_FRAME(a_read_only_descriptor_serves_for_reading_and_may_be_closed),
        WITH_FRAME(a_call_works_on_it_and_a_rebind_leaves_it_the_results),
        WITH_FRAME(bad_requests_name_their_cause),
        WITH_FRAME(no_failure_of_the_driver_loses_a_frame),
    };
    return RUN_WITH_CONTEXT(tests);
}
