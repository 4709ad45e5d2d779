/* What the pin cache pins, keeps and lets go. tests/programs/remapping has the ways in which a pin goes stale. */
#include "os/linux/monitor.h"
#include "support/support.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <unistd.h>

#define SIZE (4 * MiB)

static cl_mem mem;

static uint8_t *map_random(void *at, size_t bytes, int sharing) {
    uint8_t *pages = mmap(at, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    fill_random(pages, fy_min(bytes, SIZE));
    return pages;
}

/* Whether the driver moved it from a pin, as the device's statistics must agree. */
static bool writes_pinned(const uint8_t *host, size_t bytes) {
    uint64_t moved = strict->counts().pin_moved_bytes;
    uint64_t cached = device_info().cached_bytes;
    OK(ferry_write(dev, mem, 0, bytes, host, &err));
    moved = strict->counts().pin_moved_bytes - moved;
    assert_int_equal(device_info().cached_bytes - cached, moved);
    uint8_t *arrived = malloc(bytes);
    plain_read(mem, bytes, arrived);
    SAME(arrived, host, bytes);
    free(arrived);
    return moved == bytes;
}

static unsigned writes_until_pinned(const uint8_t *host, size_t bytes) {
    unsigned count = 1;
    while (!writes_pinned(host, bytes))
        assert_in_range(++count, 1, 100);
    return count;
}

/* The cache remembers addresses, so no test may get those of another. */
static uint8_t *new_address(size_t bytes) {
    static uint8_t *next;
    if (!next)
        next = mmap(NULL, 512 * MiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    next += bytes + MiB;
    return next - bytes;
}

static uint8_t *new_array(size_t bytes) {
    return map_random(new_address(bytes), bytes, MAP_PRIVATE);
}

static int set_up(void **state) {
    open_device(state);
    mem = new_buffer(CL_MEM_READ_WRITE, FY_PIN_AT_ONCE_BYTES, NULL);
    return 0;
}

/* close_device also checks that no pin outlives its device. */
static int tear_down(void **state) {
    CL(clReleaseMemObject(mem));
    return close_device(state);
}

TEST(the_second_use_pins_and_the_first_says_why_not) {
    uint8_t *host = new_array(SIZE) + 16;
    uint64_t pins = strict->counts().pins;
    assert_false(writes_pinned(host, SIZE - 16));
    CONTAINS(device_info().pin_cache_note, "not moved often enough");
    for (int i = 0; i < 3; i++)
        assert_true(writes_pinned(host, SIZE - 16));
    assert_true(writes_pinned(host + 4096, 100));
    assert_int_equal(strict->counts().pins - pins, 1);
    assert_int_equal(device_info().pin_cache_bytes, SIZE - 16);
    ferry_trim(dev);
    assert_int_equal(strict->counts().pinned_bytes, 0);
}

TEST(a_small_range_waits_until_the_pin_has_been_paid_for) {
    size_t bytes = FY_SMALLEST_CACHED_PIN_BYTES;
    assert_int_equal(writes_until_pinned(new_array(bytes), bytes), FY_PIN_PAYBACK_BYTES / bytes);
}

TEST(overlapping_ranges_share_one_pin) {
    uint8_t *host = new_array(SIZE);
    writes_until_pinned(host, 3 * MiB);
    writes_until_pinned(host + MiB, 3 * MiB);
    assert_true(writes_pinned(host, SIZE));
    assert_int_equal(strict->counts().pinned_bytes, SIZE);
}

static size_t count_arenas(void) {
    char *text;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    assert_int_equal(malloc_info(0, stream), 0);
    assert_int_equal(fclose(stream), 0);
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, "<heap ")); at++)
        count++;
    free(text);
    return count;
}

/* A new arena could take addresses that the program has unmapped and is about to map again. */
TEST(unmapped_pages_are_unpinned_without_another_call_or_a_new_arena) {
    uint8_t *host = new_array(SIZE);
    writes_until_pinned(host, SIZE);
    size_t arenas = count_arenas();
    map_random(host, SIZE, MAP_PRIVATE);
    while (strict->counts().pinned_bytes || fy_pin_cache_bytes())
        fy_nap();
    assert_int_equal(count_arenas(), arenas);
}

/* The driver may allocate memory of its own at the same addresses. */
TEST(no_command_starts_beside_a_stale_pin) {
    for (int round = 0; round < 2; round++) {
        uint8_t *host = new_array(SIZE);
        writes_until_pinned(host, SIZE);
        strict->delay_pin_releases(0.05);
        map_random(host, 4096, MAP_PRIVATE);
        if (round)
            CL(clReleaseMemObject(new_buffer(CL_MEM_ALLOC_HOST_PTR, SIZE, NULL)));
        else
            CL(clEnqueueCopyBuffer(queue, mem, mem, 0, SIZE, 64, 0, NULL, NULL));
        strict->delay_pin_releases(0);
        assert_int_equal(strict->counts().pinned_bytes, 0);
    }
}

TEST(memory_that_is_remapped_for_every_transfer_is_seldom_pinned) {
    uint8_t *host = new_address(2 * MiB);
    uint64_t pins = strict->counts().pins;
    for (int i = 0; i < 40; i++)
        writes_pinned(map_random(host, 2 * MiB, MAP_PRIVATE), 2 * MiB);
    assert_in_range(strict->counts().pins - pins, 1, 4);
    CONTAINS(device_info().pin_cache_note, "keep changing");
}

TEST(a_loop_over_more_than_fits_keeps_its_first_pins) {
    dev->engine->pins.limit_bytes = 4 * MiB;
    uint8_t *arrays[] = {new_array(2 * MiB), new_array(2 * MiB), new_array(2 * MiB)};
    uint64_t pins = strict->counts().pins;
    for (int round = 0; round < 8; round++)
        for (size_t i = 0; i < FY_COUNT(arrays); i++)
            assert_int_equal(writes_pinned(arrays[i], 2 * MiB), round && i < 2);
    assert_int_equal(strict->counts().pins - pins, 2);
    CONTAINS(device_info().pin_cache_note, "full");

    /* Once the first array is out of use, the last takes its place. */
    writes_until_pinned(arrays[2], 2 * MiB);
    assert_true(writes_pinned(arrays[1], 2 * MiB));
    assert_int_equal(strict->counts().pinned_bytes, 4 * MiB);
}

TEST(a_range_in_flight_is_not_evicted) {
    dev->engine->pins.limit_bytes = 2 * MiB;
    uint8_t *first = new_array(2 * MiB);
    uint8_t *second = new_array(2 * MiB);
    writes_until_pinned(first, 2 * MiB);
    struct fy_host_range *held = fy_registry_hold(context, first, 2 * MiB);
    for (int i = 0; i < 3; i++)
        assert_false(writes_pinned(second, 2 * MiB));
    fy_registry_release(&held);
    writes_until_pinned(second, 2 * MiB);
}

TEST(shared_and_read_only_memory_takes_the_ring) {
    uint8_t *arrays[] = {map_random(new_address(SIZE), SIZE, MAP_SHARED), new_array(SIZE)};
    assert_int_equal(mprotect(arrays[1], SIZE, PROT_READ), 0);
    for (size_t i = 0; i < 6; i++)
        assert_false(writes_pinned(arrays[i / 3], SIZE));
    CONTAINS(device_info().pin_cache_note, "shared, file or read-only");
    assert_int_equal(device_info().staged_bytes, 6 * SIZE);
}

TEST(pages_between_rows_are_not_pinned) {
    uint8_t *host = new_array(SIZE);
    for (int i = 0; i < 4; i++)
        OK(ferry_transfer(
            dev, ferry_transfer_params(.mem = mem, .from = host, .region = {MiB, 2, 1}, .host_row_pitch = 2 * MiB),
            &err));
    assert_int_equal(strict->counts().pinned_bytes, 0);
    CONTAINS(device_info().pin_cache_note, "between its rows");
}

TEST(the_programs_own_buffer_takes_the_pins_place) {
    uint8_t *host = new_array(SIZE);
    writes_until_pinned(host, SIZE);
    uint64_t useless = strict->counts().useless_pins;
    cl_mem lent = new_buffer(CL_MEM_USE_HOST_PTR, SIZE, host);
    assert_int_equal(strict->counts().useless_pins, useless);
    assert_int_equal(device_info().pin_cache_bytes, 0);
    CL(clReleaseMemObject(lent));
}

static cl_icd_dispatch patched;

static void *lend_briefly(void *host) {
    patched.clReleaseMemObject(patched.clCreateBuffer(context, CL_MEM_USE_HOST_PTR, SIZE, host, NULL));
    return NULL;
}

static cl_mem CL_API_CALL create_after_another_thread(cl_context in, cl_mem_flags flags, size_t bytes, void *host,
                                                      cl_int *code) {
    fy_thread thread;
    if (flags & CL_MEM_USE_HOST_PTR && fy_thread_start(&thread, "lender", lend_briefly, host) == 0)
        fy_thread_join(thread);
    return patched.clCreateBuffer(in, flags, bytes, host, code);
}

/* With two copies of clferry, each one's pin passes the other's hook, so neither may wait there for its own. */
TEST(a_buffer_over_the_same_memory_does_not_wait_for_a_pin_that_is_being_made) {
    cl_icd_dispatch *table = *(cl_icd_dispatch **)context;
    uint8_t *host = new_array(SIZE);
    assert_false(writes_pinned(host, SIZE));
    patched = *table;
    table->clCreateBuffer = create_after_another_thread;
    bool is_pinned = writes_pinned(host, SIZE);
    table->clCreateBuffer = patched.clCreateBuffer;
    assert_true(is_pinned);
}

/* There the first store after it copies a pinned page. main has made uname claim such a kernel. */
TEST(before_linux_5_19_mprotect_ends_the_pins_of_its_pages) {
    if (!(personality(0xFFFFFFFF) & UNAME26))
        skip();
    uint8_t *host = new_array(SIZE);
    uint8_t *other = new_array(SIZE);
    writes_until_pinned(host + 16, SIZE - 16);
    writes_until_pinned(other, SIZE);
    assert_int_equal(mprotect(host, 1, PROT_READ), 0);
    assert_int_equal(mprotect(host, 1, PROT_READ | PROT_WRITE), 0);
    assert_false(writes_pinned(host + 16, SIZE - 16));
    assert_true(writes_pinned(other, SIZE));
}

TEST(one_thread_pins_a_large_range_at_once) {
    dev->settings.copy_threads = 1;
    assert_true(writes_pinned(new_array(FY_PIN_AT_ONCE_BYTES), FY_PIN_AT_ONCE_BYTES));
}

TEST(the_setting_switches_it_off) {
    ferry_close(&dev);
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none", .pin_cache_bytes = 1), &dev, &err));
    uint8_t *host = new_array(SIZE);
    for (int i = 0; i < 3; i++)
        assert_false(writes_pinned(host, SIZE));
}

static int add_one(void *unused, const struct ferry_band *band) {
    (void)unused;
    enqueue_affine(band->views[0]->mem, 0, band->rows * 4096, 1, 1);
    return 0;
}

TEST(a_call_moves_its_bands_from_the_pin) {
    uint8_t *host = new_array(SIZE);
    uint8_t *expected = copy_of(host, SIZE);
    const struct ferry_array arrays[] = {{.data = host, .row_bytes = 4096, .role = FERRY_IN_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    for (int round = 0; round < 2; round++) {
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = add_one, .rows = SIZE / 4096, .band_rows = MiB / 4096,
                                        FERRY_ARRAYS(arrays), .info = &info),
                      &err));
        assert_int_equal(info.host_copied_bytes, round ? 0 : 2 * SIZE);
    }
    assert_int_equal(device_info().cached_bytes, 2 * SIZE);
    apply_affine(expected, SIZE, 1, 2);
    SAME(host, expected, SIZE);
    free(expected);
}

/* Late, since the monitor stops for good. */
TEST(without_the_monitor_only_a_large_transfer_is_pinned_and_only_meanwhile) {
    uint8_t *host = new_array(FY_PIN_AT_ONCE_BYTES);
    writes_until_pinned(host, SIZE);
    fy_monitor_stop("the test has stopped it");
    dev->settings.copy_threads = 1;
    for (int i = 0; i < 8; i++)
        assert_false(writes_pinned(host, SIZE));
    CONTAINS(device_info().pin_cache_note, "the test has stopped it");
    for (int i = 0; i < 2; i++) {
        assert_true(writes_pinned(host, FY_PIN_AT_ONCE_BYTES));
        assert_int_equal(strict->counts().pinned_bytes, 0);
    }
}

/* After that, since it stops such pins for a minute. */
TEST(a_release_that_waits_for_kernels_ends_pinning_at_first_use) {
    dev->settings.copy_threads = 1;
    dev->engine->pins.ignores_load = false;
    strict->delay_pin_releases(2);
    assert_true(writes_pinned(new_array(FY_PIN_AT_ONCE_BYTES), FY_PIN_AT_ONCE_BYTES));
    strict->delay_pin_releases(0);
    assert_false(writes_pinned(new_array(FY_PIN_AT_ONCE_BYTES), FY_PIN_AT_ONCE_BYTES));
}

#define WITH_BUFFER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_BUFFER(the_second_use_pins_and_the_first_says_why_not),
        WITH_BUFFER(a_small_range_waits_until_the_pin_has_been_paid_for),
        WITH_BUFFER(overlapping_ranges_share_one_pin),
        WITH_BUFFER(unmapped_pages_are_unpinned_without_another_call_or_a_new_arena),
        WITH_BUFFER(no_command_starts_beside_a_stale_pin),
        WITH_BUFFER(memory_that_is_remapped_for_every_transfer_is_seldom_pinned),
        WITH_BUFFER(a_loop_over_more_than_fits_keeps_its_first_pins),
        WITH_BUFFER(a_range_in_flight_is_not_evicted),
        WITH_BUFFER(shared_and_read_only_memory_takes_the_ring),
        WITH_BUFFER(pages_between_rows_are_not_pinned),
        WITH_BUFFER(the_programs_own_buffer_takes_the_pins_place),
        WITH_BUFFER(before_linux_5_19_mprotect_ends_the_pins_of_its_pages),
        WITH_BUFFER(a_buffer_over_the_same_memory_does_not_wait_for_a_pin_that_is_being_made),
        WITH_BUFFER(one_thread_pins_a_large_range_at_once),
        WITH_BUFFER(the_setting_switches_it_off),
        WITH_BUFFER(a_call_moves_its_bands_from_the_pin),
        WITH_BUFFER(without_the_monitor_only_a_large_transfer_is_pinned_and_only_meanwhile),
        WITH_BUFFER(a_release_that_waits_for_kernels_ends_pinning_at_first_use),
    };
    /* A sanitizer's mprotect may lie in the program, where it cannot be hooked, and then nothing would be pinned. */
    if (!dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path"))
        personality(UNAME26);
    return RUN_WITH_CONTEXT(tests);
}
