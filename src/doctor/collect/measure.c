#include "doctor/collect/measure.h"

#include "base/tuning.h"
#include "layer/run/policy.h"
#include "measure/random_data.h"
#include "measure/timing.h"
#include "memory/pool.h"
#include "transfer/engine.h"

#include <stdlib.h>

/* The last is above the size from which malloc always maps new pages, as a driver's own copies then do. */
static const size_t sizes[FY_MOST_MEASURED_SIZES] = {4 * KiB, 64 * KiB, 1 * MiB, 8 * MiB, 64 * MiB};

static const struct fy_repeats limits = {.seconds = 0.1, .least = 3, .most = 15};

struct bench {
    ferry_device *dev;
    size_t bytes;
    void *pageable;
    struct fy_block pinned, first, second;
};

/* Those before COPY are transfers, and are timed in both directions. Those from PIN on suit only some drivers. */
enum trial_kind {
    PAGEABLE,
    PINNED,
    ACCELERATED,
    COPY,
    EMPTY_COPY,
    FRESH,
    REUSED_WITH_WRITE,
    FRESH_WITH_COPY,
    PIN,
    DEFERRED_WRITE,
    PASS_AFTER_PAGEABLE,
    PASS_AFTER_PINNED,
    KINDS
};

struct trial {
    struct bench *bench;
    enum trial_kind kind;
    enum fy_direction direction;
};

static ferry_status move(const struct bench *bench, enum fy_direction direction, void *host, ferry_error *err) {
    struct fy_span span = fy_linear_span(direction, bench->first.mem, 0, bench->bytes, host);
    return fy_move(bench->dev, &span, FY_ROUTE_DIRECT, err);
}

/* It stands for a kernel, too: it makes a lazy driver allocate both, and touches every page. */
static cl_int copy(const struct bench *bench, cl_mem from, cl_mem to, size_t bytes) {
    const ferry_device *dev = bench->dev;
    cl_int code = dev->cl->clEnqueueCopyBuffer(dev->queue, from, to, 0, 0, bytes, 0, NULL, NULL);
    return code == CL_SUCCESS ? dev->cl->clFinish(dev->queue) : code;
}

static cl_int use_new_buffer(const struct bench *bench, bool with_copy) {
    const ferry_device *dev = bench->dev;
    cl_int code;
    cl_mem mem = dev->cl->clCreateBuffer(dev->context, with_copy ? CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE,
                                         bench->bytes, with_copy ? bench->pageable : NULL, &code);
    if (!mem)
        return code;
    code = with_copy ? copy(bench, mem, bench->second.mem, bench->bytes)
                     : copy(bench, bench->first.mem, mem, bench->bytes);
    dev->cl->clReleaseMemObject(mem);
    return code;
}

static cl_int pin(const struct bench *bench) {
    const ferry_device *dev = bench->dev;
    cl_int code;
    cl_mem mem = dev->cl->clCreateBuffer(dev->context, CL_MEM_USE_HOST_PTR, bench->bytes, bench->pageable, &code);
    return mem ? dev->cl->clReleaseMemObject(mem) : code;
}

static cl_int use_after_deferred_write(const struct bench *bench) {
    const ferry_device *dev = bench->dev;
    cl_int code = dev->cl->clEnqueueWriteBuffer(dev->queue, bench->first.mem, CL_FALSE, 0, bench->bytes,
                                                bench->pageable, 0, NULL, NULL);
    return code == CL_SUCCESS ? copy(bench, bench->first.mem, bench->second.mem, bench->bytes) : code;
}

static void *host_of(const struct trial *trial) {
    return trial->kind == PINNED || trial->kind == PASS_AFTER_PINNED ? trial->bench->pinned.host
                                                                     : trial->bench->pageable;
}

static void pass_over(const volatile uint64_t *words, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        (void)words[i];
}

static bool is_of_use(const struct bench *bench, enum trial_kind kind) {
    const struct fy_workarounds *habits = &bench->dev->caps.workarounds;
    if (kind == DEFERRED_WRITE)
        return habits->reads_sources_early && bench->bytes <= FY_RUN_LARGEST_UNPINNED_DEFERRED_BYTES;
    return kind < PIN || (habits->pins_at_creation && bench->bytes >= FY_SMALLEST_CACHED_PIN_BYTES);
}

static ferry_status attempt(const struct trial *trial, ferry_error *err) {
    const struct bench *bench = trial->bench;
    cl_int code = CL_SUCCESS;
    switch (trial->kind) {
    case ACCELERATED:
        return trial->direction == FY_TO_DEVICE
                   ? ferry_write(bench->dev, bench->first.mem, 0, bench->bytes, bench->pageable, err)
                   : ferry_read(bench->dev, bench->first.mem, 0, bench->bytes, bench->pageable, err);
    case PAGEABLE:
    case PINNED:
        return move(bench, trial->direction, host_of(trial), err);
    case FRESH:
    case FRESH_WITH_COPY:
        code = use_new_buffer(bench, trial->kind == FRESH_WITH_COPY);
        break;
    case PIN:
        code = pin(bench);
        break;
    case PASS_AFTER_PAGEABLE:
    case PASS_AFTER_PINNED:
        pass_over(host_of(trial), bench->bytes);
        break;
    case DEFERRED_WRITE:
        code = use_after_deferred_write(bench);
        break;
    default:
        if (trial->kind == REUSED_WITH_WRITE)
            FY_TRY(move(bench, FY_TO_DEVICE, bench->pageable, err));
        code = copy(bench, bench->first.mem, bench->second.mem, trial->kind == EMPTY_COPY ? 4 : bench->bytes);
    }
    return fy_cl(code, "measure the device", err);
}

static ferry_status time_trial(void *subject, double *seconds, ferry_error *err) {
    const struct trial *trial = subject;
    /* A program has just written what it uploads, so the source should be in the cache here too. */
    if (trial->kind == REUSED_WITH_WRITE || trial->kind == FRESH_WITH_COPY ||
        (trial->kind < COPY && trial->direction == FY_TO_DEVICE))
        fy_random_data_fill(host_of(trial), trial->bench->bytes, 1);
    if (trial->kind >= PASS_AFTER_PAGEABLE)
        FY_TRY(move(trial->bench, FY_TO_HOST, host_of(trial), err));
    double began = fy_seconds();
    FY_TRY(attempt(trial, err));
    *seconds = fy_seconds() - began;
    return FERRY_OK;
}

static uint64_t nanoseconds(double seconds) {
    return seconds > 0 ? (uint64_t)(seconds * 1e9) : 0;
}

static ferry_status measure_costs(struct bench *bench, struct fy_costs_record *costs) {
    struct trial trials[KINDS * FY_DIRECTIONS];
    struct fy_case cases[FY_COUNT(trials)];
    size_t count = 0;
    for (int kind = 0; kind < KINDS; kind++)
        for (int direction = 0; direction < (kind < COPY ? FY_DIRECTIONS : is_of_use(bench, (enum trial_kind)kind));
             direction++, count++) {
            trials[count] = (struct trial){bench, (enum trial_kind)kind, (enum fy_direction)direction};
            cases[count] = (struct fy_case){time_trial, &trials[count], 0};
        }
    FY_TRY(fy_time_cases(cases, count, limits, NULL));
    double seconds[KINDS][FY_DIRECTIONS] = {0};
    for (size_t i = 0; i < count; i++)
        seconds[trials[i].kind][trials[i].direction] = cases[i].median_seconds;

    costs->bytes = bench->bytes;
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        const struct fy_profile *profile = &bench->dev->profile;
        bool is_accelerated =
            bench->bytes >= fy_min(profile->stage_min_bytes[direction], profile->map_copy_min_bytes[direction]);
        costs->pageable[direction] = nanoseconds(seconds[PAGEABLE][direction]);
        costs->pinned[direction] = nanoseconds(seconds[PINNED][direction]);
        costs->accelerated[direction] = nanoseconds(seconds[is_accelerated ? ACCELERATED : PAGEABLE][direction]);
    }
    costs->copy = nanoseconds(*seconds[COPY] - *seconds[EMPTY_COPY]);
    costs->fresh = nanoseconds(*seconds[FRESH] - *seconds[COPY]);
    costs->fresh_with_copy = nanoseconds(*seconds[FRESH_WITH_COPY] - *seconds[REUSED_WITH_WRITE]);
    costs->pin = nanoseconds(*seconds[PIN]);
    costs->pass[false] = nanoseconds(*seconds[PASS_AFTER_PAGEABLE]);
    costs->pass[true] = nanoseconds(*seconds[PASS_AFTER_PINNED]);
    if (is_of_use(bench, DEFERRED_WRITE))
        costs->deferral = nanoseconds(*seconds[REUSED_WITH_WRITE] - *seconds[DEFERRED_WRITE]);
    return FERRY_OK;
}

static bool measure_size(ferry_device *dev, size_t bytes, struct fy_costs_record *costs) {
    struct bench bench = {.dev = dev, .bytes = bytes, .pageable = malloc(bytes)};
    bool is_measured = bench.pageable &&
                       fy_block_create(dev, FY_BLOCK_PINNED, bytes, &bench.pinned, NULL) == FERRY_OK &&
                       fy_block_create(dev, FY_BLOCK_DEVICE, bytes, &bench.first, NULL) == FERRY_OK &&
                       fy_block_create(dev, FY_BLOCK_DEVICE, bytes, &bench.second, NULL) == FERRY_OK &&
                       measure_costs(&bench, costs) == FERRY_OK;
    fy_block_destroy(dev, &bench.pinned);
    fy_block_destroy(dev, &bench.first);
    fy_block_destroy(dev, &bench.second);
    free(bench.pageable);
    return is_measured;
}

/* Of a block that is large enough for malloc to map it anew, a part is touched twice. */
static void measure_pages(struct fy_run_facts_record *facts, bool are_huge) {
    enum { TURNS = 3, BLOCK_MIB = 64, TOUCHED_MIB = 8 };
    static void *(*const volatile fill)(void *, int, size_t) = memset; /* or the compiler would drop the stores */
    double touching[TURNS];
    double freeing[TURNS];
    for (int turn = 0; turn < TURNS; turn++) {
        void *block = (are_huge ? fy_pages_alloc : malloc)(BLOCK_MIB * MiB);
        if (!block)
            return;
        double marks[3];
        for (int pass = 0; pass < 2; pass++) {
            marks[pass] = fy_seconds();
            fill(block, 1, TOUCHED_MIB * MiB);
        }
        marks[2] = fy_seconds();
        (are_huge ? fy_aligned_free : free)(block);
        freeing[turn] = fy_seconds() - marks[2];
        touching[turn] = (marks[1] - marks[0]) - (marks[2] - marks[1]);
    }
    facts->touching[are_huge] = nanoseconds(fy_median(touching, TURNS) / TOUCHED_MIB);
    facts->freeing[are_huge] = nanoseconds(fy_median(freeing, TURNS) / TOUCHED_MIB);
}

/* It hooks the driver as `run` does, so it comes after the transfers have been timed. */
static void find_run_facts(ferry_device *dev, struct fy_run_facts_record *facts) {
    struct fy_settings settings;
    if (fy_settings_read(&(struct ferry_open_params){0}, &settings, NULL) != FERRY_OK)
        return;
    facts->cache_limit_bytes = fy_pool_limit(settings.pool_bytes, dev->caps.memory_bytes);
    facts->defers_writes = dev->caps.workarounds.reads_sources_early;
    facts->page_bytes = fy_page_bytes();
    if (!FY_CAN_PIN_IN_PLACE)
        return;
    facts->pin_limit_bytes = fy_pin_client_for(dev->cl, dev->context, dev->caps.id, &settings).limit_bytes;
    if (!facts->pin_limit_bytes)
        return;
    measure_pages(facts, false);
    measure_pages(facts, true);
    facts->has_cores_for_ring = fy_has_cores_for_ring();
    facts->can_watch = !fy_monitor_start();
}

void fy_measure(ferry_device *dev, uint64_t largest_bytes, struct fy_measurement *measurement) {
    const struct fy_profile *profile = &dev->profile;
    *measurement = (struct fy_measurement){
        .sharing = FY_SHARING_IS_MEASURED | (profile->zero_copy ? FY_ZERO_COPY : 0) |
                   (profile->shares_alloc ? FY_SHARES_ALLOC : 0) | (fy_shares_lent_pages(profile) ? FY_SHARES_USE : 0) |
                   (dev->caps.type & CL_DEVICE_TYPE_CPU ? FY_IS_CPU : 0) |
                   (profile->zero_copy && !profile->shares_plain ? FY_COPIES_PLAIN : 0),
        .use_alignment = fy_shares_lent_pages(profile) ? profile->shares_use_alignment : 0,
    };
    double until = fy_seconds() + FY_DOCTOR_MEASURING_SECONDS;
    for (size_t i = 0; i < FY_COUNT(sizes) && (i == 0 || largest_bytes >= 2 * sizes[i - 1]) && fy_seconds() < until;
         i++) {
        if (!measure_size(dev, sizes[i], &measurement->costs[i]))
            break;
        measurement->cost_count++;
    }
    find_run_facts(dev, &measurement->run);
}
