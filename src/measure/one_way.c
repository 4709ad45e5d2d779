#include "measure/one_way.h"

#include "measure/random_data.h"
#include "transfer/engine.h"

/* Longer than workers linger and than they take to wake: before a transfer it puts them to sleep, as a program's own
 * work would, and before the host copy it lets them all arrive. */
#define SETTLE_SECONDS 500e-6

/* No smaller transfer wakes a worker. */
#define SMALLEST_THREADED_BYTES (256 * KiB)

struct course {
    ferry_device *dev;
    enum fy_direction direction;
    struct fy_end pageable, pinned; /* the pageable end's buffer is the one measured */
};

struct entrant {
    struct course *course;
    const struct fy_attempt *attempt;
};

static void settle(void) {
    for (double until = fy_seconds() + SETTLE_SECONDS; fy_seconds() < until;)
        continue;
}

static ferry_status move_plain(const struct course *course, enum fy_direction direction, void *host, ferry_error *err) {
    const cl_icd_dispatch *cl = course->dev->cl;
    cl_command_queue queue = course->dev->queue;
    cl_mem mem = course->pageable.operand.mem;
    size_t bytes = course->pageable.bytes;
    return fy_cl(direction == FY_TO_DEVICE
                     ? cl->clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, bytes, host, 0, NULL, NULL)
                     : cl->clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, bytes, host, 0, NULL, NULL),
                 "transfer", err);
}

static ferry_status move(const struct course *course, enum fy_way way, const struct fy_span *span, ferry_error *err) {
    if (way == FY_WAY_PLAIN || way == FY_WAY_PINNED)
        return move_plain(course, span->direction, span->host, err);
    if (way != FY_WAY_FERRY)
        return fy_move(course->dev, span, way == FY_WAY_STAGED ? FY_ROUTE_STAGED : FY_ROUTE_MAPPED, err);
    return span->direction == FY_TO_DEVICE ? ferry_write(course->dev, span->mem, 0, span->bytes, span->host, err)
                                           : ferry_read(course->dev, span->mem, 0, span->bytes, span->host, err);
}

static ferry_status time_transfer(const struct course *course, enum fy_way way, const struct fy_span *span,
                                  double *seconds, ferry_error *err) {
    if (span->bytes >= SMALLEST_THREADED_BYTES)
        settle();
    double began = fy_seconds();
    FY_TRY(move(course, way, span, err));
    /* A blocking write may return before the data has arrived. */
    if (span->direction == FY_TO_DEVICE)
        FY_TRY(fy_queue_finish(course->dev, err));
    *seconds = fy_seconds() - began;
    return FERRY_OK;
}

static ferry_status time_host_copy(const struct course *course, const struct fy_span *span, double *seconds,
                                   ferry_error *err) {
    struct fy_engine *engine;
    FY_TRY(fy_engine_of(course->dev, &engine, err));
    struct fy_task task = {.span = span, .bytes = span->bytes, .packed = course->pinned.host};
    fy_copy_workers_begin(engine->workers);
    fy_copy_workers_wake(engine->workers, fy_min(course->dev->usable_cpus, FY_MOST_COPY_THREADS));
    settle();
    double began = fy_seconds();
    fy_copy_workers_post(engine->workers, &task);
    fy_copy_workers_join(engine->workers, &task);
    *seconds = fy_seconds() - began;
    fy_copy_workers_end(engine->workers);
    settle();
    return FERRY_OK;
}

static ferry_status checked_lap(struct course *course, enum fy_way way, double *seconds, ferry_error *err) {
    bool uploads = course->direction == FY_TO_DEVICE;
    size_t bytes = course->pageable.bytes;
    char *near = way == FY_WAY_PINNED ? course->pinned.host : course->pageable.host;
    char *far = course->pinned.host; /* stands for the device's side, to load it or to check it */
    struct fy_span span = fy_linear_span(course->direction, course->pageable.operand.mem, 0, bytes, near);
    uint32_t seed = ++course->pageable.kernels->seed;

    fy_random_data_fill(uploads ? near : far, bytes, seed);
    if (way == FY_WAY_HOST_COPY) {
        FY_TRY(time_host_copy(course, &span, seconds, err));
    } else {
        if (!uploads)
            FY_TRY(move_plain(course, FY_TO_DEVICE, far, err));
        FY_TRY(fy_queue_finish(course->dev, err));
        FY_TRY(time_transfer(course, way, &span, seconds, err));
        if (uploads)
            FY_TRY(move_plain(course, FY_TO_HOST, far, err));
    }
    return fy_random_data_check(uploads ? far : near, bytes, seed, 0, uploads ? "a write" : "a read", err);
}

static ferry_status lap(void *subject, double *seconds, ferry_error *err) {
    const struct entrant *entrant = subject;
    struct fy_settings *settings = &entrant->course->dev->settings;
    size_t usual_threads = settings->copy_threads;
    if (entrant->attempt->copy_threads)
        settings->copy_threads = entrant->attempt->copy_threads;
    ferry_status status = checked_lap(entrant->course, entrant->attempt->way, seconds, err);
    settings->copy_threads = usual_threads;
    return status;
}

ferry_status fy_one_way_race(struct fy_kernels *kernels, enum fy_direction direction, size_t bytes,
                             struct fy_attempt *attempts, size_t count, struct fy_race_limits limits,
                             ferry_error *err) {
    struct course course = {.dev = kernels->dev, .direction = direction};
    struct entrant entrants[FY_MOST_ATTEMPTS];
    struct fy_runner runners[FY_MOST_ATTEMPTS];
    for (size_t i = 0; i < count; i++) {
        entrants[i] = (struct entrant){&course, &attempts[i]};
        runners[i] = (struct fy_runner){.lap = lap, .subject = &entrants[i]};
    }
    ferry_status status =
        fy_end_open(kernels, &fy_paths[FY_RW_MISALIGNED], bytes, FERRY_USE_REUSED, &course.pageable, err);
    if (status == FERRY_OK)
        status = fy_end_open(kernels, &fy_paths[FY_RW_PINNED], bytes, FERRY_USE_REUSED, &course.pinned, err);
    if (status == FERRY_OK)
        status = fy_race(runners, count, limits, err);
    for (size_t i = 0; i < count; i++)
        attempts[i].seconds = runners[i].median_seconds;
    fy_end_close(&course.pinned);
    fy_end_close(&course.pageable);
    return status;
}
