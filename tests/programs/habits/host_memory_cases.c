/* Host memory of the wrong kind. What is wrong often depends on the device. */
#include "habits.h"

#include <pthread.h>
#include <sys/mman.h>

static struct array new_large(void) {
    struct array array = new_array_of(MANY_ROWS, 0, NULL);
    clear(array);
    return array;
}

/* ---- pageable-transfer and avoidable-copy ---- */

static void transfers_from_malloc(void) {
    char *host = new_host(MANY_BYTES);
    struct array in = new_large(), out = new_large();
    for (int round = 0; round < ROUNDS; round++) {
        put(in, renew(host, MANY_BYTES)); /* pageable-transfer, avoidable-copy */
        RUN("step", in, out);
        get(out, host); /* pageable-transfer, avoidable-copy */
    }
    DROP(in, out);
}

static void keeps_staging_mapped(void) {
    cl_mem staging = new_buffer(CL_MEM_ALLOC_HOST_PTR, MANY_BYTES, NULL);
    void *pinned = map(staging, CL_MAP_READ | CL_MAP_WRITE, MANY_BYTES);
    struct array in = new_large(), out = new_large();
    for (int round = 0; round < ROUNDS; round++) {
        put(in, renew(pinned, MANY_BYTES)); /* avoidable-copy */
        RUN("step", in, out);
        get(out, pinned); /* avoidable-copy */
    }
    DROP(in, out);
    unmap(staging, pinned);
    release(staging, NULL);
}

static void transfers_little(void) {
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    for (int round = 0; round < ROUNDS; round++)
        put(data, renew(host, BYTES));
    DROP(data);
}

static void transfers_once(void) {
    char *host = new_host(MANY_BYTES);
    struct array data = new_large();
    put(data, host);
    DROP(data);
}

static void *uploads_unchanged_array_on_threads_thread(void *host) {
    struct array data = new_large();
    for (int round = 0; round < ROUNDS; round++)
        put(data, host); /* pageable-transfer, avoidable-copy, redundant-upload */
    DROP(data);
    return NULL;
}

/* Two findings concern each call, and the threads' calls overlap. */
static void uploads_unchanged_array_on_threads(void) {
    ONLY(BUFFER);
    SKIP_UNLESS(manner == BLOCKING, "not in this manner");
    char *host = new_host(MANY_BYTES);
    pthread_t threads[3];
    finish();
    for (size_t i = 0; i < COUNT(threads); i++)
        EXPECT(pthread_create(&threads[i], NULL, uploads_unchanged_array_on_threads_thread, host) == 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
}

/* ---- hidden-copy ---- */

static void computes_on_wrapped_memory(void) {
    EXCEPT(SVM);
    struct array in = new_input(0);
    struct array out = new_wrapper(0); /* hidden-copy */
    for (int round = 0; round < ROUNDS; round++) {
        RUN("step", in, out);
        unmap_array(out, map_array(out, CL_MAP_READ));
    }
    DROP(in, out);
}

static void computes_on_allocated_host_memory(void) {
    EXCEPT(SVM);
    struct array in = new_array(CL_MEM_ALLOC_HOST_PTR); /* hidden-copy */
    struct array out = new_array(0);
    unmap_array(in, renew(map_array(in, CL_MAP_WRITE_INVALIDATE_REGION), BYTES));
    RUN("step", in, out);
    DROP(in, out);
}

static void stages_through_host_buffer(void) {
    struct array staging = new_array(CL_MEM_ALLOC_HOST_PTR), data = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        unmap_array(staging, renew(map_array(staging, CL_MAP_WRITE_INVALIDATE_REGION), BYTES));
        copy(staging, data);
    }
    DROP(staging, data);
}

/* Only a device that shares other memory would gain from a flag. test_verdict.py runs it on one. */
static void maps_plain_arrays(void) {
    struct array in = new_array(0), out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        unmap_array(in, renew(map_array(in, CL_MAP_WRITE_INVALIDATE_REGION), BYTES));
        RUN("step", in, out);
        unmap_array(out, map_array(out, CL_MAP_READ));
    }
    DROP(in, out);
}

static void fills_resident_array_through_map(void) {
    struct array in = new_array(0), out = new_array(0);
    unmap_array(in, renew(map_array(in, CL_MAP_WRITE_INVALIDATE_REGION), BYTES));
    for (int round = 0; round < ROUNDS; round++)
        RUN("step", in, out);
    unmap_array(out, map_array(out, CL_MAP_READ));
    DROP(in, out);
}

/* ---- misaligned-host-pointer ---- */

static void wraps_misaligned_pointer(void) {
    EXCEPT(SVM);
    struct array in = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, new_host(BYTES) + 16); /* misaligned-host-pointer */
    struct array out = new_array(0);
    RUN("step", in, out);
    DROP(in, out);
}

static void wraps_odd_size(void) {
    ONLY(BUFFER);
    release(new_buffer(CL_MEM_USE_HOST_PTR, BYTES - 4, new_host(BYTES)), NULL); /* misaligned-host-pointer */
}

static void copies_from_misaligned_pointer(void) {
    struct array data = new_array_of(ROWS, CL_MEM_COPY_HOST_PTR, new_host(BYTES) + 16);
    DROP(data);
}

static void wraps_small_misaligned_table(void) {
    EXCEPT(SVM);
    struct array table = new_array_of(1, CL_MEM_USE_HOST_PTR, new_host(ROW_BYTES) + 16);
    DROP(table);
}

/* ---- untouched-destination ---- */

/* As malloc and free do with a large block, but at an address that is sure to be the same. */
static void reads_into_new_array_every_call(void) {
    struct array data = new_large();
    void *pages = fresh_pages(MANY_BYTES);
    madvise(pages, MANY_BYTES, MADV_NOHUGEPAGE);
    for (int round = 0; round < 4; round++) {
        get(data, pages); /* untouched-destination */
        madvise(pages, MANY_BYTES, MADV_DONTNEED);
    }
    munmap(pages, MANY_BYTES);
    DROP(data);
}

static void reads_into_one_array(void) {
    struct array data = new_large();
    void *pages = fresh_pages(MANY_BYTES);
    for (int round = 0; round < 4; round++)
        get(data, pages);
    munmap(pages, MANY_BYTES);
    DROP(data);
}

static void reads_bands_that_overlap_by_a_halo(void) {
    struct array data = new_large();
    char *pages = fresh_pages(4 * MANY_BYTES);
    madvise(pages, 4 * MANY_BYTES, MADV_NOHUGEPAGE);
    for (size_t band = 0; band < 4; band++)
        get(data, pages + band * (MANY_BYTES - ROW_BYTES));
    munmap(pages, 4 * MANY_BYTES);
    DROP(data);
}

static void reads_once_in_each_phase(void) {
    struct array data = new_large();
    void *pages = fresh_pages(MANY_BYTES);
    get(data, pages);
    madvise(pages, MANY_BYTES, MADV_DONTNEED);
    get(data, pages);
    madvise(pages, MANY_BYTES, MADV_DONTNEED);
    get(data, pages);
    munmap(pages, MANY_BYTES);
    DROP(data);
}

const struct test_case host_memory_cases[] = {
    CASE(transfers_from_malloc),
    CASE(keeps_staging_mapped),
    CASE(transfers_little),
    CASE(transfers_once),
    CASE(computes_on_wrapped_memory),
    CASE(computes_on_allocated_host_memory),
    CASE(stages_through_host_buffer),
    CASE(uploads_unchanged_array_on_threads),
    CASE(maps_plain_arrays),
    CASE(fills_resident_array_through_map),
    CASE(wraps_misaligned_pointer),
    CASE(wraps_odd_size),
    CASE(copies_from_misaligned_pointer),
    CASE(wraps_small_misaligned_table),
    CASE(reads_into_new_array_every_call),
    CASE(reads_into_one_array),
    CASE(reads_bands_that_overlap_by_a_halo),
    CASE(reads_once_in_each_phase),
    {0},
};
