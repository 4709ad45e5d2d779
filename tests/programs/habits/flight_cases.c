/* Host memory that is changed or freed while a command has it. A gate keeps the wrong cases harmless and certain. */
#include "habits.h"

#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- host-changed-in-flight ---- */

static void reuses_source_too_early(void) {
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    cl_event gate = new_gate();
    start_put(data, host, HOW(.after = gate)); /* host-changed-in-flight */
    renew(host, BYTES);
    open_and_release(gate);
    DROP(data);
}

static void *changes_source_from_afar_thread(void *host) {
    ((char *)host)[BYTES / 2]++;
    return NULL;
}

static void changes_source_from_afar(void) {
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    cl_event gate = new_gate();
    start_put(data, host, HOW(.after = gate)); /* host-changed-in-flight */
    call_on_thread(changes_source_from_afar_thread, host);
    open_and_release(gate);
    DROP(data);
}

static void refills_one_row_for_each_write(void) {
    char *row = new_host(ROW_BYTES);
    struct array data = new_array(0);
    for (size_t i = 0; i < ROUNDS; i++)
        start_put(data, renew(row, ROW_BYTES), HOW(.first = i, .rows = 1)); /* host-changed-in-flight */
    DROP(data);
}

static void polls_before_reusing_source(void) {
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    for (int round = 0; round < 3; round++) {
        cl_event done;
        start_put(data, renew(host, BYTES), HOW(.done = &done));
        poll_until_complete(done);
    }
    DROP(data);
}

static void CL_CALLBACK post(cl_event event, cl_int status, void *semaphore) {
    (void)event, (void)status;
    sem_post(semaphore);
}

static void await_callback(cl_event event) {
    sem_t ended;
    sem_init(&ended, 0, 0);
    OK(clSetEventCallback(event, CL_COMPLETE, post, &ended));
    OK(clFlush(lane(0)));
    while (sem_wait(&ended))
        continue;
    OK(clReleaseEvent(event));
}

static void awaits_callback_before_reusing_source(void) {
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    for (int round = 0; round < 3; round++) {
        cl_event done;
        start_put(data, renew(host, BYTES), HOW(.done = &done));
        await_callback(done);
    }
    DROP(data);
}

static void awaits_later_command_before_reusing_source(void) {
    char *host = new_host(BYTES), *result = new_host(BYTES);
    struct array in = new_array(0), out = new_array(0);
    for (int round = 0; round < 3; round++) {
        start_put(in, renew(host, BYTES), PLAINLY);
        keep_order();
        RUN("step", in, out);
        get(out, result);
    }
    DROP(in, out);
}

static void takes_turns_with_two_sources(void) {
    char *host = new_host(2 * BYTES);
    struct array data = new_array(0);
    cl_event done[2];
    for (size_t round = 0; round < ROUNDS; round++) {
        if (round >= 2)
            await(done[round % 2]);
        start_put(data, renew(host + round % 2 * BYTES, BYTES), HOW(.done = &done[round % 2]));
        keep_order();
    }
    await(done[0]);
    await(done[1]);
    DROP(data);
}

static void reads_result_over_source(void) {
    char *host = new_host(BYTES);
    struct array in = new_array(0), out = new_array(0);
    start_put(in, host, PLAINLY);
    keep_order();
    RUN("step", in, out);
    start_get(out, host, PLAINLY);
    DROP(in, out);
}

static void writes_from_pending_read(void) {
    char *host = new_host(BYTES);
    struct array from = new_input(0), to = new_array(0);
    cl_event gate = new_gate(), fetched, held = new_gate();
    start_get(from, host, HOW(.after = gate, .done = &fetched));
    keep_order();
    start_put(to, host, HOW(.after = held));
    open_and_release(gate);
    await(fetched);
    open_and_release(held);
    DROP(from, to);
}

static void writes_from_pending_map(void) {
    EXCEPT(SVM);
    struct array from = new_input(0), to = new_array(0);
    cl_event gate = new_gate(), is_mapped, held = new_gate();
    void *mapped = start_map(from, CL_MAP_READ, HOW(.after = gate, .done = &is_mapped));
    keep_order();
    start_put(to, mapped, HOW(.after = held));
    open_and_release(gate);
    await(is_mapped);
    open_and_release(held);
    finish();
    unmap_array(from, mapped);
    DROP(from, to);
}

static void changes_padding_of_source(void) {
    ONLY(RECTANGLE);
    char *host = new_host(BYTES);
    struct array data = new_array(0);
    cl_event gate = new_gate();
    const size_t corner[3] = {0}, left[3] = {ROW_BYTES / 2, ROWS, 1};
    OK(clEnqueueWriteBufferRect(lane(0), data.mem, CL_FALSE, corner, corner, left, ROW_BYTES, 0, ROW_BYTES, 0, host, 1,
                                &gate, NULL));
    renew(host + ROW_BYTES / 2, ROW_BYTES / 2);
    open_and_release(gate);
    DROP(data);
}

/* ---- freed-in-flight ---- */

/* So that the driver finds memory there after all. */
static void map_again(void *pages, size_t bytes) {
    EXPECT(mmap(pages, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
           pages);
}

/* malloc keeps a block this small mapped. */
static void frees_source_too_early(void) {
    void *host = renew(malloc(ROW_BYTES), ROW_BYTES);
    struct array data = new_array(0);
    start_put(data, host, HOW(.rows = 1));
    free(host); /* freed-in-flight */
    DROP(data);
}

static void unmaps_destination_too_early(void) {
    void *pages = renew(fresh_pages(BYTES), BYTES);
    struct array data = new_input(0);
    cl_event gate = new_gate();
    start_get(data, pages, HOW(.after = gate));
    munmap(pages, BYTES); /* freed-in-flight */
    map_again(pages, BYTES);
    open_and_release(gate);
    DROP(data);
    munmap(pages, BYTES);
}

static void unmaps_wrapped_memory_too_early(void) {
    EXCEPT(SVM);
    char *pages = fresh_pages(PAGE_BYTES + BYTES);
    struct array in = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, pages + PAGE_BYTES), out = new_array(0);
    cl_event gate = new_gate();
    START(HOW(.after = gate), "step", in, out);
    munmap(pages, PAGE_BYTES + BYTES); /* freed-in-flight */
    map_again(pages, PAGE_BYTES + BYTES);
    open_and_release(gate);
    DROP(in, out);
    munmap(pages, PAGE_BYTES + BYTES);
}

/* It sleeps where it should wait. A kernel that is later still only reads a small block, which stays mapped. */
static void frees_svm_too_early(void) {
    ONLY(SVM);
    struct array in = new_array_of(1, CL_MEM_COPY_HOST_PTR, new_host(ROW_BYTES)), out = new_array(0);
    RUN("step", in, out);
    finish();
    RUN("step", in, out);
    OK(clFlush(lane(0)));
    usleep(200000);
    clSVMFree(context, in.svm); /* freed-in-flight */
    get(out, new_host(BYTES));
    DROP(out);
}

static void *frees_source_after_wait_elsewhere_thread(void *event) {
    await(event);
    return NULL;
}

static void frees_source_after_wait_elsewhere(void) {
    void *host = renew(malloc(BYTES), BYTES);
    struct array data = new_array(0);
    cl_event done;
    start_put(data, host, HOW(.done = &done));
    call_on_thread(frees_source_after_wait_elsewhere_thread, done);
    free(host);
    DROP(data);
}

static void CL_CALLBACK free_source(cl_event event, cl_int status, void *host) {
    (void)event, (void)status;
    free(host);
}

static void frees_source_in_callback(void) {
    void *host = renew(malloc(BYTES), BYTES);
    struct array data = new_array(0);
    cl_event done;
    start_put(data, host, HOW(.done = &done));
    OK(clSetEventCallback(done, CL_COMPLETE, free_source, host));
    OK(clReleaseEvent(done));
    DROP(data);
}

static void frees_neighbour_of_source(void) {
    void *before = malloc(ROW_BYTES), *host = renew(malloc(ROW_BYTES), ROW_BYTES), *after = malloc(ROW_BYTES);
    struct array data = new_array(0);
    start_put(data, host, HOW(.rows = 1));
    free(before);
    free(after);
    DROP(data);
    free(host);
}

static void CL_CALLBACK free_wrapped(cl_mem mem, void *host) {
    (void)mem;
    free(host);
}

static void frees_wrapped_memory_in_destructor(void) {
    ONLY(BUFFER | IMAGE);
    void *host = renew(aligned_alloc(PAGE_BYTES, BYTES), BYTES);
    struct array in = new_array_of(ROWS, CL_MEM_USE_HOST_PTR, host), out = new_array(0);
    OK(clSetMemObjectDestructorCallback(in.mem, free_wrapped, host));
    RUN("step", in, out);
    OK(clReleaseMemObject(in.mem));
    DROP(out);
}

static void frees_svm_through_queue(void) {
    ONLY(SVM);
    struct array in = new_input(0), out = new_array(0);
    RUN("step", in, out);
    OK(clEnqueueSVMFree(lane(0), 1, (void *[]){in.svm}, NULL, NULL, 0, NULL, NULL));
    get(out, new_host(BYTES));
    DROP(out);
}

const struct test_case flight_cases[] = {
    CASE(reuses_source_too_early),
    CASE(changes_source_from_afar),
    CASE(refills_one_row_for_each_write),
    CASE(polls_before_reusing_source),
    CASE(awaits_callback_before_reusing_source),
    CASE(awaits_later_command_before_reusing_source),
    CASE(takes_turns_with_two_sources),
    CASE(reads_result_over_source),
    CASE(writes_from_pending_read),
    CASE(writes_from_pending_map),
    CASE(changes_padding_of_source),
    CASE(frees_source_too_early),
    CASE(unmaps_destination_too_early),
    CASE(unmaps_wrapped_memory_too_early),
    CASE(frees_svm_too_early),
    CASE(frees_source_after_wait_elsewhere),
    CASE(frees_source_in_callback),
    CASE(frees_neighbour_of_source),
    CASE(frees_wrapped_memory_in_destructor),
    CASE(frees_svm_through_queue),
    {0},
};
