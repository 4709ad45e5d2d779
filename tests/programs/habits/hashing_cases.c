/* Contents that are hard or costly for the recorder to compare. */
#include "habits.h"

#include <sys/resource.h>

/* Far more than the recorder hashes in full without a reason. */
enum { HUGE_ROWS = 8192, HUGE_ROUNDS = 12 };
#define HUGE_BYTES (HUGE_ROWS * ROW_BYTES)

/* ---- Repeated uploads that take more than a hash to judge ---- */

static void upload_for_loose_kernel(bool is_scratch) {
    char *table = new_host(BYTES);
    struct array in = new_input(0), data = new_array(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        put(data, table); /* redundant-upload */
        if (is_scratch)
            RUN("with_scratch", in, data, out);
        else
            RUN("without_const", data, out);
        fetch(out);
    }
    DROP(in, data, out);
}

static void uploads_unchanged_table_for_loose_kernel(void) {
    EXCEPT(IMAGE);
    SKIP_UNLESS(manner != OUT_OF_ORDER, "not in this manner");
    upload_for_loose_kernel(false);
}

static void restores_scratch_of_loose_kernel(void) {
    EXCEPT(IMAGE);
    upload_for_loose_kernel(true);
}

/* The changes, if any, lie between the pieces of a sample. */
static void upload_huge_table(int change) {
    char *table = new_host(HUGE_BYTES);
    struct array data = new_array_of(HUGE_ROWS, 0, NULL);
    for (int round = 0; round < HUGE_ROUNDS; round++) {
        table[HUGE_BYTES / 3] = (char)(round * change);
        put(data, table); /* redundant-upload */
    }
    DROP(data);
}

static void pass_huge_result_through_host(int change) {
    char *host = new_host(HUGE_BYTES);
    struct array in = new_array_of(HUGE_ROWS, 0, NULL), out = new_array_of(HUGE_ROWS, 0, NULL);
    for (int round = 0; round < HUGE_ROUNDS; round++) {
        host[HUGE_BYTES / 3] = (char)(host[HUGE_BYTES / 3] + change);
        put(in, host); /* round-trip */
        RUN("step", in, out);
        get(out, host);
    }
    DROP(in, out);
}

static void uploads_unchanged_huge_table(void) {
    upload_huge_table(0);
}

static void changes_one_byte_of_huge_table(void) {
    upload_huge_table(1);
}

static void passes_huge_result_through_host(void) {
    pass_huge_result_through_host(0);
}

static void changes_one_byte_of_huge_result(void) {
    pass_huge_result_through_host(7);
}

/* ---- What the recorder costs ---- */

static void fills_large_mapping(void) {
    struct array data = new_array_of((size_t)16 * HUGE_ROWS, 0, NULL);
    unmap_array(data, memset(map_array(data, CL_MAP_WRITE), 0, 16 * HUGE_BYTES));
    DROP(data);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("peak %ld KiB\n", usage.ru_maxrss);
}

/* 512 KiB each time, in rows of 8 bytes. */
static void writes_face_of_grid(void) {
    char *grid = new_host(HUGE_BYTES);
    struct array data = new_array_of(HUGE_ROWS, 0, NULL);
    const size_t corner[3] = {0}, face[3] = {8, 256, 256};
    for (int round = 0; round < HUGE_ROUNDS; round++) {
        grid[0]++;
        OK(clEnqueueWriteBufferRect(queue, data.mem, CL_FALSE, corner, corner, face, 128, 0, 128, 0, grid, 0, NULL,
                                    NULL));
        finish();
    }
    DROP(data);
}

const struct test_case hashing_cases[] = {
    CASE(uploads_unchanged_table_for_loose_kernel),
    CASE(restores_scratch_of_loose_kernel),
    CASE(uploads_unchanged_huge_table),
    CASE(changes_one_byte_of_huge_table),
    CASE(passes_huge_result_through_host),
    CASE(changes_one_byte_of_huge_result),
    CASE(fills_large_mapping),
    CASE(writes_face_of_grid),
    {0},
};
