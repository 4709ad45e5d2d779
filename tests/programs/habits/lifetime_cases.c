/* Objects that live too long, or not long enough. A leak is judged over its whole process. */
#include "habits.h"

enum { MANY_EVENTS = 600, MANY_ARRAYS = 40 };

/* ---- leak ---- */

static void never_releases_events(void) {
    ONLY(BUFFER);
    struct array data = new_input(0);
    cl_event done;
    for (int round = 0; round < MANY_EVENTS; round++)
        START(HOW(.rows = 1, .done = &done), "bump", data); /* leak */
    DROP(data);
}

static void never_releases_arrays(void) {
    struct array in = new_input(0);
    char *host = new_host(BYTES);
    for (int round = 0; round < MANY_ARRAYS; round++) {
        struct array out = new_array(0); /* leak */
        RUN("step", in, out);
        get(out, host);
    }
    DROP(in);
}

static void *never_releases_kernels_thread(void *data) {
    for (int round = 0; round < MANY_EVENTS; round++) {
        new_step_kernel(); /* leak */
        clear(*(struct array *)data);
    }
    return NULL;
}

static void never_releases_kernels(void) {
    ONLY(BUFFER);
    struct array data = new_array_of(1, 0, NULL);
    call_on_thread(never_releases_kernels_thread, &data);
    DROP(data);
}

/* Loading takes most of the commands, and most of what is loaded is not needed in this run. */
static void keeps_tables_until_exit(void) {
    ONLY(BUFFER);
    struct array tables[MANY_ARRAYS], out = new_array(0);
    char *host = new_host(BYTES);
    for (size_t i = 0; i < COUNT(tables); i++)
        put(tables[i] = new_array(0), renew(host, BYTES));
    RUN("step", tables[0], out);
    get(out, host);
}

/* The last batch is still there at exit. */
static void releases_events_in_batches(void) {
    ONLY(BUFFER);
    struct array data = new_input(0);
    cl_event batch[MANY_EVENTS];
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; round && i < COUNT(batch); i++)
            await(batch[i]);
        for (size_t i = 0; i < COUNT(batch); i++)
            START(HOW(.rows = 1, .done = &batch[i]), "bump", data);
    }
    DROP(data);
}

static void collects_events_until_exit(void) {
    ONLY(BUFFER);
    struct array data = new_input(0);
    cl_event all[MANY_EVENTS];
    for (size_t i = 0; i < COUNT(all); i++)
        START(HOW(.rows = 1, .done = &all[i]), "bump", data);
    OK(clWaitForEvents(COUNT(all), all));
}

static void never_releases_arrays_of_any_size(void) {
    ONLY(BUFFER);
    for (size_t round = 0; round < MANY_ARRAYS; round++) {
        struct array data = new_array_of(ROWS + round, 0, NULL); /* leak */
        clear(data);
        RUN("bump", data);
    }
    finish();
}

static void never_releases_arrays_of_an_inner_loop(void) {
    ONLY(BUFFER);
    for (int round = 0; round < MANY_EVENTS; round++) {
        struct array data = new_array_of(1, 0, NULL); /* leak */
        clear(data);
        for (int step = 0; step < 3; step++)
            RUN("bump", data);
    }
    finish();
}

/* Makes an entry at the first use of its key, and keeps it. */
static void use_entry(struct array *entry, size_t rows) {
    if (!entry->rows)
        clear(*entry = new_array_of(rows, 0, NULL));
    START(HOW(.rows = 1), "bump", *entry);
}

static void caches_an_array_for_each_size(void) {
    ONLY(BUFFER);
    struct array cache[MANY_ARRAYS] = {0};
    for (size_t call = 0; call < 4 * COUNT(cache); call++)
        use_entry(&cache[call / 4], 1 + call / 4);
    finish();
}

/* New tiles keep coming to the end, and each is needed once more much later. */
static void caches_tiles_and_comes_back(void) {
    ONLY(BUFFER);
    static struct array cache[MANY_EVENTS];
    for (size_t call = 0; call < 2 * COUNT(cache); call++)
        use_entry(&cache[call % 2 ? call / 4 : call / 2], 1);
    finish();
}

static void caches_tiles_and_stays_with_the_last(void) {
    ONLY(BUFFER);
    static struct array cache[MANY_EVENTS];
    for (size_t call = 0; call < 3 * COUNT(cache); call++)
        use_entry(&cache[call < 2 * COUNT(cache) ? call / 2 : COUNT(cache) - 1], 1);
    finish();
}

static void never_unmaps(void) {
    struct array data = new_input(0);
    for (int round = 0; round < 2 * ROUNDS; round++)
        map_array(data, CL_MAP_READ); /* leak */
    finish();
}

static void releases_arrays_while_mapped(void) {
    ONLY(BUFFER);
    for (size_t round = 0; round < 2 * (size_t)ROUNDS; round++) {
        struct array data = new_array_of(1 + round, 0, NULL);
        map_array(data, CL_MAP_WRITE_INVALIDATE_REGION); /* leak */
        DROP(data);
    }
}

static void unmaps_all_at_the_end(void) {
    ONLY(BUFFER);
    struct array data = new_input(0);
    void *mapped[2 * MANY_ARRAYS];
    for (size_t i = 0; i < COUNT(mapped); i++)
        mapped[i] = map_array(data, CL_MAP_READ);
    for (size_t i = 0; i < COUNT(mapped); i++)
        unmap_array(data, mapped[i]);
    DROP(data);
}

static void keeps_each_row_mapped_until_exit(void) {
    ONLY(BUFFER);
    struct array staging = new_array(CL_MEM_ALLOC_HOST_PTR);
    for (size_t row = 0; row < ROWS; row++)
        start_map(staging, CL_MAP_WRITE_INVALIDATE_REGION, HOW(.first = row, .rows = 1, .blocks = CL_TRUE));
}

/* ---- buffer-churn ---- */

static void creates_buffers_every_call(void) {
    char *host = new_host(BYTES);
    for (int round = 0; round < ROUNDS; round++) {
        struct array in = new_array_of(ROWS, CL_MEM_COPY_HOST_PTR, renew(host, BYTES)); /* buffer-churn */
        struct array out = new_array(0);                                                /* buffer-churn */
        RUN("step", in, out);
        get(out, host);
        DROP(in, out);
    }
}

static void creates_buffers_of_varying_size(void) {
    for (size_t round = 0; round < 2 * (size_t)ROUNDS; round++) {
        struct array data = new_array_of(ROWS - round % 3, 0, NULL); /* buffer-churn */
        clear(data);
        DROP(data);
    }
}

static void doubles_its_buffer(void) {
    for (size_t rows = 1; rows <= MANY_ROWS; rows *= 2) {
        struct array data = new_array_of(rows, 0, NULL);
        clear(data);
        DROP(data);
    }
}

/* A larger image cannot stand in for a smaller one: its edges are elsewhere. */
static void walks_down_image_pyramid(void) {
    ONLY(IMAGE);
    for (size_t rows = MANY_ROWS; rows; rows /= 2) {
        struct array level = new_array_of(rows, 0, NULL);
        clear(level);
        DROP(level);
    }
}

static void creates_pool_once(void) {
    struct array pool[ROUNDS];
    for (size_t i = 0; i < COUNT(pool); i++)
        clear(pool[i] = new_array(0));
    drop(pool, COUNT(pool));
}

static void cuts_views_every_call(void) {
    ONLY(BUFFER);
    struct array whole = new_input(0);
    for (int round = 0; round < ROUNDS; round++) {
        struct array view = {new_sub_buffer(whole.mem, 0, 0, BYTES / 2), NULL, HALF};
        RUN("bump", view);
        DROP(view);
    }
    DROP(whole);
}

static void wraps_each_callers_array(void) {
    EXCEPT(SVM);
    struct array out = new_array(0);
    for (int round = 0; round < ROUNDS; round++) {
        struct array in = new_wrapper(0);
        RUN("step", in, out);
        DROP(in);
    }
    DROP(out);
}

const struct test_case lifetime_cases[] = {
    CASE(never_releases_events),
    CASE(never_releases_arrays),
    CASE(never_releases_kernels),
    CASE(keeps_tables_until_exit),
    CASE(releases_events_in_batches),
    CASE(collects_events_until_exit),
    CASE(creates_buffers_every_call),
    CASE(creates_buffers_of_varying_size),
    CASE(doubles_its_buffer),
    CASE(walks_down_image_pyramid),
    CASE(creates_pool_once),
    CASE(cuts_views_every_call),
    CASE(wraps_each_callers_array),
    CASE(never_releases_arrays_of_any_size),
    CASE(never_releases_arrays_of_an_inner_loop),
    CASE(caches_an_array_for_each_size),
    CASE(caches_tiles_and_comes_back),
    CASE(caches_tiles_and_stays_with_the_last),
    CASE(never_unmaps),
    CASE(releases_arrays_while_mapped),
    CASE(unmaps_all_at_the_end),
    CASE(keeps_each_row_mapped_until_exit),
    {0},
};
