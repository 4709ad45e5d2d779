/* Maps that are missing, held too long, or ask for too much. */
#include "habits.h"

static void look_at(struct array array) {
    unmap_array(array, map_array(array, CL_MAP_READ));
}

/* ---- result-never-mapped ---- */

static void reads_result_without_map(void) {
    struct array in = new_input(0), out = new_wrapper(0);
    RUN("step", in, out); /* result-never-mapped */
    DROP(in, out);
}

static void never_maps_result_of_loose_kernel(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), out = new_wrapper(0);
    RUN("without_const", in, out); /* result-never-mapped */
    DROP(in, out);
}

static void maps_one_of_two_results(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), forgotten = new_wrapper(CL_MEM_WRITE_ONLY), out = new_wrapper(CL_MEM_WRITE_ONLY);
    RUN("with_scratch", in, forgotten, out); /* result-never-mapped */
    look_at(out);
    DROP(in, forgotten, out);
}

static void maps_result(void) {
    struct array in = new_wrapper(0), out = new_wrapper(0);
    if (form == SVM)
        clear(in);
    RUN("step", in, out);
    look_at(out);
    DROP(in, out);
}

static void reads_result_into_its_own_memory(void) {
    EXCEPT(SVM);
    char *host = new_host(BYTES);
    struct array in = new_input(0), out = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host);
    RUN("step", in, out);
    get(out, host);
    DROP(in, out);
}

static void wraps_scratch(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), scratch = new_wrapper(0), out = new_array(0);
    RUN("with_scratch", in, scratch, out);
    get(out, new_host(BYTES));
    DROP(scratch, in, out);
}

static void wraps_intermediate(void) {
    struct array in = new_input(0), between = new_wrapper(0), out = new_array(0);
    RUN("step", in, between);
    RUN("step", between, out);
    get(out, new_host(BYTES));
    DROP(in, between, out);
}

static void gathers_loose_inputs(void) {
    EXCEPT(IMAGE);
    struct array top = new_wrapper(0), bottom = new_wrapper(0), out = new_array(CL_MEM_WRITE_ONLY);
    START(HOW(.rows = HALF), "without_const", top, out);
    START(HOW(.first = HALF, .rows = HALF), "without_const", bottom, out);
    finish();
    get(out, new_host(BYTES));
    DROP(top, bottom, out);
}

static void times_kernel_on_loose_input(void) {
    EXCEPT(IMAGE | SVM);
    struct array in = new_wrapper(0), out = new_array(0);
    RUN("without_const", in, out);
    DROP(in, out);
}

static void resets_result_after_mapping_it(void) {
    struct array in = new_input(0), start_value = new_input(0), out = new_wrapper(0);
    RUN("step", in, out);
    look_at(out);
    RUN("step", start_value, out);
    DROP(in, start_value, out);
}

static void shares_fine_grained_svm(void) {
    ONLY(SVM);
    SKIP_UNLESS(has_svm(CL_DEVICE_SVM_FINE_GRAIN_BUFFER), "no fine-grained SVM");
    struct array data = new_array(CL_MEM_SVM_FINE_GRAIN_BUFFER);
    void *mapped = renew(map_array(data, CL_MAP_WRITE), BYTES);
    RUN("bump", data);
    unmap_array(data, mapped);
    RUN("bump", data);
    DROP(data);
}

/* ---- kernel-on-mapped-buffer ---- */

static void kernel_writes_mapped_buffer(void) {
    struct array in = new_input(CL_MEM_READ_ONLY), out = new_array(CL_MEM_WRITE_ONLY);
    void *mapped = map_array(out, CL_MAP_READ);
    RUN("step", in, out); /* kernel-on-mapped-buffer */
    unmap_array(out, mapped);
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void kernel_reads_write_mapped_buffer(void) {
    struct array in = new_array(0), out = new_array(0);
    void *mapped = renew(map_array(in, CL_MAP_WRITE_INVALIDATE_REGION), BYTES);
    RUN("step", in, out); /* kernel-on-mapped-buffer */
    unmap_array(in, mapped);
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void kernel_uses_part_of_mapped_parent(void) {
    ONLY(BUFFER);
    struct array whole = new_input(0), part = {new_sub_buffer(whole.mem, 0, 0, BYTES / 2), NULL, HALF};
    void *mapped = map_array(whole, CL_MAP_READ);
    RUN("bump", part); /* kernel-on-mapped-buffer */
    unmap_array(whole, mapped);
    DROP(part, whole);
}

static void kernel_reads_read_mapped_buffer(void) {
    struct array in = new_input(CL_MEM_READ_ONLY), out = new_array(CL_MEM_WRITE_ONLY);
    void *mapped = map_array(in, CL_MAP_READ);
    RUN("step", in, out);
    unmap_array(in, mapped);
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void loose_kernel_reads_read_mapped_buffer(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), out = new_array(0);
    void *mapped = map_array(in, CL_MAP_READ);
    RUN("without_const", in, out);
    unmap_array(in, mapped);
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void maps_sibling_of_argument(void) {
    ONLY(BUFFER);
    struct array whole = new_input(0);
    struct array top = {new_sub_buffer(whole.mem, 0, 0, BYTES / 2), NULL, HALF};
    struct array bottom = {new_sub_buffer(whole.mem, 0, BYTES / 2, BYTES / 2), NULL, HALF};
    void *mapped = map_array(top, CL_MAP_WRITE_INVALIDATE_REGION);
    RUN("bump", bottom);
    unmap_array(top, renew(mapped, BYTES / 2));
    DROP(top, bottom, whole);
}

static void maps_other_part_of_svm_arena(void) {
    ONLY(SVM);
    struct array arena = new_input(0), bottom = {NULL, arena.svm + BYTES / 2, HALF};
    void *mapped = start_map(arena, CL_MAP_WRITE_INVALIDATE_REGION, HOW(.rows = HALF, .blocks = CL_TRUE));
    RUN("bump", bottom);
    unmap_array(arena, renew(mapped, BYTES / 2));
    look_at(arena);
    DROP(arena);
}

static void holds_kernel_back_until_unmapped(void) {
    NEEDS_TWO_QUEUES();
    struct array in = new_array(0), out = new_array(0);
    cl_event gate = new_gate(), unmapped;
    void *mapped = map_array(in, CL_MAP_WRITE_INVALIDATE_REGION);
    START(HOW(.lane = 1, .after = gate), "step", in, out);
    start_unmap(in, renew(mapped, BYTES), HOW(.done = &unmapped));
    await(unmapped);
    open_and_release(gate);
    finish();
    get(out, new_host(BYTES));
    DROP(in, out);
}

/* ---- map-without-invalidate ---- */

static void maps_without_invalidate(void) {
    struct array in = new_array(CL_MEM_ALLOC_HOST_PTR), out = new_array(CL_MEM_ALLOC_HOST_PTR);
    for (int round = 0; round < ROUNDS; round++) {
        void *mapped = map_array(in, CL_MAP_WRITE); /* map-without-invalidate */
        unmap_array(in, renew(mapped, BYTES));
        RUN("step", in, out);
        look_at(out);
    }
    DROP(in, out);
}

static void maps_with_invalidate(void) {
    struct array in = new_array_of(MANY_ROWS, CL_MEM_ALLOC_HOST_PTR, NULL);
    struct array out = new_array_of(MANY_ROWS, CL_MEM_ALLOC_HOST_PTR, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        unmap_array(in, renew(map_array(in, CL_MAP_WRITE_INVALIDATE_REGION), MANY_BYTES));
        RUN("step", in, out);
        look_at(out);
    }
    DROP(in, out);
}

static void maps_to_change_all_but_a_halo(void) {
    struct array data = new_input(0);
    for (int round = 0; round < ROUNDS; round++) {
        char *mapped = map_array(data, CL_MAP_WRITE);
        renew(mapped + ROW_BYTES, BYTES - 2 * ROW_BYTES);
        unmap_array(data, mapped);
    }
    DROP(data);
}

static void maps_to_read_and_change(void) {
    struct array data = new_input(0);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t *words = map_array(data, CL_MAP_READ | CL_MAP_WRITE);
        for (size_t i = 0; i < BYTES / sizeof *words; i++)
            words[i]++;
        unmap_array(data, words);
    }
    DROP(data);
}

const struct test_case mapping_cases[] = {
    CASE(reads_result_without_map),
    CASE(never_maps_result_of_loose_kernel),
    CASE(maps_one_of_two_results),
    CASE(maps_result),
    CASE(reads_result_into_its_own_memory),
    CASE(wraps_scratch),
    CASE(wraps_intermediate),
    CASE(gathers_loose_inputs),
    CASE(times_kernel_on_loose_input),
    CASE(resets_result_after_mapping_it),
    CASE(shares_fine_grained_svm),
    CASE(kernel_writes_mapped_buffer),
    CASE(kernel_reads_write_mapped_buffer),
    CASE(kernel_uses_part_of_mapped_parent),
    CASE(kernel_reads_read_mapped_buffer),
    CASE(loose_kernel_reads_read_mapped_buffer),
    CASE(maps_sibling_of_argument),
    CASE(maps_other_part_of_svm_arena),
    CASE(holds_kernel_back_until_unmapped),
    CASE(maps_without_invalidate),
    CASE(maps_with_invalidate),
    CASE(maps_to_change_all_but_a_halo),
    CASE(maps_to_read_and_change),
    {0},
};
