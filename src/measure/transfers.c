#include "measure/transfers.h"

#include "base/tuning.h"
#include "measure/random_data.h"
#include "transfer/engine.h"

struct transfer {
    const struct fy_transfer_case *what;
    enum fy_direction direction;
    struct fy_path_buffer *pageable; /* its cl_mem is the one measured */
    char *own_pages;                 /* `own_bytes` for clferry's calls: the driver's would gain from its pins too */
    size_t own_bytes;
    char *pinned; /* also stands for the device's side, to load it or to check it */
};

/* Busy, as a program's own work would be. */
static void let_workers_settle(void) {
    for (double until = fy_seconds() + FY_WORKERS_SETTLE_SECONDS; fy_seconds() < until;)
        continue;
}

static ferry_status move(const struct transfer *transfer, char *host, ferry_error *err) {
    ferry_device *dev = transfer->pageable->dev;
    cl_mem mem = transfer->pageable->arg.mem;
    size_t bytes = transfer->pageable->bytes;
    enum fy_timed_transfer kind = transfer->what->kind;
    bool uploads = transfer->direction == FY_TO_DEVICE;
    if (kind == FY_TIME_PLAIN || kind == FY_TIME_PINNED)
        return uploads ? fy_plain_write(dev, mem, host, bytes, true, err) : fy_plain_read(dev, mem, host, bytes, err);
    if (kind == FY_TIME_FERRY)
        return uploads ? ferry_write(dev, mem, 0, bytes, host, err) : ferry_read(dev, mem, 0, bytes, host, err);
    struct fy_span span = fy_linear_span(transfer->direction, mem, 0, bytes, host);
    return fy_move(dev, &span, kind == FY_TIME_STAGED ? FY_ROUTE_STAGED : FY_ROUTE_MAPPED, err);
}

static ferry_status time_transfer(const struct transfer *transfer, char *host, double *seconds, ferry_error *err) {
    const struct fy_path_buffer *buf = transfer->pageable;
    bool uploads = transfer->direction == FY_TO_DEVICE;
    if (!uploads)
        FY_TRY(fy_plain_write(buf->dev, buf->arg.mem, transfer->pinned, buf->bytes, true, err));
    FY_TRY(fy_queue_finish(buf->dev, err));
    if (buf->bytes >= FY_WORKERS_SETTLE_MIN_BYTES)
        let_workers_settle();
    double began = fy_seconds();
    FY_TRY(move(transfer, host, err));
    /* A blocking write may return before the data has arrived. */
    if (uploads)
        FY_TRY(fy_queue_finish(buf->dev, err));
    *seconds = fy_seconds() - began;
    return uploads ? fy_plain_read(buf->dev, buf->arg.mem, transfer->pinned, buf->bytes, err) : FERRY_OK;
}

static ferry_status time_host_copy(const struct transfer *transfer, char *host, double *seconds, ferry_error *err) {
    (void)err;
    const struct fy_path_buffer *buf = transfer->pageable;
    struct fy_engine *engine = buf->dev->engine;
    struct fy_span span = fy_linear_span(transfer->direction, buf->arg.mem, 0, buf->bytes, host);
    struct fy_task task = {.span = &span, .bytes = buf->bytes, .packed = transfer->pinned};
    fy_copy_workers_begin(engine->workers);
    fy_copy_workers_wake(engine->workers, fy_min(fy_usable_cpus(), FY_MOST_COPY_THREADS));
    fy_sleep(FY_LINGER_SECONDS / 2); /* they have arrived, and still spin */
    double began = fy_seconds();
    fy_copy_workers_post(engine->workers, &task);
    fy_copy_workers_join(engine->workers, &task);
    *seconds = fy_seconds() - began;
    fy_copy_workers_end(engine->workers);
    let_workers_settle();
    return FERRY_OK;
}

static char *host_memory(const struct transfer *transfer, uint32_t run) {
    const struct fy_path_buffer *buf = transfer->pageable;
    if (transfer->what->kind == FY_TIME_PINNED)
        return transfer->pinned;
    if (!buf->path->is_untouched)
        return transfer->what->kind == FY_TIME_FERRY ? transfer->own_pages + buf->path->misalignment : buf->host;
    /* New pages at a new address, since the pin cache recognises the old one. */
    fy_pages_discard(transfer->own_pages, transfer->own_bytes);
    return transfer->own_pages + run % FY_FIRST_TRANSFER_PAGES * fy_page_bytes() + buf->path->misalignment;
}

static ferry_status run_once(void *context, double *seconds, ferry_error *err) {
    const struct transfer *transfer = context;
    const struct fy_transfer_case *what = transfer->what;
    struct fy_path_buffer *buf = transfer->pageable;
    bool uploads = transfer->direction == FY_TO_DEVICE;
    uint32_t seed = ++buf->kernels->seed;
    char *host = host_memory(transfer, seed);
    fy_random_data_fill(uploads ? host : transfer->pinned, buf->bytes, seed);

    struct fy_settings *settings = &buf->dev->settings;
    size_t usual_threads = settings->copy_threads;
    if (what->copy_threads)
        settings->copy_threads = what->copy_threads;
    ferry_status status =
        (what->kind == FY_TIME_HOST_COPY ? time_host_copy : time_transfer)(transfer, host, seconds, err);
    settings->copy_threads = usual_threads;
    FY_TRY(status);
    return fy_random_data_check(uploads ? transfer->pinned : host, buf->bytes, seed, 0, uploads ? "a write" : "a read",
                                err);
}

ferry_status fy_time_transfers(struct fy_transfer_setup setup, struct fy_transfer_case *cases, size_t count,
                               struct fy_repeats repeats, ferry_error *err) {
    struct fy_path_buffer pageable;
    struct fy_path_buffer pinned = {0};
    ferry_status status =
        fy_path_buffer_open(setup.kernels, &fy_data_paths[setup.path], setup.bytes, FERRY_USE_REUSED, &pageable, err);
    if (status == FERRY_OK)
        status = fy_path_buffer_open(setup.kernels, &fy_data_paths[FY_RW_PINNED], setup.bytes, FERRY_USE_REUSED,
                                     &pinned, err);
    bool is_first = fy_data_paths[setup.path].is_untouched;
    size_t own_bytes = setup.bytes + (is_first ? FY_FIRST_TRANSFER_PAGES : 1) * fy_page_bytes();
    char *own_pages = fy_pages_map(own_bytes);
    if (status == FERRY_OK && !own_pages)
        status = fy_no_host_memory(own_bytes, err);
    struct transfer transfers[FY_MOST_CASES];
    struct fy_case timed[FY_MOST_CASES];
    for (size_t i = 0; i < count; i++) {
        transfers[i] = (struct transfer){&cases[i], setup.direction, &pageable, own_pages, own_bytes, pinned.host};
        timed[i] = (struct fy_case){.run = run_once, .context = &transfers[i]};
        size_t untimed = cases[i].kind == FY_TIME_FERRY && !is_first ? fy_runs_until_pinned(setup.bytes) : 0;
        while (status == FERRY_OK && untimed--)
            status = run_once(&transfers[i], &cases[i].seconds, err);
    }
    if (status == FERRY_OK)
        status = fy_time_cases(timed, count, repeats, err);
    for (size_t i = 0; i < count; i++)
        cases[i].seconds = timed[i].median_seconds;
    if (own_pages)
        fy_pages_unmap(own_pages, own_bytes);
    fy_path_buffer_close(&pinned);
    fy_path_buffer_close(&pageable);
    return status;
}
