/* Every job meets a fault in every place. It has to get a clear error or the right result, keep its inputs, succeed
 * when it asks again, and leave nothing behind. */
#include "inject/inject.h"
#include "jobs/job.h"
#include "strict/strict.h"
#include "usage.h"

#include <dlfcn.h>
#include <stdio.h>

static ferry_device *owner;
static cl_kernel kernel;
static const struct strict_controls *strict;
static char profile[64];

struct variant {
    const struct job_kind *kind;
    uint64_t seed;
};

static size_t failures, warnings;

static void count_warning(void *user, ferry_log_level level, const char *text) {
    (void)user;
    REQUIRE(*text, "an empty warning");
    __atomic_fetch_add(&warnings, level == FERRY_LOG_WARNING, __ATOMIC_RELAXED);
}

static bool hear_failure(ferry_status status) {
    struct fault fault = current_fault();
    REQUIRE(*fault.call && failures++ == 0, "a failure without a fault: %s", err.text);
    REQUIRE(err.status == (int32_t)status, "%s is returned, but not reported", ferry_status_name(status));
    bool is_clear = status == FERRY_NO_MEMORY
                        ? strstr(err.text, "memory") != NULL
                        : fault.resource == DRIVER && status == FERRY_FAILED && err.cl_code == CL_OUT_OF_RESOURCES;
    /* Two things have no fallback without a thread: a flow on several devices, and a small ticket on NVIDIA, whose
     * source would be read too early. */
    const char *model = getenv("STRICT_MODEL");
    bool needs_thread = strstr(err.text, "for any device") || (model && !strcmp(model, "nvidia"));
    if (needs_thread && !strcmp(fault.call, "pthread_create"))
        is_clear = status == FERRY_FAILED && strstr(err.text, "a thread could not start");
    /* A platform that does not answer is skipped, so that it cannot hide the others. */
    REQUIRE(is_clear || (status == FERRY_NO_DEVICE && fault.resource == DRIVER), "the error is not the fault's: %s: %s",
            ferry_status_name(status), err.text);
    return faults_relent();
}

static uint64_t violations(void) {
    return strict ? strict->counts().violations : 0;
}

static void attempt(const void *argument) {
    const struct variant *variant = argument;
    long objects = held_objects();
    long mappings = held_mappings();
    long allocations = held_allocations();
    uint64_t violations_before = violations();
    size_t threads = thread_count();
    size_t descriptors = descriptor_count();

    /* Some seeds get sizes past the library's thresholds for blocking, tracking and pinning. */
    size_t bytes = variant->seed % 8 == 7 ? MiB + 64 * KiB : variant->seed % 4 == 1 ? 520 * KiB : 16 * KiB;
    struct job job = {.kernel = kernel,
                      .least_bytes = bytes,
                      .most_bytes = bytes + 8 * KiB,
                      .may_retry = hear_failure,
                      .log = count_warning};
    OK(ferry_open(
        ferry_open_params(.queue = ferry_cl_queue(owner), .profile = profile, .copy_threads = 3, .log = count_warning),
        &job.dev, &err));
    force_route(job.dev, nth_route(variant->seed));
    failures = warnings = 0;

    faults_begin();
    run_job(&job, variant->kind, variant->seed);
    ferry_close(&job.dev);
    faults_end();
    catch_up_on_unmaps();

    CL(clFinish(ferry_cl_queue(owner)));
    struct fault fault = current_fault();
    /* The pool makes up for one refusal, and a CPU quota that cannot be read is taken as none. */
    bool must_be_told = fault.resource == THREADS ||
                        (fault.resource == MEMORY && fault.mode != ONCE && strcmp(fault.call, "fopen") != 0);
    REQUIRE(!*fault.call || !must_be_told || failures || warnings, "the fault has passed in silence");
    REQUIRE(violations() == violations_before || (fault.resource == DRIVER && fault.mode != ONCE),
            "the driver was misused");
    /* A buffer of SVM is freed in its destructor callback, which the driver's own thread may run after clFinish. */
    SOON(held_objects() == objects, "%ld OpenCL objects are left", held_objects() - objects);
    REQUIRE(held_mappings() == mappings || fault.mode != ONCE, "%ld mappings are left", held_mappings() - mappings);
    SOON(held_allocations() == allocations, "%ld allocations are left", held_allocations() - allocations);
    SOON(thread_count() <= threads, "a thread is left");
    REQUIRE(descriptor_count() == descriptors, "a descriptor is left");
}

int main(int argc, char **argv) {
    uint64_t seeds = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    REQUIRE(seeds, "Usage: sweep_library quick|full|thorough SEEDS");
    choose_effort(argv[1]);
    make_noise(2 * MiB);
    /* The table is const only to the library. */
    inject_into((cl_icd_dispatch *)fy_loader_dispatch());
    OK(ferry_open(ferry_open_params(.profile = "none"), &owner, &err));
    if (getenv("STRICT_DRIVER"))
        strict = dlsym(dlopen(getenv("STRICT_DRIVER"), RTLD_NOW | RTLD_NOLOAD), "strict_controls");
    /* It spares each attempt the experiments, and gives a tuning a file to change. */
    snprintf(profile, sizeof profile, "%s/profile", scratch_folder());
    OK(fy_profile_save(profile, &owner->caps, &owner->profile, &err));
    cl_program program = build_program(owner);
    kernel = clCreateKernel(program, "add_one", NULL);

    for (uint64_t seed = 0; seed < seeds; seed++)
        for (size_t kind = 0; kind < JOB_KINDS; kind++)
            sweep(attempt, &(struct variant){&job_kinds[kind], seed});
    printf("clferry %s on %s\n", ferry_version(), owner->caps.name);
    report_sweeps();
    CL(clReleaseKernel(kernel));
    CL(clReleaseProgram(program));
    ferry_close(&owner);
    return 0;
}
