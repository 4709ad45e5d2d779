/* The rules of Mali's import and of other vendors' memory: that the models enforce them, and that clferry copes. */
#include "memory/experiment.h"
#include "support/buffers.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (256 * KiB)
#define PROMISED .flags = FERRY_KERNELS_ONLY

static bool is_model(const char *name) {
    const char *model = getenv("STRICT_MODEL");
    return model && !strcmp(model, name);
}

static uint8_t *map(cl_mem mem, cl_map_flags flags, size_t offset, size_t bytes) {
    return clEnqueueMapBuffer(queue, mem, CL_TRUE, flags, offset, bytes, 0, NULL, NULL, NULL);
}

static void unmap(cl_mem mem, void *pointer) {
    CL(clEnqueueUnmapMemObject(queue, mem, pointer, 0, NULL, NULL));
    CL(clFinish(queue));
}

/* Runs a kernel on adopted memory, and checks the strategy and the result. */
static void adopt_and_check(const struct ferry_buffer_params *params, const char *strategy, const char *reason) {
    uint8_t *model = copy_of(params->adopt, params->bytes);
    ferry_buffer *buf = create_buffer(params);
    assert_string_equal(buffer_info(buf).strategy, strategy);
    CONTAINS(buffer_info(buf).reason, reason);
    run_kernel(buf, model);
    OK(ferry_buffer_detach(buf, &err));
    SAME(params->adopt, model, params->bytes);
    ferry_buffer_destroy(&buf);
    free(model);
}

#define ADOPT(strategy, reason, ...) \
    adopt_and_check(ferry_buffer_params(.type_bytes = 1, __VA_ARGS__), strategy, reason)

static int triple(void *user, const struct ferry_band *band) {
    (void)user;
    const struct ferry_view *view = band->views[0];
    for (size_t row = 0; row < view->rows; row++)
        if (view->mem)
            enqueue_affine(view->mem, view->offset + row * view->pitch, KiB, 3, 1);
        else
            apply_affine((uint8_t *)view->data + row * view->pitch, KiB, 3, 1);
    return 0;
}

/* A device stage and, if asked for, a CPU stage in the flow's own bands, over rows of 1 KiB. */
static struct ferry_flow_info run_flow(uint8_t *data, size_t pitch, size_t stage_count, const char *strategy) {
    const size_t rows = SIZE / pitch;
    uint8_t *model = copy_of(data, SIZE);
    const struct ferry_array arrays[] = {
        {.data = data, .row_bytes = KiB, .pitch = pitch, .role = FERRY_IN_OUT, PROMISED}};
    const struct ferry_stage stages[] = {{.run = triple, .side = FERRY_DEVICE, .reads = 1, .writes = 1},
                                         {.run = triple, .side = FERRY_HOST, .reads = 1, .writes = 1}};
    ferry_pipeline *pipeline;
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    OK(ferry_pipeline_create(dev,
                             ferry_pipeline_params(.stages = stages, .stage_count = stage_count,
                                                   .stage_stride = sizeof *stages, FERRY_ARRAYS(arrays), .rows = rows,
                                                   .band_rows = stage_count > 1 ? 64 : 0, .strategy = strategy),
                             &pipeline, &err));
    OK(ferry_pipeline_run(pipeline, &err));
    OK(ferry_pipeline_query(pipeline, &info, &err));
    ferry_pipeline_destroy(&pipeline);
    for (size_t i = 0; i < rows * stage_count; i++)
        apply_affine(model + i % rows * pitch, KiB, 3, 1);
    SAME(data, model, SIZE);
    free(model);
    return info;
}

/* ---- Mali ---- */

TEST(each_map_of_shared_memory_has_a_new_address) {
    cl_mem mem = new_buffer(CL_MEM_ALLOC_HOST_PTR, SIZE, NULL);
    uint64_t moved = strict->counts().moved_bytes;
    uint8_t *first = map(mem, CL_MAP_WRITE, 100, 1);
    *first = 7;
    unmap(mem, first);
    uint8_t *second = map(mem, CL_MAP_READ, 100, 1);
    assert_true(second != first && *second == 7 && strict->counts().moved_bytes == moved);
    unmap(mem, second);
    CL(clReleaseMemObject(mem));
}

TEST(an_old_import_is_used_only_with_the_promise_that_it_needs) {
    bool is_old = !is_model("mali");
    uint8_t *memory = random_bytes(SIZE);
    ADOPT(is_old ? "staged" : "import", is_old ? "FERRY_KERNELS_ONLY" : "maps", .bytes = SIZE, .adopt = memory);
    ADOPT("import", "maps", .bytes = SIZE, .adopt = memory, PROMISED);

    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory, PROMISED);
    assert_int_equal(clEnqueueFillBuffer(queue, on_device(buf, FERRY_OVERWRITE), "", 1, 0, SIZE, 0, NULL, NULL),
                     is_old ? CL_INVALID_OPERATION : CL_SUCCESS);
    ferry_buffer_destroy(&buf);
    free(memory);

    int frame = memfd_create("frame", 0);
    assert_int_equal(ftruncate(frame, SIZE), 0);
    buf = CREATE(.bytes = SIZE, .dma_buf = &frame, PROMISED);
    assert_true(has_strategy(buf, "import"));
    ferry_buffer_destroy(&buf);
    close(frame);
}

TEST(an_import_shares_no_cache_line_unless_the_caches_are_coherent) {
    const char *strategy = is_model("mali-old") ? "import" : "staged";
    const char *reason = is_model("mali-old") ? "maps" : "cache line";
    uint8_t *memory = random_bytes(SIZE);
    ADOPT(strategy, reason, .bytes = 640, .adopt = memory + 16, PROMISED);
    ADOPT(strategy, reason, .bytes = 650, .adopt = memory, PROMISED);
    ADOPT("import", "maps", .bytes = 640, .adopt = memory + 64, PROMISED);
    free(memory);
}

TEST(of_two_imports_in_one_page_the_second_is_copied_until_the_first_ends) {
    uint8_t *memory = random_bytes(SIZE);
    ferry_buffer *first = CREATE(.bytes = 128, .adopt = memory, PROMISED);
    ADOPT("staged", "import was not possible", .bytes = 128, .adopt = memory + 128, PROMISED);
    CONTAINS(device_info().last_fallback, "CL_INVALID_OPERATION");
    OK(ferry_buffer_rebind(first, ferry_rebind_params(.adopt = memory + 256), &err));
    assert_true(has_strategy(first, "import"));
    OK(ferry_buffer_detach(first, &err));
    ADOPT("import", "maps", .bytes = 128, .adopt = memory + 128, PROMISED);
    ferry_buffer_destroy(&first);
    free(memory);
}

TEST(small_allocations_can_all_be_imported_at_once) {
    enum { COUNT = 3 };
    void *memory[COUNT];
    ferry_buffer *buffers[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        memory[i] = ferry_alloc(dev, 256, &err);
        buffers[i] = CREATE(.bytes = 256, .adopt = memory[i], PROMISED);
        assert_true(has_strategy(buffers[i], "import"));
    }
    for (size_t i = 0; i < COUNT; i++) {
        ferry_buffer_destroy(&buffers[i]);
        OK(ferry_free(memory[i], &err));
    }
}

TEST(the_profile_says_from_which_size_to_import) {
    uint8_t *memory = random_bytes(SIZE);
    dev->profile.import_min_bytes = SIZE;
    ADOPT("staged", "a copy is faster", .bytes = SIZE / 2, .adopt = memory, PROMISED);
    ADOPT("import", "maps", .bytes = SIZE, .adopt = memory, PROMISED);
    free(memory);
}

TEST(flows_import_the_callers_arrays_where_the_rules_allow) {
    uint8_t *memory = random_bytes(SIZE + 128);
    const struct {
        size_t offset, pitch, stages;
        const char *strategy, *obstacle;
    } cases[] = {
        {0, KiB, 1, NULL, NULL},         {128, KiB, 1, NULL, NULL},
        {0, KiB, 2, NULL, NULL},         {128, KiB, 2, NULL, "starts a page"},
        {0, 2 * KiB, 1, "import", NULL}, {0, 2 * KiB, 1, NULL, "between the rows"},
    };
    for (size_t i = 0; i < FY_COUNT(cases); i++) {
        uint64_t moved = strict->counts().moved_bytes;
        struct ferry_flow_info info =
            run_flow(memory + cases[i].offset, cases[i].pitch, cases[i].stages, cases[i].strategy);
        assert_int_equal(strict->counts().moved_bytes - moved + info.host_copied_bytes != 0, cases[i].obstacle != NULL);
        if (cases[i].obstacle)
            CONTAINS(info.reason, cases[i].obstacle);
        else
            assert_string_equal(info.strategy, "import");
    }
    assert_int_equal(device_info().fallbacks, 0);
    free(memory);
}

static int keep_to_the_rows(void *user, const struct ferry_band *band) {
    assert_int_equal(band->views[0]->pitch, KiB);
    return triple(user, band);
}

TEST(neither_tuning_nor_the_environment_imports_the_bytes_between_rows) {
    uint8_t *memory = random_bytes(SIZE);
    const struct ferry_array arrays[] = {
        {.data = memory, .row_bytes = KiB, .pitch = 2 * KiB, .role = FERRY_IN_OUT, PROMISED}};
    const struct ferry_call_params *call =
        ferry_call_params(.enqueue = keep_to_the_rows, .rows = 4, FERRY_ARRAYS(arrays), .name = "left half");
    OK(ferry_tune(dev, ferry_tune_params(.call = call), &err));
    strcpy(dev->settings.strategy, "import");
    OK(ferry_call(dev, call, &err));
    free(memory);
}

/* ---- Wherever the driver pins the caller's pages ---- */

static int look(void *found, const struct ferry_band *band) {
    return clEnqueueReadBuffer(band->queue, band->views[0]->mem, CL_FALSE, 0, SIZE, found, 0, NULL, NULL);
}

TEST(an_input_in_read_only_pages_is_copied) {
    uint8_t *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *found = random_bytes(SIZE);
    fill_random(memory, SIZE);
    mprotect(memory, SIZE, PROT_READ);
    const struct ferry_array arrays[] = {{.data = memory, .row_bytes = SIZE, .role = FERRY_IN}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    OK(ferry_call(
        dev, ferry_call_params(.enqueue = look, .user = found, .rows = 1, FERRY_ARRAYS(arrays), .info = &info), &err));
    SAME(found, memory, SIZE);
    assert_int_equal(info.copied_bytes, SIZE);
    assert_string_equal(info.strategy, "staged");
    assert_int_equal(device_info().fallbacks, adopts_in_place());
    munmap(memory, SIZE);
    free(found);
}

/* ---- Intel ---- */

TEST(a_write_map_that_ends_where_another_begins_is_refused) {
    cl_mem mem = new_buffer(0, SIZE, NULL);
    void *upper = map(mem, CL_MAP_READ, 64, 64);
    assert_null(map(mem, CL_MAP_WRITE, 0, 64));
    unmap(mem, upper);
    CL(clReleaseMemObject(mem));
}

TEST(only_whole_cache_lines_stay_in_the_callers_memory) {
    bool is_discrete = is_model("intel-arc");
    const char *reason = is_discrete ? "cache line" : "better aligned";
    uint8_t *memory = random_bytes(SIZE);
    const char *strategy = is_discrete ? "host" : "auto";
    ADOPT(is_discrete ? "host" : "shared", "", .bytes = 640, .adopt = memory + 64, .strategy = strategy);
    ADOPT("staged", "size", .bytes = 650, .adopt = memory + 64, .strategy = strategy);
    ADOPT("staged", reason, .bytes = 640, .adopt = memory + 16, .strategy = strategy);
    free(memory);
}

TEST(memory_that_the_driver_mapped_is_copied_if_adopted) {
    cl_mem mem = new_buffer(CL_MEM_ALLOC_HOST_PTR, SIZE, NULL);
    uint8_t *mapped = map(mem, CL_MAP_WRITE, 0, SIZE);
    uint8_t *aligned = mapped + fy_round_up((uintptr_t)mapped, 64) - (uintptr_t)mapped;
    ADOPT("staged", "CL_INVALID_HOST_PTR", .bytes = SIZE - 64, .adopt = aligned,
          .strategy = is_model("intel-arc") ? "host" : "auto");
    unmap(mem, mapped);
    CL(clReleaseMemObject(mem));
}

TEST(host_and_pinned_memory_have_no_copy_on_the_device) {
    uint64_t moved = strict->counts().moved_bytes;
    uint8_t *model = random_bytes(SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = "host");
    memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
    run_kernel(buf, model);
    SAME(on_host(buf, FERRY_READ), model, SIZE);
    ferry_buffer_destroy(&buf);
    OK(ferry_free(ferry_alloc(dev, SIZE, &err), &err));
    buf = CREATE(.bytes = SIZE, .adopt = model, .strategy = "pinned");
    assert_true(has_strategy(buf, "pinned"));
    ferry_buffer_destroy(&buf);
    ferry_trim(dev);
    assert_int_equal(strict->counts().moved_bytes, moved);
    free(model);
}

/* ---- AMD ---- */

/* Every test with a device ends by checking that this count has not grown. */
TEST(reading_write_combined_memory_is_counted) {
    const cl_mem_flags access[] = {CL_MEM_READ_WRITE, CL_MEM_READ_ONLY};
    for (size_t i = 0; i < FY_COUNT(access); i++) {
        uint64_t before = strict->counts().uncached_bytes;
        cl_mem mem = new_buffer(access[i] | CL_MEM_ALLOC_HOST_PTR, SIZE, NULL);
        unmap(mem, map(mem, CL_MAP_READ, 0, SIZE));
        assert_int_equal(strict->counts().uncached_bytes - before, i * SIZE);
        CL(clReleaseMemObject(mem));
    }
}

TEST(whatever_its_use_a_buffer_can_be_read_at_full_speed) {
    uint8_t *model = random_bytes(SIZE);
    uint64_t before = strict->counts().uncached_bytes;
    FOR_EACH_STRATEGY (strategy) {
        for (uint32_t use = 0; use <= FERRY_USE_RESIDENT; use++) {
            ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy, .use = use, PROMISED);
            memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
            on_device(buf, FERRY_READ);
            SAME(on_host(buf, FERRY_READ), model, SIZE);
            ferry_buffer_destroy(&buf);
        }
    }
    assert_int_equal(strict->counts().uncached_bytes, before);
    free(model);
}

/* ---- NVIDIA ---- */

enum { TRIPS = 20, SMALL_ROWS = 4, SMALL_PITCH = KiB + 24 };

/* Returns the maps that the round trips took. */
static uint64_t make_round_trips(ferry_buffer *buf) {
    uint8_t *model = random_bytes(SIZE);
    uint64_t before = strict->counts().leaky_maps;
    memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
    for (size_t trip = 0; trip < TRIPS; trip++) {
        run_kernel(buf, model);
        uint8_t *host = on_host(buf, FERRY_READ_WRITE);
        SAME(host, model, SIZE);
        host[trip] = ++model[trip];
    }
    free(model);
    return strict->counts().leaky_maps - before;
}

static int copy_rows(void *unused, const struct ferry_band *band) {
    (void)unused;
    const struct ferry_view *in = band->views[0];
    return clEnqueueCopyBuffer(band->queue, in->mem, band->views[1]->mem, 0, 0, in->rows * in->pitch, 0, NULL, NULL);
}

/* A checked call on rows with gaps, whose input a command on the queue has yet to fill. */
static struct ferry_flow_info small_call(size_t rows, enum ferry_role in_role, enum ferry_role out_role) {
    size_t bytes = rows * SMALL_PITCH;
    uint8_t *in = random_bytes(bytes);
    uint8_t *out = random_bytes(bytes);
    uint8_t *filling = random_bytes(bytes);
    uint8_t *model = copy_of(out, bytes);
    cl_mem source = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, filling);
    CL(clEnqueueReadBuffer(queue, source, CL_FALSE, 0, bytes, in, 0, NULL, NULL));
    const struct ferry_array arrays[] = {{.data = in, .row_bytes = KiB, .pitch = SMALL_PITCH, .role = in_role},
                                         {.data = out, .row_bytes = KiB, .pitch = SMALL_PITCH, .role = out_role}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    OK(ferry_call(dev, ferry_call_params(.enqueue = copy_rows, .rows = rows, FERRY_ARRAYS(arrays), .info = &info),
                  &err));
    for (size_t at = 0; at < bytes; at += SMALL_PITCH)
        memcpy(model + at, filling + at, KiB);
    SAME(out, model, bytes);
    CL(clReleaseMemObject(source));
    free(in), free(out), free(filling), free(model);
    return info;
}

TEST(a_host_buffer_needs_no_map_once_an_experiment_at_first_need_allows_it) {
    assert_int_equal(dev->alias_proof, FY_UNTESTED);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .use = FERRY_USE_STREAM_BOTH);
    assert_true(has_strategy(buf, "host"));
    assert_int_equal(make_round_trips(buf), 0);
    ferry_buffer_destroy(&buf);
    buf = CREATE(.bytes = KiB, .use = FERRY_USE_STREAM_IN);
    assert_true(has_strategy(buf, "host"));
    ferry_buffer_destroy(&buf);
}

TEST(small_calls_of_any_size_neither_transfer_nor_map_nor_allocate) {
    small_call(SMALL_ROWS, FERRY_IN, FERRY_OUT);
    for (size_t rows = 1; rows <= FY_SMALL_ARRAY_BYTES / KiB; rows += 9) {
        struct strict_counts before = strict->counts();
        struct ferry_flow_info info = small_call(rows, FERRY_IN, FERRY_OUT);
        struct strict_counts after = strict->counts();
        assert_string_equal(info.strategy, "host");
        assert_int_equal(info.copied_bytes, 0);
        assert_int_equal(info.host_copied_bytes, 2 * rows * KiB);
        assert_int_equal(after.leaky_maps, before.leaky_maps);
        assert_int_equal(after.waits - before.waits, 2);
        /* The test's own source, and its read. */
        assert_int_equal(after.created_buffers - before.created_buffers, 1);
        assert_int_equal(after.pageable_bytes - before.pageable_bytes, rows * SMALL_PITCH);
    }
}

TEST(arrays_that_are_large_or_may_be_reused_stay_in_device_memory) {
    assert_int_equal(small_call(1, FERRY_TABLE, FERRY_OUT).copied_bytes, KiB);
    assert_int_equal(small_call(SMALL_ROWS, FERRY_IN, FERRY_IN_OUT).copied_bytes, 2 * KiB * SMALL_ROWS);
    assert_int_equal(small_call(1, FERRY_IN, FERRY_ACCUMULATOR).copied_bytes, 2 * KiB);
    assert_string_equal(small_call(FY_SMALL_ARRAY_BYTES / KiB + 1, FERRY_IN, FERRY_OUT).strategy, "staged");
}

TEST(a_small_call_that_is_refused_host_memory_says_so_and_does_not_ask_again) {
    assert_true(fy_host_buffers_alias(dev));
    strict->inject((struct strict_faults){.call = "clCreateBufferNV", .times = 1, .code = CL_OUT_OF_RESOURCES});
    assert_string_equal(small_call(SMALL_ROWS, FERRY_IN, FERRY_OUT).strategy, "staged");
    CONTAINS(warnings, "small arrays go through device memory from now on");
    assert_int_equal(small_call(SMALL_ROWS, FERRY_IN, FERRY_OUT).host_copied_bytes, 0);
}

TEST(where_the_experiment_fails_host_is_used_only_on_request_and_with_maps) {
    ferry_buffer *buf = CREATE(.bytes = SIZE, .use = FERRY_USE_STREAM_BOTH);
    CONTAINS(warnings, "not coherent without a map");
    assert_true(has_strategy(buf, "pinned"));
    CONTAINS(buffer_info(buf).reason, "the driver leaks");
    ferry_buffer_destroy(&buf);
    assert_string_equal(small_call(SMALL_ROWS, FERRY_IN, FERRY_OUT).strategy, "staged");
    buf = CREATE(.bytes = SIZE, .strategy = "host");
    assert_true(has_strategy(buf, "host"));
    assert_int_equal(make_round_trips(buf), TRIPS + 1);
    ferry_buffer_destroy(&buf);
}

int main(void) {
    const struct CMUnitTest mali[] = {
        WITH_DEVICE(each_map_of_shared_memory_has_a_new_address),
        WITH_DEVICE(an_old_import_is_used_only_with_the_promise_that_it_needs),
        WITH_DEVICE(an_import_shares_no_cache_line_unless_the_caches_are_coherent),
        WITH_DEVICE(of_two_imports_in_one_page_the_second_is_copied_until_the_first_ends),
        WITH_DEVICE(small_allocations_can_all_be_imported_at_once),
        WITH_DEVICE(the_profile_says_from_which_size_to_import),
        WITH_DEVICE(flows_import_the_callers_arrays_where_the_rules_allow),
        WITH_DEVICE(neither_tuning_nor_the_environment_imports_the_bytes_between_rows),
        WITH_DEVICE(an_input_in_read_only_pages_is_copied),
    };
    const struct CMUnitTest intel[] = {
        WITH_DEVICE(a_write_map_that_ends_where_another_begins_is_refused),
        WITH_DEVICE(only_whole_cache_lines_stay_in_the_callers_memory),
        WITH_DEVICE(memory_that_the_driver_mapped_is_copied_if_adopted),
        WITH_DEVICE(host_and_pinned_memory_have_no_copy_on_the_device),
        WITH_DEVICE(an_input_in_read_only_pages_is_copied),
    };
    const struct CMUnitTest amd[] = {
        cmocka_unit_test(reading_write_combined_memory_is_counted),
        WITH_DEVICE(whatever_its_use_a_buffer_can_be_read_at_full_speed),
        WITH_DEVICE(an_input_in_read_only_pages_is_copied),
    };
    const struct CMUnitTest nvidia[] = {
        WITH_DEVICE(a_host_buffer_needs_no_map_once_an_experiment_at_first_need_allows_it),
        WITH_DEVICE(small_calls_of_any_size_neither_transfer_nor_map_nor_allocate),
        WITH_DEVICE(arrays_that_are_large_or_may_be_reused_stay_in_device_memory),
        WITH_DEVICE(a_small_call_that_is_refused_host_memory_says_so_and_does_not_ask_again),
    };
    const struct CMUnitTest nvidia_with_maps[] = {
        WITH_DEVICE(where_the_experiment_fails_host_is_used_only_on_request_and_with_maps),
    };
    if (is_model("nvidia-moving") || is_model("nvidia-copying"))
        return RUN_WITH_CONTEXT(nvidia_with_maps);
    if (is_model("nvidia"))
        return RUN_WITH_CONTEXT(nvidia);
    if (is_model("mali") || is_model("mali-old") || is_model("mali-incoherent"))
        return RUN_WITH_CONTEXT(mali);
    if (is_model("intel-old") || is_model("intel-new") || is_model("intel-arc"))
        return RUN_WITH_CONTEXT(intel);
    if (is_model("amd-apu") || is_model("amd-discrete"))
        return RUN_WITH_CONTEXT(amd);
    return fputs("STRICT_MODEL names no model that has quirks\n", stderr), EXIT_FAILURE;
}
