/* Little to pin, one CPU, and memory that is a file's or cannot be written. */
#include "hardships.h"

#include "../usage.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BYTES (600 * KiB)

static cl_icd_dispatch driver;

struct pin {
    size_t bytes;
};

static void CL_CALLBACK unpin(cl_mem mem, void *pin) {
    (void)mem;
    munmap(pin, ((struct pin *)pin)->bytes);
}

/* PoCL locks no pages, so this locks as many for it as a GPU's driver would. Sanitizers make mlock itself do nothing.
 */
static cl_mem CL_API_CALL create_and_pin(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                                         cl_int *code) {
    if (!(flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_USE_HOST_PTR)))
        return driver.clCreateBuffer(context, flags, bytes, host, code);
    struct pin *pin = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pin != MAP_FAILED, "no memory");
    pin->bytes = bytes;
    *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    cl_mem mem = syscall(SYS_mlock, pin, bytes) == 0 ? driver.clCreateBuffer(context, flags, bytes, host, code) : NULL;
    if (mem)
        CL(driver.clSetMemObjectDestructorCallback(mem, unpin, pin));
    else
        unpin(NULL, pin);
    return mem;
}

/* First nothing of any size can be pinned, and then one ring but not both. */
void low_memlock(void) {
    drop_privileges();
    cl_icd_dispatch *table = (cl_icd_dispatch *)fy_loader_dispatch();
    driver = *table;
    table->clCreateBuffer = create_and_pin;
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const size_t limits[] = {64 * KiB, 6 * MiB};
    for (size_t i = 0; i < FY_COUNT(limits); i++) {
        limit.rlim_cur = limits[i] < limit.rlim_max ? limits[i] : limit.rlim_max;
        REQUIRE(setrlimit(RLIMIT_MEMLOCK, &limit) == 0, "cannot set the limit: %m");
        struct job job = new_job((struct ferry_open_params){0}, BYTES);
        run_all_jobs(&job, 6);
        struct ferry_device_info info = device_info(job.dev);
        REQUIRE(info.fallbacks && info.ring_bytes <= limits[i], "the limit has gone unnoticed");
        CL(clReleaseKernel(job.kernel));
        ferry_close(&job.dev);
    }
}

/* By default no thread copies. Twelve that are asked for must not spin each other to a halt. */
void one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0, "cannot set the affinity: %m");
    struct job job = new_job((struct ferry_open_params){.copy_threads = 12}, 3 * MiB);
    struct job alone = job;
    OK(ferry_open(ferry_open_params(.queue = ferry_cl_queue(job.dev), .profile = "none"), &alone.dev, &err));
    size_t threads = thread_count();
    run_all_jobs(&alone, 2);
    struct ferry_device_info info = device_info(alone.dev);
    REQUIRE(info.copy_threads == 1 && !info.staged_bytes && !info.mapped_bytes, "it stages on one CPU");
    SOON(thread_count() <= threads, "it has started threads");
    ferry_close(&alone.dev);

    run_all_jobs(&job, 2);
    REQUIRE(device_info(job.dev).staged_bytes, "nothing was staged");
}

/* Sources and the inputs of flows are read-only mappings of files, and the rest are writable ones. */
void file_backed_memory(void) {
    struct job job = new_job((struct ferry_open_params){0}, 64 * KiB);
    job.origin = FROM_FILE;
    run_all_jobs(&job, 48);
    job.least_bytes = job.most_bytes = 2 * MiB;
    run_all_jobs(&job, 2);
}

void read_only_destinations(void) {
    const size_t bytes = 2 * MiB;
    struct job job = new_job((struct ferry_open_params){0}, bytes);
    void *read_only = (void *)any_noise(&job);
    cl_mem mem = new_mem(job.dev, bytes);
    for (size_t n = 0; n < FORCED_ROUTES; n++) {
        enum fy_route route = nth_route(n);
        ferry_ticket *ticket;
        force_route(job.dev, route);
        REFUSED(ferry_read(job.dev, mem, 0, bytes, read_only, &err), FERRY_INVALID, "read-only");
        REFUSED(ferry_transfer(job.dev,
                               ferry_transfer_params(.mem = mem, .bytes = bytes, .to = read_only, .ticket = &ticket),
                               &err),
                FERRY_INVALID, "read-only");
    }
    CL(clReleaseMemObject(mem));

    const struct ferry_array arrays[] = {{.data = read_only, .role = FERRY_IN_OUT, .row_bytes = bytes}};
    const struct ferry_call_params *work =
        ferry_call_params(.enqueue = do_nothing, .rows = 1, FERRY_ARRAYS(arrays), .name = "nothing");
    REFUSED(ferry_call(job.dev, work, &err), FERRY_INVALID, "read-only");
    REFUSED(ferry_tune(job.dev, ferry_tune_params(.call = work), &err), FERRY_INVALID, "read-only");
    const struct ferry_stage stages[] = {{do_nothing, NULL, NULL, FERRY_DEVICE, 1, 1, 0}};
    ferry_pipeline *pipeline;
    OK(ferry_pipeline_create(job.dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1),
                             &pipeline, &err));
    REFUSED(ferry_pipeline_run(pipeline, &err), FERRY_INVALID, "read-only");
    ferry_pipeline_destroy(&pipeline);
}
