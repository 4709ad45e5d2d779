/* Whatever a profile says, every byte is right. Each key takes each of its values, alone and among random others. */
#include "files.h"

#include "device/profile_syntax.h"

#include <stdio.h>
#include <sys/mman.h>

enum { ROW = 4096, ROWS = 20, SIZE = ROW * ROWS, RANDOM_PROFILES = 30 };

static const char *const values[][5] = {
    [FY_KEY_YES_NO] = {"yes", "no"},
    [FY_KEY_SIZE] = {"0", "5000", "infinite"},
    [FY_KEY_ALIGNMENT] = {"1", "32", "4096", "1G", "infinite"},
    [FY_KEY_THREADS] = {"1", "2", "64"},
};
static const char *const band_sizes[] = {"0", "1", "20000", "32K", "1G", "infinite"};

static size_t value_count(const struct fy_key *key) {
    size_t count = 0;
    while (count < FY_COUNT(*values) && values[key->type][count])
        count++;
    return count;
}

/* ---- The work ---- */

static void check_buffer(uint8_t *adopt, size_t bytes, const char *strategy) {
    uint8_t *model = adopt ? copy_of(adopt, bytes) : random_bytes(bytes);
    ferry_buffer *buf = CREATE(.bytes = bytes, .adopt = adopt, .strategy = strategy, .type_bytes = 1,
                               .use = (uint32_t)random_below(FERRY_USE_RESIDENT + 1));
    if (!adopt)
        memcpy(on_host(buf, FERRY_OVERWRITE), model, bytes);
    /* Often enough for adopted memory to get pinned. */
    for (int round = 0; round < (adopt ? 3 : 1); round++) {
        run_kernel(buf, model);
        SAME(on_host(buf, FERRY_READ_WRITE), model, bytes);
    }
    if (adopt) {
        OK(ferry_buffer_detach(buf, &err));
        SAME(adopt, model, bytes);
    }
    ferry_buffer_destroy(&buf);
    free(model);
}

static void check_transfers(void) {
    uint8_t *model = random_bytes(SIZE);
    uint8_t *found = ferry_alloc(dev, SIZE, &err);
    cl_mem mem = new_buffer(CL_MEM_READ_WRITE, SIZE, NULL);
    OK(ferry_write(dev, mem, 0, SIZE, model, &err));
    OK(ferry_read(dev, mem, 0, SIZE, found, &err));
    SAME(found, model, SIZE);
    check_buffer(found, SIZE, NULL);
    CL(clReleaseMemObject(mem));
    OK(ferry_free(found, &err));
    free(model);
}

/* The bytes between the rows are not the flow's, and their owner changes them while it runs. */
enum { USED_BYTES = ROW - 64 };
static int change_rows_and_gaps(void *gaps, const struct ferry_band *band) {
    const struct ferry_view *view = band->views[0];
    for (size_t row = 0; row < view->rows; row++) {
        enqueue_affine(view->mem, view->offset + row * view->pitch, USED_BYTES, 3, 1);
        ((uint8_t *)gaps)[(view->first_row + row) * ROW]++;
    }
    return 0;
}

static void check_flow(uint8_t *data) {
    uint8_t *model = copy_of(data, SIZE);
    /* A driver that copies lent memory back would crash on this. */
    uint8_t *input = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const struct ferry_array arrays[] = {
        {.data = data, .row_bytes = USED_BYTES, .pitch = ROW, .role = FERRY_IN_OUT, .type_bytes = 1},
        {.data = input, .row_bytes = ROW, .role = FERRY_IN}};
    OK(ferry_call(dev,
                  ferry_call_params(.enqueue = change_rows_and_gaps, .user = data + USED_BYTES, .rows = ROWS,
                                    FERRY_ARRAYS(arrays), .name = "work"),
                  &err));
    for (size_t row = 0; row < ROWS; row++) {
        apply_affine(model + row * ROW, USED_BYTES, 3, 1);
        model[row * ROW + USED_BYTES]++;
    }
    SAME(data, model, SIZE);
    munmap(input, SIZE);
    free(model);
}

static void check_bytes(void) {
    uint8_t *memory = random_bytes(SIZE + 32);
    check_transfers();
    check_buffer(NULL, SIZE - random_below(2), NULL);
    check_buffer(memory, SIZE, NULL);
    check_buffer(memory + 32, SIZE, strategies[random_below(FY_COUNT(strategies))]);
    check_flow(memory);
    check_flow(memory + 32);
    free(memory);
}

/* ---- The profiles ---- */

static struct fy_profile truth;
static char text[4096];

/* A NULL among the edits keeps the true value. */
static void open_edited(const char *const edits[FY_KEYS], const char *strategy, const char *band_size) {
    int length = snprintf(text, sizeof text, "clferry-profile 1\ntuned %s %s work\nend\n", strategy, band_size);
    for (size_t i = 0; i < FY_KEYS; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "%s %s\n", fy_keys[i].name,
                           edits[i] ? edits[i] : fy_format_value(&fy_keys[i], &dev->caps, &truth).text);
    write_profile(text);
    reopen_on(profile_path);
    REQUIRE(dev->profile_loaded, "%s", warnings);
}

static int open_with_truth(void **state) {
    int status = open_with_files(state);
    truth = dev->profile;
    return status;
}

static int close_and_show_failure(void **state) {
    if (*text)
        print_message("the last profile was:\n%s", text);
    return close_with_files(state);
}

TEST(each_value_of_each_key_gives_the_right_bytes) {
    for (const struct fy_key *key = fy_keys; key < fy_keys + FY_KEYS; key++) {
        for (size_t i = 0; i < value_count(key); i++) {
            const char *edits[FY_KEYS] = {NULL};
            edits[key - fy_keys] = values[key->type][i];
            open_edited(edits, "auto", "0");
            check_bytes();
        }
    }
    *text = '\0';
}

TEST(each_tuning_gives_the_right_bytes) {
    uint8_t *memory = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        for (size_t i = 0; i < FY_COUNT(band_sizes); i++) {
            open_edited((const char *[FY_KEYS]){NULL}, strategy, band_sizes[i]);
            const struct fy_tuned *tuned = fy_tuned_find(&dev->profile, "work");
            assert_true(!tuned->band_bytes || (tuned->band_bytes >= 4 * KiB && tuned->band_bytes != SIZE_MAX));
            check_flow(memory);
        }
    }
    free(memory);
    *text = '\0';
}

TEST(random_profiles_give_the_right_bytes) {
    for (int round = 0; round < RANDOM_PROFILES; round++) {
        const char *edits[FY_KEYS] = {NULL};
        /* Each key's first value claims the most, and so is the likeliest to do harm. */
        for (size_t i = 0; i < FY_KEYS; i++)
            if (value_count(&fy_keys[i]))
                edits[i] = values[fy_keys[i].type][random_below(2) ? 0 : random_below(value_count(&fy_keys[i]))];
        const char *strategy = strategies[random_below(FY_COUNT(strategies))];
        open_edited(edits, random_below(2) ? "auto" : strategy, band_sizes[random_below(FY_COUNT(band_sizes))]);
        check_bytes();
    }
    *text = '\0';
}

TEST(a_claim_that_does_not_hold_is_withdrawn_and_named) {
    const char *edits[FY_KEYS] = {NULL};
    for (size_t i = 0; i < FY_KEYS; i++)
        if (fy_keys[i].type == FY_KEY_YES_NO || fy_keys[i].type == FY_KEY_ALIGNMENT)
            edits[i] = values[fy_keys[i].type][0];
    open_edited(edits, "auto", "0");
    assert_int_equal(dev->profile.shares_use_alignment, truth.shares_use_alignment);
    assert_int_equal(dev->profile.shares_alloc, truth.shares_alloc);
    assert_int_equal(dev->profile.shares_plain, truth.shares_plain);
    assert_int_equal(strstr(warnings, "shares_use_alignment does not hold") != NULL, truth.shares_use_alignment != 1);
    assert_int_equal(strstr(warnings, "keeps_released_pages does not hold") != NULL, !truth.keeps_released_pages);
    *text = '\0';
}

TEST(opening_runs_no_experiment_where_nothing_is_said_to_be_shared) {
    if (!strict) {
        skip();
        return;
    }
    truth.shares_alloc = truth.shares_plain = truth.zero_copy = false;
    truth.shares_use_alignment = FY_NEVER;
    uint64_t created = strict->counts().created_buffers;
    open_edited((const char *[FY_KEYS]){NULL}, "auto", "0");
    assert_int_equal(strict->counts().created_buffers, created);
    *text = '\0';
}

int main(void) {
#define WITH_TRUTH(test) cmocka_unit_test_setup_teardown(test, open_with_truth, close_and_show_failure)
    const struct CMUnitTest tests[] = {
        WITH_TRUTH(each_value_of_each_key_gives_the_right_bytes),
        WITH_TRUTH(each_tuning_gives_the_right_bytes),
        WITH_TRUTH(random_profiles_give_the_right_bytes),
        WITH_TRUTH(a_claim_that_does_not_hold_is_withdrawn_and_named),
        WITH_TRUTH(opening_runs_no_experiment_where_nothing_is_said_to_be_shared),
    };
    return RUN_WITH_CONTEXT(tests);
}
