/* Where the library behaves otherwise on Windows, or takes another way there. */
#include "posix.h"

#include "support/flows.h"

#define SIZE WINDOWS_SIZE /* flows.h has the name too */
#include <windows.h>

#include <tlhelp32.h>
#undef SIZE

TEST(a_dma_buf_is_unsupported) {
    ferry_buffer *buf;
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(.bytes = 4096, .dma_buf = &(int){1}), &buf, &err),
            FERRY_UNSUPPORTED, "no dma-bufs");
    assert_null(buf);
}

TEST(the_ring_and_ferry_alloc_serve_in_place_of_the_pin_cache) {
    enum { BYTES = 16 << 20, ROUNDS = 6 };
    uint8_t *source = random_bytes(BYTES);
    uint8_t *pinned = ferry_alloc(dev, BYTES, &err);
    cl_mem mem = new_buffer(0, BYTES, NULL);
    struct strict_counts before = strict->counts();
    for (size_t round = 0; round < ROUNDS; round++)
        OK(ferry_write(dev, mem, 0, BYTES, source, &err));
    OK(ferry_read(dev, mem, 0, BYTES, pinned, &err));
    SAME(pinned, source, BYTES);

    struct ferry_device_info info = device_info();
    assert_int_equal(info.staged_bytes, (uint64_t)ROUNDS * BYTES);
    assert_int_equal(info.direct_bytes, BYTES);
    assert_int_equal(strict->counts().pageable_bytes, before.pageable_bytes);
    assert_int_equal(strict->counts().pins, before.pins);
    assert_int_equal(info.pin_cache_bytes, 0);
    CONTAINS(info.pin_cache_note, "Windows does not report when memory is freed or remapped; use ferry_alloc");
    CL(clReleaseMemObject(mem));
    OK(ferry_free(pinned, &err));
    free(source);
}

TEST(without_destructor_callbacks_adopted_memory_is_copied_and_that_is_said) {
    assert_int_equal(unsetenv("WHOLE_DRIVER"), 0);
    ferry_close(&dev);
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none"), &dev, &err));
    uint8_t *data = random_bytes(SIZE);
    uint8_t *model = copy_of(data, SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = data, .strategy = "pinned");
    struct ferry_buffer_info info = buffer_info(buf);
    run_kernel(buf, model);
    ferry_buffer_destroy(&buf);
    assert_int_equal(setenv("WHOLE_DRIVER", "1", 1), 0);
    assert_string_equal(info.strategy, "staged");
    CONTAINS(info.reason, "cannot tell when it is done with lent memory");
    SAME(data, model, SIZE);
    free(data), free(model);
}

static size_t count_threads(void) {
    size_t count = 0;
    HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (bool has_one = Thread32First(threads, &entry); has_one; has_one = Thread32Next(threads, &entry))
        count += entry.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(threads);
    return count;
}

/* Workers that never sleep or never end make this hang. It runs first, while no other thread is about to end. */
TEST(workers_sleep_when_idle_and_end_with_their_device) {
    uint8_t *source = random_bytes(8 * MiB);
    cl_mem mem = new_buffer(0, 8 * MiB, NULL);
    size_t before = count_threads();
    force_route(FY_ROUTE_STAGED);
    OK(ferry_write(dev, mem, 0, 8 * MiB, source, &err));
    assert_true(count_threads() > before);
    for (double used = -1; fy_process_cpu_seconds() - used > 0.02; fy_sleep(0.2))
        used = fy_process_cpu_seconds();
    ferry_close(&dev);
    while (count_threads() > before)
        fy_nap();
    CL(clReleaseMemObject(mem));
    free(source);
}

static bool exits;

static int change_and_exit(void *user, const struct ferry_band *band) {
    int result = change(user, band);
    if (exits && band->index == 4)
        ExitThread(7);
    return result;
}

static DWORD WINAPI run_pipeline(void *pipeline) {
    return ferry_pipeline_run(pipeline, NULL);
}

static DWORD exit_code_of_run(ferry_pipeline *pipeline) {
    DWORD code;
    HANDLE thread = CreateThread(NULL, 0, run_pipeline, pipeline, 0, NULL);
    assert_int_equal(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
    assert_true(GetExitCodeThread(thread, &code) && CloseHandle(thread));
    return code;
}

/* It unwinds nothing, unlike the pthread_exit of the shared suite. */
TEST(a_flow_is_drained_if_its_stage_calls_ExitThread) {
    uint8_t *data = random_bytes(SIZE);
    struct script scripts[2] = {0};
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    struct ferry_stage stages[] = {IN_PLACE(FERRY_HOST, &scripts[0]), IN_PLACE(FERRY_DEVICE, &scripts[1])};
    stages[0].flags = FERRY_THREADED;
    stages[1].run = change_and_exit;
    ferry_pipeline *pipeline;
    OK(ferry_pipeline_create(
        dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS, .band_rows = 8), &pipeline,
        &err));
    assert_int_equal(exit_code_of_run(pipeline), FERRY_OK);
    exits = true;
    assert_int_equal(exit_code_of_run(pipeline), 7);
    exits = false;

    uint8_t *model = copy_of(data, SIZE);
    OK(ferry_pipeline_run(pipeline, &err));
    for (size_t s = 0; s < FY_COUNT(stages); s++)
        apply_affine(model, SIZE, 3, 1);
    SAME(data, model, SIZE);
    ferry_pipeline_destroy(&pipeline);
    free(data), free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(workers_sleep_when_idle_and_end_with_their_device),
        WITH_DEVICE(a_dma_buf_is_unsupported),
        WITH_DEVICE(the_ring_and_ferry_alloc_serve_in_place_of_the_pin_cache),
        WITH_DEVICE(without_destructor_callbacks_adopted_memory_is_copied_and_that_is_said),
        WITH_DEVICE(a_flow_is_drained_if_its_stage_calls_ExitThread),
    };
    return RUN_WITH_CONTEXT(tests);
}
