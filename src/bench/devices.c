/* The scenario devices: a call that its kernel bounds, on each device of the machine alone and on all together. */
#include "bench/scenario.h"

#include "base/tuning.h"
#include "device/discover.h"
#include "open/open.h"

#include <stdlib.h>

#define ROW_BYTES FY_SIZE_STEP
#define FACTOR 1664525U
#define TERM 1013904223U
enum { VECTOR_BYTES = 16, MOST_ROUNDS = 1 << 16 };

/* Many rounds of x * FACTOR + TERM equal one with another factor and term, so the result is in + 1 only if all ran. */
static const char source[] =
    "kernel void spin(global const uint4 *restrict in, global uint4 *restrict out, uint rounds, uint4 numbers) {\n"
    "    uint4 first = in[get_global_id(0)], x = first;\n"
    "    for (uint round = 0; round < rounds; round++)\n"
    "        x = x * numbers.x + numbers.y;\n"
    "    out[get_global_id(0)] = first + 1u + x - (first * numbers.z + numbers.w);\n"
    "}\n";

struct machine {
    size_t count;
    ferry_device *devices[FERRY_MOST_DEVICES]; /* the first is the command's own */
    cl_kernel kernels[FERRY_MOST_DEVICES];
    size_t group_sizes[FERRY_MOST_DEVICES];
    cl_uint rounds;
    cl_uint4 numbers;
};

/* The call on `count` devices from `first` on. */
struct job {
    struct fy_checked_work work; /* its `user` is this struct */
    struct machine *machine;
    size_t first, count;
    struct ferry_flow_info info;
};

static void set_rounds(struct machine *machine, cl_uint rounds) {
    cl_uint factor = 1;
    cl_uint term = 0;
    for (cl_uint round = 0; round < rounds; round++) {
        factor *= FACTOR;
        term = term * FACTOR + TERM;
    }
    machine->rounds = rounds;
    machine->numbers = (cl_uint4){{FACTOR, TERM, factor, term}};
}

static int launch(void *user, const struct ferry_band *band) {
    const struct job *job = user;
    const struct machine *machine = job->machine;
    size_t d = job->first + band->device;
    const cl_icd_dispatch *cl = machine->devices[d]->cl;
    cl_kernel kernel = machine->kernels[d];
    size_t items = band->rows * ROW_BYTES / VECTOR_BYTES;
    cl_int code = cl->clSetKernelArg(kernel, 0, sizeof(cl_mem), &band->views[0]->mem);
    code = code ? code : cl->clSetKernelArg(kernel, 1, sizeof(cl_mem), &band->views[1]->mem);
    code = code ? code : cl->clSetKernelArg(kernel, 2, sizeof machine->rounds, &machine->rounds);
    code = code ? code : cl->clSetKernelArg(kernel, 3, sizeof machine->numbers, &machine->numbers);
    return code ? code
                : cl->clEnqueueNDRangeKernel(band->queue, kernel, 1, NULL, &items, &machine->group_sizes[d], 0, NULL,
                                             NULL);
}

static ferry_status run_job(const struct fy_checked_work *work, ferry_error *err) {
    struct job *job = work->user;
    const struct ferry_array arrays[] = {
        {.data = work->in, .row_bytes = ROW_BYTES, .role = FERRY_IN, .type_bytes = VECTOR_BYTES},
        {.data = work->out, .row_bytes = ROW_BYTES, .role = FERRY_OUT, .type_bytes = VECTOR_BYTES}};
    job->info = FERRY_INIT(ferry_flow_info);
    return ferry_call(NULL,
                      ferry_call_params(.enqueue = launch, .user = job, .rows = work->bytes / ROW_BYTES,
                                        FERRY_ARRAYS(arrays), .devices = job->machine->devices + job->first,
                                        .device_count = job->count, .info = &job->info),
                      err);
}

/* A device that has been idle while another was timed takes up to 0.2 ms to wake, which a short run would show. */
static ferry_status time_awake(void *work, double *seconds, ferry_error *err) {
    FY_TRY(fy_run_checked(work, seconds, err));
    return *seconds < FY_BENCH_WAKING_SHOWS_SECONDS ? fy_run_checked(work, seconds, err) : FERRY_OK;
}

/* ---- Setting up ---- */

static ferry_status build(struct machine *machine, size_t d, ferry_error *err) {
    const ferry_device *dev = machine->devices[d];
    /* PoCL 3.1 may abort if two devices run the same build of a kernel at once. */
    char options[32];
    snprintf(options, sizeof options, "-D DEVICE=%zu", d);
    cl_int code;
    cl_program program = dev->cl->clCreateProgramWithSource(dev->context, 1, (const char *[]){source}, NULL, &code);
    if (code == CL_SUCCESS)
        code = dev->cl->clBuildProgram(program, 1, &dev->caps.id, options, NULL, NULL);
    if (code == CL_SUCCESS)
        machine->kernels[d] = dev->cl->clCreateKernel(program, "spin", &code);
    if (program)
        dev->cl->clReleaseProgram(program);
    size_t most = 1;
    /* The smallest group will do if the driver does not say. */
    if (code == CL_SUCCESS)
        dev->cl->clGetKernelWorkGroupInfo(machine->kernels[d], dev->caps.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most,
                                          &most, NULL);
    for (machine->group_sizes[d] = ROW_BYTES / VECTOR_BYTES; machine->group_sizes[d] > most;)
        machine->group_sizes[d] /= 2;
    return fy_cl(code, "build the kernel for several devices", err);
}

/* A broken driver must not fail the measurement of the others. */
static ferry_status open_others(struct machine *machine, ferry_error *err) {
    const ferry_device *own = machine->devices[0];
    struct fy_device_list list;
    FY_TRY(fy_devices_list(own->cl, NULL, &list, err));
    for (size_t i = 0; i < list.count && machine->count < FERRY_MOST_DEVICES; i++) {
        const struct fy_caps *caps = &list.devices[i];
        if (caps->id == own->caps.id || caps->workarounds.needs_one_thread)
            continue;
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        ferry_device **dev = &machine->devices[machine->count];
        ferry_error cause;
        if (fy_device_open(own->cl, ferry_open_params(.device = index, .log = own->log, .log_user = own->log_user), dev,
                           &cause) == FERRY_OK &&
            build(machine, machine->count, &cause) == FERRY_OK) {
            machine->count++;
        } else {
            fy_log(own, FERRY_LOG_WARNING, "%s is left out: %s", caps->name, cause.text);
            ferry_close(dev);
        }
    }
    fy_devices_free(&list);
    return FERRY_OK;
}

static ferry_status time_job(struct job *job, size_t runs, double *seconds, ferry_error *err) {
    struct fy_case timed = {fy_run_checked, &job->work, 0};
    FY_TRY(fy_time_cases(&timed, 1, (struct fy_repeats){.least = runs, .most = runs}, err));
    *seconds = timed.median_seconds;
    return FERRY_OK;
}

/* For the best-ranked device, which other devices are then measured against. */
static ferry_status make_kernel_bound(struct job *job, double *seconds, ferry_error *err) {
    double without;
    set_rounds(job->machine, 0);
    for (size_t untimed = fy_runs_until_pinned(job->work.bytes); untimed--;)
        FY_TRY(fy_run_checked(&job->work, seconds, err));
    FY_TRY(time_job(job, 3, &without, err));
    *seconds = without;
    for (cl_uint rounds = 4; rounds <= MOST_ROUNDS && *seconds < FY_BENCH_KERNEL_BOUND * without; rounds *= 2) {
        set_rounds(job->machine, rounds);
        FY_TRY(time_job(job, 3, seconds, err));
    }
    return FERRY_OK;
}

/* Halves the rows until the device gets through them in reasonable time, judging from a small part. */
static ferry_status shorten_if_slow(struct job *job, double best_seconds, ferry_error *err) {
    size_t rows = job->work.bytes / ROW_BYTES;
    size_t sampled = fy_divide_up(rows, 64);
    double seconds;
    job->work.bytes = sampled * ROW_BYTES;
    FY_TRY(time_job(job, 1, &seconds, err));
    while (rows > sampled && seconds * (double)rows / (double)sampled > FY_BENCH_SLOWEST_WHOLE * best_seconds)
        rows /= 2;
    job->work.bytes = fy_max(rows, sampled) * ROW_BYTES;
    return FERRY_OK;
}

/* ---- The scenario ---- */

static void report(struct fy_bench_row *row, const struct job *jobs, const struct fy_case *cases, size_t count) {
    double rates = 0;
    for (size_t d = 0; d < count; d++) {
        double seconds = cases[d].median_seconds * (double)row->bytes / (double)jobs[d].work.bytes;
        rates += 1 / seconds;
        if (!d || seconds < row->results[FY_PLAIN].seconds)
            FY_SET_RESULT(row, FY_PLAIN, seconds, "%.56s alone", jobs->machine->devices[d]->caps.name);
    }
    FY_SET_RESULT(row, FY_LIMIT, 1 / rates, "the sum of %zu devices' rates", count);

    const struct ferry_flow_info *info = &jobs[count].info;
    char shares[sizeof row->results->how] = "";
    for (size_t d = 0, used = 0; d < count && used < sizeof shares; d++)
        used += (size_t)snprintf(shares + used, sizeof shares - used, "%s%.0f%%", d ? " + " : "",
                                 100.0 * (double)info->device_rows[d] / (double)info->done_rows);
    FY_SET_RESULT(row, FY_CLFERRY, cases[count].median_seconds, "%zu band%s, %.32s", info->bands,
                  info->bands == 1 ? "" : "s", shares);
    row->counts_copies = true;
    row->copied_bytes = info->copied_bytes;
    row->device_bytes = info->device_bytes;
}

static ferry_status measure(struct machine *machine, const struct fy_scenario_run *run, struct fy_checked_work work,
                            ferry_error *err) {
    if (!work.in || !work.out)
        return fy_no_host_memory(work.bytes, err);
    size_t count = machine->count;
    size_t best = 0;
    struct job jobs[FERRY_MOST_DEVICES + 1];
    struct fy_case cases[FERRY_MOST_DEVICES + 1];
    for (size_t d = 0; d <= count; d++) {
        jobs[d] = (struct job){work, machine, d < count ? d : 0, d < count ? 1 : count, {0}};
        jobs[d].work.user = &jobs[d];
        cases[d] = (struct fy_case){time_awake, &jobs[d].work, 0};
    }
    for (size_t d = 0; d < count; d++)
        if (fy_is_better_device(&machine->devices[d]->caps, &machine->devices[best]->caps))
            best = d;
    FY_TRY(build(machine, 0, err));
    double seconds;
    FY_TRY(make_kernel_bound(&jobs[best], &seconds, err));
    for (size_t d = 0; d < count; d++)
        if (d != best)
            FY_TRY(shorten_if_slow(&jobs[d], seconds, err));
    for (size_t untimed = FY_BENCH_CALLS_TO_SHARE; untimed--;)
        FY_TRY(fy_run_checked(&jobs[count].work, &seconds, err));
    FY_TRY(fy_time_cases(cases, count + 1, run->repeats, err));
    report(run->row, jobs, cases, count);
    return FERRY_OK;
}

ferry_status fy_bench_devices(const struct fy_scenario_run *run, ferry_error *err) {
    struct machine machine = {.count = 1, .devices = {run->kernels->dev}};
    size_t bytes = run->row->bytes;
    ferry_status status = FERRY_OK;
    if (!machine.devices[0]->caps.workarounds.needs_one_thread)
        status = open_others(&machine, err);
    if (status == FERRY_OK && machine.count == 1) {
        run->row->skipped = "it needs two devices that can share a flow, and there is one";
    } else if (status == FERRY_OK) {
        struct fy_checked_work work = {
            "the flow", run_job, NULL, run->kernels, fy_pages_alloc(bytes), fy_pages_alloc(bytes), bytes, 1};
        status = measure(&machine, run, work, err);
        fy_aligned_free(work.in);
        fy_aligned_free(work.out);
    }
    for (size_t d = 0; d < machine.count; d++) {
        if (machine.kernels[d])
            machine.devices[d]->cl->clReleaseKernel(machine.kernels[d]);
        if (d)
            ferry_close(&machine.devices[d]);
    }
    return status;
}
