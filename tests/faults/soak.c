/* Threads run a mix of jobs on shared devices, and what the process holds has to stay flat. */
#include "base/text.h"
#include "jobs/job.h"
#include "transfer/engine.h"
#include "usage.h"

#include <getopt.h>
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: soak [--operations N | --seconds N] [--threads N] [--largest SIZE] [--seed N] [--only KIND]\n"
    "The defaults are 1000000 operations, 8 threads and 20M. CLFERRY_DEVICE picks the device.\n"
    "--only runs one of the kinds that the report lists, to find which of them makes memory grow.\n";

/* What drivers and the C library may add by themselves once warm. A leak of 5 bytes an operation passes the second. */
#define RESIDENT_SLACK_BYTES (32 * MiB)
#define ALLOCATED_SLACK_BYTES (4 * MiB)

/* What is bounded gets a bound that a run reaches. */
#define POOL_BYTES (64 * MiB)

enum { MOST_THREADS = 64, ROUNDS = 10, FEWEST_COPY_THREADS = 3, WARM_UP_TRANSFERS = 64 };

/* One device for each route, and one that chooses for itself. */
enum { NATURAL = FORCED_ROUTES, DEVICES };

static struct {
    size_t operations, seconds, threads, largest_bytes, seed;
    const struct job_kind *only;
} options = {.operations = 1000000, .threads = 8, .largest_bytes = 20 * MiB};

static ferry_device *devices[DEVICES];
static cl_program program;

/* A round ends at this operation or at this time. */
static size_t round_end;
static double round_deadline;
static atomic_size_t operations;
static atomic_size_t operations_of[JOB_KINDS];

static bool claim_operation(size_t *number) {
    *number = operations;
    while (*number < round_end && (!options.seconds || fy_seconds() < round_deadline))
        if (atomic_compare_exchange_weak(&operations, number, *number + 1))
            return true;
    return false;
}

static struct job new_job(void) {
    cl_int code;
    struct job job = {
        .kernel = clCreateKernel(program, "add_one", &code), .least_bytes = 1, .most_bytes = options.largest_bytes};
    CL(code);
    return job;
}

static void *work(void *unused) {
    struct job job = new_job();
    for (size_t number; claim_operation(&number);) {
        job.random = (uint64_t)options.seed << 32 ^ number;
        job.dev = devices[below(&job, DEVICES)];
        const struct job_kind *kind = options.only ? options.only : any_kind(&job);
        run_job(&job, kind, job.random);
        atomic_fetch_add_explicit(&operations_of[kind - job_kinds], 1, memory_order_relaxed);
    }
    CL(clReleaseKernel(job.kernel));
    return unused;
}

static void run_round(size_t round) {
    round_end = options.seconds ? SIZE_MAX : (size_t)((uint64_t)options.operations * round / ROUNDS);
    round_deadline = fy_seconds() + (double)options.seconds / ROUNDS;
    pthread_t threads[MOST_THREADS];
    size_t count = options.threads;
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0, "a thread could not start");
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void discard(struct fy_work_item *item) {
    free(item);
}

static void start_work_queues(struct fy_engine *engine) {
    struct fy_lane_state *lanes[FY_SHARED_LANES + FY_MOST_IDLE_LANES];
    for (size_t i = 0; i < FY_SHARED_LANES + FY_MOST_IDLE_LANES; i++) {
        OK(fy_lane_acquire(&engine->lanes, (enum fy_lane)fy_min(i, FY_LANE_EXCLUSIVE), &lanes[i], &err));
        for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
            struct fy_work_item *item = calloc(1, sizeof *item);
            REQUIRE(item, "no memory");
            item->run = discard;
            OK(fy_work_queue_submit(&lanes[i]->work_queues[direction], item, &err));
        }
    }
    for (size_t i = FY_SHARED_LANES; i < FY_SHARED_LANES + FY_MOST_IDLE_LANES; i++)
        fy_lane_release(&engine->lanes, FY_LANE_EXCLUSIVE, lanes[i]);
}

/* Rings grow with use and threads start on demand, so each device first carries the largest size in every manner. */
static void reach_full_size(void) {
    struct job job = new_job();
    job.least_bytes = job.most_bytes;
    for (size_t i = 0; i < DEVICES; i++) {
        job.dev = devices[i];
        for (uint64_t seed = 0; seed < WARM_UP_TRANSFERS; seed++)
            run_job(&job, job_kinds, seed);
        for (size_t kind = 1; kind < JOB_KINDS; kind++)
            run_job(&job, &job_kinds[kind], kind);
        /* Only a flow wakes the workers of a device whose transfers are all direct. */
        struct fy_engine *engine = devices[i]->engine;
        fy_copy_workers_begin(engine->workers);
        fy_copy_workers_wake(engine->workers, fy_threads_for(devices[i], options.largest_bytes));
        fy_copy_workers_end(engine->workers);
        start_work_queues(engine);
    }
    CL(clReleaseKernel(job.kernel));
}

static void open_devices(void) {
    OK(ferry_open(ferry_open_params(.profile = "none", .pool_bytes = POOL_BYTES), &devices[NATURAL], &err));
    size_t threads = fy_max(fy_copy_threads(devices[NATURAL]), FEWEST_COPY_THREADS);
    for (size_t n = 0; n < FORCED_ROUTES; n++) {
        enum fy_route route = nth_route(n);
        OK(ferry_open(ferry_open_params(.context = ferry_cl_context(devices[NATURAL]), .profile = "none",
                                        .copy_threads = threads, .pool_bytes = POOL_BYTES),
                      &devices[n], &err));
        force_route(devices[n], route);
    }
    program = build_program(devices[NATURAL]);
}

struct holdings {
    size_t resident, allocated, threads, descriptors;
};

/* Pools are bounded, which the jobs check. They are emptied here, so that how full they happen to be hides nothing. */
static struct holdings measure(void) {
    for (size_t i = 0; i < DEVICES; i++) {
        CL(clFinish(ferry_cl_queue(devices[i])));
        ferry_trim(devices[i]);
    }
    /* A thread that has been joined is still listed for a moment, and drivers free behind the scenes. */
    usleep(50000);
    malloc_trim(0);
    return (struct holdings){resident_bytes(), allocated_bytes(), thread_count(), descriptor_count()};
}

static void report_mix(void) {
    for (size_t i = 0; i < JOB_KINDS; i++)
        printf("%s %zu%s", job_kinds[i].name, operations_of[i], i + 1 < JOB_KINDS ? ", " : "\n");
    struct ferry_device_info sum = {0};
    for (size_t i = 0; i < DEVICES; i++) {
        struct ferry_device_info info = FERRY_INIT(ferry_device_info);
        OK(ferry_device_query(devices[i], &info, &err));
        sum.direct_bytes += info.direct_bytes;
        sum.staged_bytes += info.staged_bytes;
        sum.mapped_bytes += info.mapped_bytes;
    }
    printf("moved %s direct, %s staged, %s mapped\n", fy_format_size(sum.direct_bytes).text,
           fy_format_size(sum.staged_bytes).text, fy_format_size(sum.mapped_bytes).text);
    REQUIRE(sum.direct_bytes && sum.staged_bytes && sum.mapped_bytes, "a route was never taken");
}

static const struct job_kind *kind_named(const char *name) {
    for (size_t i = 0; i < JOB_KINDS; i++)
        if (!strcmp(job_kinds[i].name, name))
            return &job_kinds[i];
    return NULL;
}

static bool read_options(int argc, char **argv) {
    static const struct option names[] = {{"operations", required_argument, NULL, 0},
                                          {"seconds", required_argument, NULL, 0},
                                          {"threads", required_argument, NULL, 0},
                                          {"largest", required_argument, NULL, 0},
                                          {"seed", required_argument, NULL, 0},
                                          {"only", required_argument, NULL, 'o'},
                                          {0}};
    size_t *values[] = {&options.operations, &options.seconds, &options.threads, &options.largest_bytes, &options.seed};
    for (int index, code; (code = getopt_long(argc, argv, "", names, &index)) != -1;) {
        if (code == 'o' && (options.only = kind_named(optarg)))
            continue;
        if (code || fy_parse_size(optarg, values[index], NULL) != FERRY_OK)
            return false;
    }
    return optind == argc && options.operations && options.threads && options.threads <= MOST_THREADS &&
           options.largest_bytes && options.largest_bytes <= GiB;
}

int main(int argc, char **argv) {
    if (!read_options(argc, argv)) {
        fputs(usage, stderr);
        return 2;
    }
    /* malloc_trim leaves the tops of further arenas resident. */
    mallopt(M_ARENA_MAX, 1);
    make_noise(options.largest_bytes);
    open_devices();
    printf("%zu threads on %s. The first row is the warm-up.\n", options.threads, devices[NATURAL]->caps.name);
    printf("operations  seconds  resident MiB  allocated MiB  threads  descriptors\n");
    double began = fy_seconds();
    reach_full_size();
    doing = NULL; /* a failed check below is no job's */

    struct holdings warm = {0};
    struct holdings now = {0};
    for (size_t round = 1; round <= ROUNDS; round++) {
        run_round(round);
        now = measure();
        if (round == 1)
            warm = now;
        printf("%10zu %8.1f %13.1f %14.2f %8zu %12zu\n", operations, fy_seconds() - began, (double)now.resident / MiB,
               (double)now.allocated / MiB, now.threads, now.descriptors);
        fflush(stdout);
    }
    report_mix();
    CL(clReleaseProgram(program));
    for (size_t i = 0; i < DEVICES; i++)
        ferry_close(&devices[i]);

    /* A sanitizer's own records are resident too, and grow. */
    REQUIRE(SANITIZED || now.resident <= warm.resident + RESIDENT_SLACK_BYTES, "resident memory has grown");
    REQUIRE(now.allocated <= warm.allocated + ALLOCATED_SLACK_BYTES, "allocated memory has grown");
    REQUIRE(now.threads <= warm.threads, "there are more threads");
    REQUIRE(now.descriptors <= warm.descriptors, "there are more descriptors");
    printf("every result was right; %s memory, threads and descriptors stayed flat\n",
           SANITIZED ? "allocated" : "resident and allocated");
    return 0;
}
