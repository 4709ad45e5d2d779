/* Memory that holds something else than the program thinks. */
#include "habits.h"

#include <unistd.h>

/* ---- uninitialised-read ---- */

static void launches_on_blank_input(void) {
    struct array in = new_array(0), out = new_array(0);
    RUN("step", in, out); /* uninitialised-read */
    fetch(out);
    DROP(in, out);
}

static void computes_input_after_first_step(void) {
    struct array forces = new_array(0), places = new_array(0);
    for (int round = 0; round < 2; round++) {
        RUN("step", forces, places); /* uninitialised-read */
        RUN("step", places, forces);
    }
    fetch(places);
    fetch(forces);
    DROP(forces, places);
}

static void launches_on_copy_of_blank_array(void) {
    EXCEPT(SVM);
    struct array blank = new_array(0), in = new_array(0), out = new_array(0);
    copy(blank, in);
    RUN("step", in, out); /* uninitialised-read */
    fetch(out);
    DROP(blank, in, out);
}

static void fetches_wrong_array(void) {
    struct array in = new_input(0), out = new_array(0), spare = new_array(0);
    RUN("step", in, out);
    fetch(out);
    get(spare, new_host(BYTES)); /* uninitialised-read */
    DROP(in, out, spare);
}

static void launches_on_blank_sibling(void) {
    ONLY(BUFFER);
    struct array whole = new_array(0), out = new_array(0);
    struct array bottom = {new_sub_buffer(whole.mem, 0, BYTES / 2, BYTES / 2), NULL, HALF};
    put_rows(whole, 0, HALF, new_host(BYTES));
    RUN("step", bottom, out); /* uninitialised-read */
    DROP(bottom, whole, out);
}

static void fills_inputs_in_every_way(void) {
    struct array cleared = new_array(0), copied = new_array(0), mapped = new_array(0), out = new_array(0);
    clear(cleared);
    copy(cleared, copied);
    unmap_array(mapped, renew(map_array(mapped, CL_MAP_WRITE_INVALIDATE_REGION), BYTES));
    RUN("step", cleared, out);
    RUN("step", copied, out);
    RUN("step", mapped, out);
    fetch(out);
    DROP(cleared, copied, mapped, out);
}

static void warms_up_before_input_arrives(void) {
    struct array in = new_array(0), out = new_array(0);
    RUN("step", in, out);
    put(in, new_host(BYTES));
    RUN("step", in, out);
    fetch(out);
    DROP(in, out);
}

static void uses_written_half(void) {
    struct array in = new_array(0), out = new_array(0);
    put_rows(in, 0, HALF, new_host(BYTES));
    START(HOW(.rows = HALF), "step", in, out);
    keep_order();
    fetch(out);
    DROP(in, out);
}

/* ---- overlapping-host-pointers ---- */

static void wraps_input_and_output_on_one_array(void) {
    EXCEPT(SVM);
    char *host = new_host(2 * BYTES);
    struct array in = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host);
    struct array out = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host + BYTES / 2); /* overlapping-host-pointers */
    RUN("step", in, out);
    RUN("step", in, out);
    fetch(out);
    DROP(in, out);
}

static void wraps_neighbours(void) {
    EXCEPT(SVM | SUB_BUFFER);
    char *host = new_host(2 * BYTES);
    struct array in = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host);
    struct array out = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host + BYTES);
    RUN("step", in, out);
    fetch(out);
    DROP(in, out);
}

static void wraps_tiles_side_by_side(void) {
    ONLY(IMAGE);
    char *host = new_host(2 * BYTES);
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D,
                                 .image_width = ROW_BYTES / 4,
                                 .image_height = 8,
                                 .image_row_pitch = 2 * ROW_BYTES};
    struct array left = {clCreateImage(context, CL_MEM_USE_HOST_PTR, &format, &shape, host, NULL), NULL, 8};
    struct array right = {clCreateImage(context, CL_MEM_USE_HOST_PTR, &format, &shape, host + ROW_BYTES, NULL), NULL,
                          8};
    EXPECT(left.mem && right.mem);
    RUN("step", left, right);
    fetch(right);
    DROP(left, right);
}

static void wraps_again_while_old_object_lingers(void) {
    EXCEPT(SVM);
    char *host = new_host(BYTES);
    struct array in = new_input(0), outs[2];
    for (int round = 0; round < 2; round++) {
        outs[round] = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host);
        RUN("step", in, outs[round]);
        fetch(outs[round]);
    }
    DROP(in, outs[0], outs[1]);
}

static void wraps_one_input_twice(void) {
    EXCEPT(SVM);
    char *host = new_host(BYTES);
    struct array out = new_array(0), first = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host);
    struct array second = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host);
    RUN("step", first, out);
    RUN("step", second, out);
    DROP(first, second, out);
}

/* ---- host-changed-unmapped ---- */

static struct array wrap(char **host) {
    struct array array = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, *host = new_host(BYTES));
    if (array.svm)
        unmap_array(array, renew(*host = map_array(array, CL_MAP_WRITE_INVALIDATE_REGION), BYTES));
    finish();
    return array;
}

static void changes_one_wrapped_byte_without_map(void) {
    char *host;
    struct array in = wrap(&host), out = new_array(0);
    for (int round = 0; round < 3; round++) {
        RUN("step", in, out); /* host-changed-unmapped */
        fetch(out);
        host[BYTES / 3]++;
    }
    DROP(in, out);
}

static void refills_after_unmapping_result(void) {
    EXCEPT(IMAGE);
    char *host;
    struct array data = wrap(&host);
    for (int round = 0; round < 3; round++) {
        RUN("bump", data); /* host-changed-unmapped */
        unmap_array(data, map_array(data, CL_MAP_READ));
        renew(host, BYTES);
    }
    DROP(data);
}

static void fills_svm_without_ever_mapping(void) {
    ONLY(SVM);
    struct array in = new_array(0), out = new_array(0);
    renew(in.svm, BYTES);
    RUN("step", in, out); /* host-changed-unmapped */
    fetch(out);
    DROP(in, out);
}

static void changes_wrapped_memory_in_every_right_way(void) {
    char *host;
    struct array in = wrap(&host), other = new_input(0), out = new_array(0);
    for (int round = 0; round < 2; round++) {
        unmap_array(in, renew(map_array(in, CL_MAP_WRITE_INVALIDATE_REGION), BYTES));
        RUN("step", in, out);
        put(in, new_host(BYTES));
        RUN("step", in, out);
        clear(in);
        RUN("step", in, out);
        RUN("step", other, in);
        RUN("step", in, out);
        fetch(out);
    }
    DROP(in, other, out);
}

static void announces_change_with_a_write(void) {
    ONLY(BUFFER | IMAGE);
    char *host;
    struct array in = wrap(&host), out = new_array(0);
    for (int round = 0; round < 3; round++) {
        put(in, renew(host, BYTES));
        RUN("step", in, out);
        fetch(out);
    }
    DROP(in, out);
}

static void reuses_wrapped_memory_after_last_launch(void) {
    EXCEPT(SVM);
    char *host;
    struct array in = wrap(&host), out = new_array(0);
    RUN("step", in, out);
    finish();
    renew(host, BYTES);
    fetch(out);
    DROP(in, out);
}

/* ---- host-overrun. The wrong cases only load, and from memory that is there. ---- */

/* It allocates until two blocks are neighbours, or the overrun could reach one that the driver frees meanwhile. */
static void sends_more_than_its_block(void) {
    const size_t bytes = 4 * ROW_BYTES;
    char *blocks[256] = {malloc(bytes), malloc(bytes)};
    size_t behind = 1;
    while ((uintptr_t)blocks[behind] - (uintptr_t)blocks[behind - 1] > bytes + 32 && behind + 1 < COUNT(blocks))
        blocks[++behind] = malloc(bytes);
    char *block = renew(blocks[behind - 1], bytes);
    struct array data = new_array(0);
    put_rows(data, 0, 4, block + 64); /* host-overrun */
    DROP(data);
    for (size_t i = 0; i <= behind; i++)
        free(blocks[i]);
}

static void creates_from_short_block(void) {
    EXCEPT(SVM | SUB_BUFFER);
    char *block = calloc(4 * ROW_BYTES - 64, 1);
    void *behind = malloc(4 * ROW_BYTES);
    DROP(new_array_of(4, CL_MEM_COPY_HOST_PTR, block)); /* host-overrun */
    free(behind);
    free(block);
}

static void fills_block_after_growing_it(void) {
    struct array data = new_input(0);
    char *block = malloc(ROW_BYTES);
    get_rows(data, 0, 1, block);
    char *grown = realloc(block, 4 * ROW_BYTES);
    EXPECT(grown);
    get_rows(data, 0, 4, grown);
    get_rows(data, 0, 1, grown + 3 * ROW_BYTES);
    free(grown);
    DROP(data);
}

static void omits_padding_after_last_row(void) {
    ONLY(RECTANGLE);
    struct array data = new_input(0);
    char *block = malloc(3 * ROW_BYTES + 64);
    const size_t corner[3] = {0}, region[3] = {64, 4, 1};
    OK(clEnqueueReadBufferRect(lane(0), data.mem, CL_TRUE, corner, corner, region, 0, 0, ROW_BYTES, 0, block, 0, NULL,
                               NULL));
    free(block);
    DROP(data);
}

/* ---- Reads in flight, mappings for reading, and SVM ---- */

static void clears_destination_too_early(void) {
    char *host = new_host(BYTES);
    struct array data = new_input(0);
    cl_event gate = new_gate();
    start_get(data, host, HOW(.after = gate)); /* host-changed-in-flight */
    memset(host, 0xDD, BYTES);
    open_and_release(gate);
    DROP(data);
}

static void reads_twice_into_one_destination(void) {
    char *host = new_host(BYTES);
    struct array first = new_input(0), second = new_input(0);
    cl_event gate = new_gate(), fetched;
    start_get(first, host, HOW(.done = &fetched));
    keep_order();
    start_get(second, host, HOW(.after = gate));
    await(fetched);
    open_and_release(gate);
    finish();
    renew(host, BYTES);
    DROP(first, second);
}

static void writes_through_mapping_for_reading(void) {
    struct array data = new_input(0);
    char *mapped = map_array(data, CL_MAP_READ); /* access-flags-contradicted */
    mapped[BYTES / 3]++;
    unmap_array(data, mapped);
    DROP(data);
}

static void reads_into_mapping_for_reading(void) {
    cl_mem staging = new_buffer(CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
    void *pinned = map(staging, CL_MAP_READ, BYTES);
    struct array data = new_input(0);
    get(data, pinned);
    unmap(staging, pinned);
    release(staging, NULL);
    DROP(data);
}

/* It sleeps where it should wait. */
static void frees_svm_under_unmap(void) {
    ONLY(SVM);
    struct array data = new_array_of(1, 0, NULL);
    unmap_array(data, renew(map_array(data, CL_MAP_WRITE_INVALIDATE_REGION), ROW_BYTES));
    OK(clFlush(lane(0)));
    usleep(200000);
    clSVMFree(context, data.svm); /* freed-in-flight */
    finish();
}

static void frees_svm_through_other_queue(void) {
    ONLY(SVM);
    NEEDS_TWO_QUEUES();
    struct array data = new_array_of(1, 0, NULL);
    clear(data);
    OK(clFlush(lane(0)));
    usleep(200000);
    OK(clEnqueueSVMFree(lane(1), 1, (void *[]){data.svm}, NULL, NULL, 0, NULL, NULL)); /* freed-in-flight */
    finish();
}

static void kernel_reaches_mapped_svm_indirectly(void) {
    ONLY(SVM);
    struct array in = new_input(0), out = new_array(0), nodes = new_array(0);
    cl_kernel kernel = new_step_kernel();
    void *mapped = map_array(nodes, CL_MAP_WRITE_INVALIDATE_REGION);
    OK(clSetKernelArgSVMPointer(kernel, 0, in.svm));
    OK(clSetKernelArgSVMPointer(kernel, 1, out.svm));
    OK(clSetKernelArg(kernel, 2, sizeof(cl_uint), &(cl_uint){0}));
    OK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof mapped, &mapped));
    const size_t items[2] = {64, 1};
    OK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, items, items, 0, NULL, NULL)); /* kernel-on-mapped-buffer */
    finish();
    unmap_array(nodes, mapped);
    OK(clReleaseKernel(kernel));
    DROP(in, out, nodes);
}

const struct test_case contents_cases[] = {
    CASE(launches_on_blank_input),
    CASE(computes_input_after_first_step),
    CASE(fetches_wrong_array),
    CASE(launches_on_blank_sibling),
    CASE(fills_inputs_in_every_way),
    CASE(warms_up_before_input_arrives),
    CASE(uses_written_half),
    CASE(wraps_input_and_output_on_one_array),
    CASE(wraps_neighbours),
    CASE(wraps_tiles_side_by_side),
    CASE(wraps_again_while_old_object_lingers),
    CASE(wraps_one_input_twice),
    CASE(changes_one_wrapped_byte_without_map),
    CASE(refills_after_unmapping_result),
    CASE(fills_svm_without_ever_mapping),
    CASE(changes_wrapped_memory_in_every_right_way),
    CASE(announces_change_with_a_write),
    CASE(reuses_wrapped_memory_after_last_launch),
    CASE(sends_more_than_its_block),
    CASE(creates_from_short_block),
    CASE(fills_block_after_growing_it),
    CASE(omits_padding_after_last_row),
    CASE(clears_destination_too_early),
    CASE(reads_twice_into_one_destination),
    CASE(writes_through_mapping_for_reading),
    CASE(reads_into_mapping_for_reading),
    CASE(frees_svm_under_unmap),
    CASE(frees_svm_through_other_queue),
    CASE(kernel_reaches_mapped_svm_indirectly),
    CASE(launches_on_copy_of_blank_array),
    {0},
};
