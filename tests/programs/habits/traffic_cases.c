/* Data that moves for nothing, or in too many pieces. */
#include "habits.h"

/* ---- redundant-upload ---- */

static void uploads_unchanged_table(void) {
    char *table = new_host(BYTES), *result = new_host(BYTES);
    struct array in = new_array(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        put(in, table); /* redundant-upload */
        RUN("step", in, out);
        get(out, result);
    }
    DROP(in, out);
}

static void uploads_what_it_created_with(void) {
    EXCEPT(SUB_BUFFER);
    char *table = new_host(BYTES);
    struct array data = new_array_of(ROWS, CL_MEM_COPY_HOST_PTR, table);
    put(data, table); /* redundant-upload */
    DROP(data);
}

static void restores_overwritten_buffer(void) {
    char *table = new_host(BYTES), *result = new_host(BYTES);
    struct array in = new_input(0), data = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        put(data, table);
        RUN("step", in, data);
        get(data, result);
    }
    DROP(in, data);
}

static void restores_after_other_commands(void) {
    char *table = new_host(BYTES);
    struct array data = new_array(0), other = new_input(0);
    put(data, table);
    clear(data);
    put(data, table);
    copy_rows(other, data, HALF, 1);
    put(data, table);
    unmap_array(data, renew(map_array(data, CL_MAP_WRITE), ROW_BYTES));
    put(data, table);
    DROP(data, other);
}

static void changes_one_byte_between_uploads(void) {
    char *table = new_host(BYTES);
    struct array data = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        table[BYTES / 3]++;
        put(data, table);
    }
    DROP(data);
}

static void uploads_one_table_to_many_places(void) {
    char *table = new_host(BYTES);
    struct array first = new_array(0), second = new_array(0);
    put_rows(first, 0, HALF, table);
    put_rows(first, HALF, HALF, table);
    put_rows(second, 0, HALF, table);
    DROP(first, second);
}

/* ---- round-trip ---- */

static void passes_data_through_host(void) {
    char *host = new_host(BYTES);
    struct array in = new_array(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        put(in, host); /* round-trip */
        RUN("step", in, out);
        get(out, host);
    }
    DROP(in, out);
}

static void passes_data_through_two_host_arrays(void) {
    char *source = new_host(BYTES), *result = new_host(BYTES);
    struct array in = new_array(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        put(in, source); /* round-trip */
        RUN("step", in, out);
        get(out, result);
        memcpy(source, result, BYTES);
    }
    DROP(in, out);
}

static void creates_next_input_from_result(void) {
    EXCEPT(SUB_BUFFER);
    char *host = new_host(BYTES);
    struct array in = new_input(0), out = new_array(0);
    RUN("step", in, out);
    get(out, host);
    struct array next = new_array_of(ROWS, CL_MEM_COPY_HOST_PTR, host); /* round-trip */
    DROP(in, out, next);
}

static void changes_result_before_upload(void) {
    char *host = new_host(BYTES);
    struct array in = new_array(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        host[BYTES / 3] += 7;
        put(in, host);
        RUN("step", in, out);
        get(out, host);
    }
    DROP(in, out);
}

static void reads_back_to_verify(void) {
    char *host = new_host(BYTES), *check = new_host(BYTES);
    struct array first = new_array(0), second = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        renew(host, BYTES);
        unmap_array(first, memcpy(map_array(first, CL_MAP_WRITE_INVALIDATE_REGION), host, BYTES));
        get(first, check);
        EXPECT(!memcmp(host, check, BYTES));
        put(second, host);
    }
    DROP(first, second);
}

/* The result happens to be what the reset writes. */
static void resets_to_zero(void) {
    EXCEPT(IMAGE);
    char *zeros = memset(new_host(BYTES), 0, BYTES), *result = new_host(BYTES);
    struct array in = new_input(0), differences = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        RUN("subtract", in, in, differences);
        get(differences, result);
        put(differences, zeros);
    }
    DROP(in, differences);
}

static void passes_data_to_other_context(void) {
    ONLY(BUFFER);
    char *host = new_host(BYTES);
    struct array data = new_input(0);
    RUN("bump", data);
    get(data, host);
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    OK(clReleaseMemObject(clCreateBuffer(other, CL_MEM_COPY_HOST_PTR, BYTES, host, NULL)));
    OK(clReleaseContext(other));
    DROP(data);
}

/* ---- copy-back ---- */

static void copies_output_to_input(void) {
    struct array in = new_input(CL_MEM_READ_ONLY), out = new_array(CL_MEM_WRITE_ONLY);
    for (int round = 0; round < ROUNDS; round++) {
        RUN("step", in, out);
        copy(out, in); /* copy-back */
    }
    get(in, new_host(BYTES));
    DROP(in, out);
}

static void copies_back_for_loose_kernel(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        RUN("without_const", in, out);
        copy(out, in); /* copy-back */
    }
    get(in, new_host(BYTES));
    DROP(in, out);
}

static void copies_back_inside_a_halo(void) {
    struct array in = new_input(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        RUN("step", in, out);
        copy_rows(out, in, 1, ROWS - 2);
    }
    DROP(in, out);
}

static void swaps_and_keeps_snapshots(void) {
    struct array pair[2] = {new_input(0), new_array(0)}, snapshot = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        RUN("step", pair[round % 2], pair[1 - round % 2]);
        copy(pair[1 - round % 2], snapshot);
    }
    DROP(pair[0], pair[1], snapshot);
}

static void keeps_previous_state_to_compare(void) {
    EXCEPT(IMAGE);
    struct array state = new_input(0), previous = new_array(0), change = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        copy(state, previous);
        RUN("bump", state);
        RUN("subtract", state, previous, change);
    }
    get(change, new_host(BYTES));
    DROP(state, previous, change);
}

/* ---- small-transfers ---- */

static void uploads_row_by_row(void) {
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    for (size_t row = 0; row < ROWS; row++)
        put_rows(data, row, 1, host + row * ROW_BYTES); /* small-transfers */
    DROP(data);
}

static void downloads_two_arrays_row_by_row(void) {
    char *host = new_host(ROW_BYTES);
    struct array pair[2] = {new_input(0), new_input(0)};
    for (size_t i = 0; i < ROWS; i++)
        get_rows(pair[i % 2], i / 2, 1, host); /* small-transfers */
    drop(pair, 2);
}

static void uploads_a_row_for_each_launch(void) {
    char *host = new_host(BYTES);
    struct array in = new_array(0), out = new_array(0);
    for (size_t row = 0; row < HALF; row++) {
        put_rows(in, row, 1, host + row * ROW_BYTES);
        START(HOW(.first = row, .rows = 1), "step", in, out);
        keep_order();
    }
    get(out, host);
    DROP(in, out);
}

static void polls_two_places(void) {
    char *host = new_host(ROW_BYTES);
    struct array status = new_input(0);
    for (size_t i = 0; i < HALF; i++)
        get_rows(status, i % 2, 1, host);
    DROP(status);
}

static void uploads_a_few_halo_rows(void) {
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    for (size_t row = 0; row < ROWS; row += ROWS / 8)
        put_rows(data, row, 1, host + row * ROW_BYTES);
    DROP(data);
}

const struct test_case traffic_cases[] = {
    CASE(uploads_unchanged_table),
    CASE(uploads_what_it_created_with),
    CASE(restores_overwritten_buffer),
    CASE(restores_after_other_commands),
    CASE(changes_one_byte_between_uploads),
    CASE(uploads_one_table_to_many_places),
    CASE(passes_data_through_host),
    CASE(passes_data_through_two_host_arrays),
    CASE(creates_next_input_from_result),
    CASE(changes_result_before_upload),
    CASE(reads_back_to_verify),
    CASE(resets_to_zero),
    CASE(passes_data_to_other_context),
    CASE(copies_output_to_input),
    CASE(copies_back_for_loose_kernel),
    CASE(copies_back_inside_a_halo),
    CASE(swaps_and_keeps_snapshots),
    CASE(keeps_previous_state_to_compare),
    CASE(uploads_row_by_row),
    CASE(downloads_two_arrays_row_by_row),
    CASE(uploads_a_row_for_each_launch),
    CASE(polls_two_places),
    CASE(uploads_a_few_halo_rows),
    {0},
};
