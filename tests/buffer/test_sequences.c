/* Seeded random sequences of hand-overs, checked against plain arrays, on one thread and on several. */
#include "support/buffers.h"

enum { BUFFERS = 3, THREADS = 4 };

struct subject {
    ferry_buffer *buf;
    size_t bytes;
    uint8_t *model;
    uint8_t *adopted;
};

static void begin(ferry_device *on, struct subject *subject, const char *strategy, size_t most_bytes) {
    subject->bytes = 64 + random_below(most_bytes);
    subject->model = random_bytes(subject->bytes);
    subject->adopted = random_below(2) ? copy_of(subject->model, subject->bytes) : NULL;
    OK(ferry_buffer_create(on,
                           ferry_buffer_params(.bytes = subject->bytes, .adopt = subject->adopted, .strategy = strategy,
                                               .use = (uint32_t)random_below(FERRY_USE_RESIDENT + 1)),
                           &subject->buf, &err));
    if (!subject->adopted)
        memcpy(on_host(subject->buf, FERRY_OVERWRITE), subject->model, subject->bytes);
}

static void end(struct subject *subject) {
    if (subject->adopted)
        OK(ferry_buffer_detach(subject->buf, &err));
    SAME(subject->adopted ? subject->adopted : on_host(subject->buf, FERRY_READ), subject->model, subject->bytes);
    ferry_buffer_destroy(&subject->buf);
    free(subject->model), free(subject->adopted);
}

static void rebind(struct subject *subject) {
    uint8_t *next = random_bytes(subject->bytes);
    uint8_t *next_model = copy_of(next, subject->bytes);
    OK(ferry_buffer_rebind(subject->buf, ferry_rebind_params(.adopt = next), &err));
    if (subject->adopted)
        SAME(subject->adopted, subject->model, subject->bytes);
    free(subject->model), free(subject->adopted);
    subject->adopted = next;
    subject->model = next_model;
}

/* Narrow ranges pile up until a buffer has no entries left for them; wide ones clear them again. */
static struct ferry_turn random_item(const struct subject *subject, bool is_narrow, void **pointer, cl_mem *mem) {
    struct ferry_turn item = {.buffer = subject->buf, .access = (uint32_t)random_below(3)};
    item.bytes = 1 + random_below(is_narrow ? subject->bytes / 64 : subject->bytes);
    item.offset = random_below(subject->bytes - item.bytes + 1);
    item.side = random_below(2) ? FERRY_HOST : FERRY_DEVICE;
    item.pointer = item.side == FERRY_HOST ? pointer : NULL;
    item.mem = item.side == FERRY_DEVICE ? mem : NULL;
    return item;
}

static void use_on_host(const struct ferry_turn *item, uint8_t *model) {
    if (item->access != FERRY_OVERWRITE)
        SAME(*item->pointer, model, item->bytes);
    if (item->access != FERRY_READ) {
        fill_random(model, item->bytes);
        memcpy(*item->pointer, model, item->bytes);
    }
}

static void use_on_device(const struct ferry_turn *item, uint8_t *model) {
    if (item->access == FERRY_READ) {
        uint8_t *found = random_bytes(item->bytes);
        CL(clEnqueueReadBuffer(queue, *item->mem, CL_TRUE, item->offset, item->bytes, found, 0, NULL, NULL));
        SAME(found, model, item->bytes);
        free(found);
        return;
    }
    uint8_t factor = item->access == FERRY_OVERWRITE ? 0 : 5;
    uint8_t term = (uint8_t)random_below(256);
    enqueue_affine(*item->mem, item->offset, item->bytes, factor, term);
    apply_affine(model, item->bytes, factor, term);
}

static void random_batch(struct subject *subjects, bool is_narrow) {
    struct ferry_turn items[BUFFERS];
    void *pointers[BUFFERS];
    cl_mem mems[BUFFERS];
    size_t first = random_below(BUFFERS);
    size_t count = 1 + random_below(BUFFERS);
    for (size_t i = 0; i < count; i++)
        items[i] = random_item(&subjects[(first + i) % BUFFERS], is_narrow, &pointers[i], &mems[i]);

    ferry_ticket *ticket = NULL;
    OK(ferry_handover(ferry_handover_params(.items = items, .count = count, .stride = sizeof *items,
                                            .ticket = random_below(3) ? NULL : &ticket),
                      &err));
    OK(ferry_ticket_wait(&ticket, &err));
    for (size_t i = 0; i < count; i++)
        (items[i].side == FERRY_HOST ? use_on_host : use_on_device)(&items[i], subjects[(first + i) % BUFFERS].model +
                                                                                   items[i].offset);
}

/* With NULL each buffer gets a strategy at random. */
static void random_sequence(ferry_device *on, const char *strategy, size_t most_bytes, size_t steps) {
    struct subject subjects[BUFFERS];
    for (size_t i = 0; i < BUFFERS; i++)
        begin(on, &subjects[i], strategy ? strategy : strategies[random_below(FY_COUNT(strategies))], most_bytes);
    for (size_t step = 0; step < steps; step++) {
        bool is_narrow = step < steps * 2 / 3;
        if (!is_narrow && !random_below(20))
            rebind(&subjects[random_below(BUFFERS)]);
        random_batch(subjects, is_narrow);
    }
    for (size_t i = 0; i < BUFFERS; i++)
        end(&subjects[i]);
}

TEST(small_buffers_of_each_strategy_match_plain_arrays) {
    FOR_EACH_STRATEGY (strategy) {
        for (uint64_t seed = 1; seed <= 3; seed++) {
            seed_random(seed);
            force_route(nth_route(seed));
            random_sequence(dev, strategy, 20 * KiB, 450);
        }
    }
}

TEST(large_buffers_of_mixed_strategies_match_plain_arrays) {
    for (uint64_t seed = 1; seed <= 6; seed++) {
        seed_random(seed);
        force_route(nth_route(seed));
        random_sequence(dev, NULL, 3 * MiB, 45);
    }
}

TEST(buffers_match_plain_arrays_in_host_memory_with_and_without_maps) {
    if (!dev->caps.create_buffer_nv)
        skip();
    for (uint64_t seed = 1; seed <= 30; seed++) {
        seed_random(seed);
        dev->alias_proof = seed % 2 ? FY_UNTESTED : FY_DISPROVED;
        random_sequence(dev, "host", 200 * KiB, 45);
    }
}

struct worker {
    pthread_t thread;
    ferry_device *dev;
    uint64_t seed;
};

/* A failed check on one of these threads ends the process. */
static void *work(void *argument) {
    const struct worker *worker = argument;
    seed_random(worker->seed);
    for (int round = 0; round < 3; round++)
        random_sequence(worker->dev, round ? NULL : "staged", MiB, 30);
    return NULL;
}

TEST(threads_share_one_device_and_use_another_beside_it) {
    ferry_device *second;
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none"), &second, &err));
    force_route(FY_ROUTE_STAGED);
    struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.dev = i ? dev : second, .seed = i + 1};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    assert_true(device_info().staged_bytes > 0);
    ferry_close(&second);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(small_buffers_of_each_strategy_match_plain_arrays),
        WITH_DEVICE(large_buffers_of_mixed_strategies_match_plain_arrays),
        WITH_DEVICE(buffers_match_plain_arrays_in_host_memory_with_and_without_maps),
        WITH_DEVICE(threads_share_one_device_and_use_another_beside_it),
    };
    return RUN_WITH_CONTEXT(tests);
}
