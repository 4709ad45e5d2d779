/* Inputs in read-only memory, which a driver that shares pages may refuse to take. */
#include "support/flows.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define FILE_BYTES (96 * MiB)

/* Room for the slots and the staging rings, and not for the file. */
#define DEVICE_BYTES (80 * MiB)

enum { FILE_ROWS = FILE_BYTES / ROW, SAMPLE_BYTES = 64 };

static uint8_t *input;
static size_t checked_rows;

/* Each row starts with its number. */
static void map_file(size_t bytes) {
    FILE *file = tmpfile();
    REQUIRE(file && ftruncate(fileno(file), (off_t)bytes) == 0, "no temporary file");
    for (size_t row = 0; row < bytes / ROW; row += 16)
        assert_int_equal(pwrite(fileno(file), &row, sizeof row, (off_t)(row * ROW)), sizeof row);
    input = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fileno(file), 0);
    REQUIRE(input != MAP_FAILED && fclose(file) == 0, "the file cannot be mapped");
}

static int check_band(void *user, const struct ferry_band *band) {
    (void)user;
    const struct ferry_view *view = band->views[0];
    size_t row = fy_round_up(view->first_row, 16);
    uint8_t found[SAMPLE_BYTES];
    if (row < view->first_row + view->rows) {
        CL(clEnqueueReadBuffer(queue, view->mem, CL_TRUE, view->offset + (row - view->first_row) * view->pitch,
                               sizeof found, found, 0, NULL, NULL));
        SAME(found, input + row * ROW, sizeof found);
    }
    checked_rows += band->rows;
    return 0;
}

static struct ferry_flow_info call_on_file(uint32_t halo, const char *strategy, const char *name) {
    const struct ferry_array arrays[] = {{.data = input, .row_bytes = ROW, .role = FERRY_IN, .halo = halo}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    checked_rows = 0;
    OK(ferry_call(dev,
                  ferry_call_params(.enqueue = check_band, .rows = FILE_ROWS, FERRY_ARRAYS(arrays),
                                    .strategy = strategy, .name = name, .info = &info),
                  &err));
    assert_int_equal(checked_rows, FILE_ROWS);
    return info;
}

static void expect_no_whole_copy(struct ferry_flow_info info) {
    REQUIRE(info.bands > info.depth || !info.copied_bytes, "%zu bands, %s: %s", info.bands, info.strategy, info.reason);
    assert_true(info.device_bytes < FILE_BYTES / 2);
}

TEST(a_mapped_file_is_shared_or_goes_band_by_band) {
    map_file(FILE_BYTES);
    expect_no_whole_copy(call_on_file(0, NULL, NULL));
    expect_no_whole_copy(call_on_file(2, NULL, NULL));
    expect_no_whole_copy(call_on_file(0, "shared", NULL));
    expect_no_whole_copy(call_on_file(0, "import", NULL));
    assert_int_equal(munmap(input, FILE_BYTES), 0);
}

TEST(a_mapped_file_may_be_larger_than_the_device_and_its_largest_buffer) {
    map_file(FILE_BYTES);
    if (strict)
        strict->inject((struct strict_faults){.memory_limit = DEVICE_BYTES});
    expect_no_whole_copy(call_on_file(0, NULL, NULL));
    dev->caps.largest_buffer_bytes = FILE_BYTES / 3;
    uint64_t fallbacks = device_info().fallbacks;
    expect_no_whole_copy(call_on_file(0, NULL, NULL));
    assert_true(device_info().fallbacks - fallbacks <= 1);
    assert_int_equal(munmap(input, FILE_BYTES), 0);
}

TEST(a_band_size_that_was_tuned_in_place_does_not_copy_the_file_whole) {
    map_file(FILE_BYTES);
    size_t band_bytes = adopts_in_place() ? 2 * FILE_BYTES : 4 * MiB;
    fy_tuned_add(&dev->profile, &(struct fy_tuned){.name = "whole", .strategy = "auto", .band_bytes = band_bytes});
    expect_no_whole_copy(call_on_file(0, NULL, "whole"));
    assert_int_equal(munmap(input, FILE_BYTES), 0);
}

static int copy_table(void *user, const struct ferry_band *band) {
    (void)user;
    return clEnqueueCopyBuffer(queue, band->views[0]->mem, band->views[1]->mem, 0, 0, SIZE, 0, NULL, NULL);
}

TEST(a_read_only_table_is_shared_wherever_lent_pages_are) {
    map_file(SIZE);
    uint8_t *output = random_bytes(SIZE);
    const struct ferry_array arrays[] = {{.data = input, .row_bytes = SIZE, .role = FERRY_TABLE},
                                         {.data = output, .row_bytes = SIZE, .role = FERRY_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    OK(ferry_call(dev, ferry_call_params(.enqueue = copy_table, .rows = 1, FERRY_ARRAYS(arrays), .info = &info), &err));
    SAME(output, input, SIZE);
    assert_int_equal(info.copied_bytes == 0, dev->profile.zero_copy && fy_shares_lent_pages(&dev->profile));
    assert_int_equal(munmap(input, SIZE), 0);
    free(output);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_mapped_file_is_shared_or_goes_band_by_band),
        WITH_DEVICE(a_mapped_file_may_be_larger_than_the_device_and_its_largest_buffer),
        WITH_DEVICE(a_band_size_that_was_tuned_in_place_does_not_copy_the_file_whole),
        WITH_DEVICE(a_read_only_table_is_shared_wherever_lent_pages_are),
    };
    return RUN_WITH_CONTEXT(tests);
}
