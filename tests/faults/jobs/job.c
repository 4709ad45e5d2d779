/* What the jobs share: data, the kernel, choices and clean-up. */
#include "job.h"

#include "buffer/strategy.h"
#include "measure/random_data.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOISE_SLACK_BYTES (256 * KiB)
enum { GUARD_BYTES = 128, ITEM_BYTES = 16, GROUP_SIZE = 64 };

const struct job_kind job_kinds[JOB_KINDS] = {
    {"line", move_line, 300},
    {"box", move_box, 80},
    {"allocate", allocate, 200},
    {"buffer", hand_over, 150},
    {"batch", hand_over_batch, 60},
    {"adopt", adopt, 50},
    {"dma-buf", use_dma_buf, 10},
    {"call", call, 80},
    {"pipeline", run_pipeline, 25},
    {"stream", stream, 15},
    {"simulate", simulate, 26},
    {"device", open_device, 3},
    {"tune", tune, 1},
    {"copy", copy_across, 2},
    {"event", move_with_event, 30},
    {"image", use_image, 10},
    {"devices", share_flow, 3},
};

/* ---- Data ---- */

static uint8_t *noise_start;
static size_t noise_bytes;

void make_noise(size_t largest_bytes) {
    noise_bytes = fy_round_up(largest_bytes, NOISE_SLACK_BYTES) + 2 * NOISE_SLACK_BYTES;
    size_t all_bytes = (MOST_ADDED + 1) * noise_bytes;
    noise_start = mmap(NULL, all_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(noise_start != MAP_FAILED, "no memory for the noise");
    fy_random_data_fill(noise_start, noise_bytes, 1);
    typedef uint8_t lanes __attribute__((vector_size(16)));
    for (size_t i = noise_bytes; i < all_bytes; i += sizeof(lanes))
        *(lanes *)(noise_start + i) = *(lanes *)(noise_start + i - noise_bytes) + 1;
    mprotect(noise_start, all_bytes, PROT_READ);
}

const uint8_t *plus(const uint8_t *noise, size_t added) {
    return noise + added * noise_bytes;
}

size_t below(struct job *job, size_t limit) {
    job->random = job->random * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (job->random ^ job->random >> 29) * 0xBF58476D1CE4E5B9U;
    return (size_t)((mixed >> 32) % limit);
}

/* Each fourfold step in size is four times as rare, so that every scale gets about the same time. */
size_t any_size(struct job *job) {
    size_t most = fy_max(4 * KiB, job->least_bytes);
    while (most < job->most_bytes && !below(job, 4))
        most *= 4;
    size_t bytes = job->least_bytes + below(job, fy_min(most, job->most_bytes) - job->least_bytes + 1);
    size_t pages = bytes - bytes % fy_page_bytes();
    return pages >= job->least_bytes && below(job, 2) ? pages : bytes;
}

const char *any_strategy(struct job *job) {
    return fy_strategy_name((enum fy_strategy)below(job, FY_AUTO + 1));
}

const uint8_t *any_noise(struct job *job) {
    return noise_start + below(job, NOISE_SLACK_BYTES);
}

static void *map_new_file(size_t bytes, int sharing) {
    int file = open(scratch_folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && ftruncate(file, (off_t)bytes) == 0, "cannot make a file: %m");
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing, file, 0);
    close(file);
    return pages == MAP_FAILED ? NULL : pages;
}

ferry_status new_array(struct job *job, size_t bytes, const uint8_t *contents, uint8_t **array) {
    REQUIRE(job->things.array_count < MOST_THINGS, "too many arrays");
    size_t lead = job->origin != FROM_FERRY && below(job, 3) ? fy_page_bytes() : GUARD_BYTES + below(job, GUARD_BYTES);
    struct host_array made = {.block_bytes = lead + bytes + GUARD_BYTES, .bytes = bytes, .origin = job->origin};
    if (made.origin == FROM_ANYWHERE)
        made.origin = below(job, 4) ? FROM_MALLOC : FROM_FERRY;
    if (made.origin == FROM_FILE)
        made.block = map_new_file(made.block_bytes, below(job, 2) ? MAP_SHARED : MAP_PRIVATE);
    else if (made.origin == FROM_MALLOC)
        made.block = valloc(made.block_bytes);
    else if (!(made.block = ferry_alloc(job->dev, made.block_bytes, &err)))
        return (ferry_status)err.status;
    REQUIRE(made.block, "out of memory");
    *array = made.data = made.block + lead;
    memcpy(made.data - GUARD_BYTES, noise_start, GUARD_BYTES);
    memcpy(made.data, contents ? contents : plus(any_noise(job), MOST_ADDED), bytes);
    memcpy(made.data + bytes, noise_start, GUARD_BYTES);
    job->things.arrays[job->things.array_count++] = made;
    return FERRY_OK;
}

ferry_status new_input(struct job *job, size_t bytes, const uint8_t *contents, uint8_t **array) {
    FY_TRY(new_array(job, bytes, contents, array));
    struct host_array *made = &job->things.arrays[job->things.array_count - 1];
    made->must_hold = contents;
    if (made->origin == FROM_FILE)
        mprotect(made->block, made->block_bytes, PROT_READ);
    return FERRY_OK;
}

/* ---- Devices ---- */

/* Without the pin cache, which would start threads that last as long as the process. */
ferry_status open_second_device(struct job *job, struct ferry_open_params params) {
    params.profile = "none";
    params.pin_cache_bytes = 1;
    params.log = job->log;
    return ferry_open(&params, &job->things.own_device, &err);
}

void force_route(ferry_device *dev, enum fy_route route) {
    if (route != FY_ROUTE_DIRECT)
        dev->engine->pins.limit_bytes = 0;
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        dev->profile.stage_min_bytes[direction] = route == FY_ROUTE_STAGED ? 0 : FY_NEVER;
        dev->profile.map_copy_min_bytes[direction] = route == FY_ROUTE_MAPPED ? 0 : FY_NEVER;
    }
}

cl_program build_program(const ferry_device *dev) {
    const char *source =
        "kernel void add_one(global const uchar *in, uint from, global uchar *out, uint to, uint bytes) {\n"
        "    size_t i = get_global_id(0) * 16;\n"
        "    if (i + 16 <= bytes)\n"
        "        vstore16(vload16(0, in + from + i) + (uchar)1, 0, out + to + i);\n"
        "    else\n"
        "        for (; i < bytes; i++)\n"
        "            out[to + i] = in[from + i] + 1;\n"
        "}\n";
    cl_program program = clCreateProgramWithSource(ferry_cl_context(dev), 1, &source, NULL, NULL);
    CL(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return program;
}

void add_one(struct job *job, cl_mem in, size_t in_offset, cl_mem out, size_t out_offset, size_t bytes) {
    size_t items = fy_round_up(fy_divide_up(bytes, ITEM_BYTES), GROUP_SIZE);
    CL(clSetKernelArg(job->kernel, 0, sizeof(cl_mem), &in));
    CL(clSetKernelArg(job->kernel, 1, sizeof(cl_uint), &(cl_uint){(cl_uint)in_offset}));
    CL(clSetKernelArg(job->kernel, 2, sizeof(cl_mem), &out));
    CL(clSetKernelArg(job->kernel, 3, sizeof(cl_uint), &(cl_uint){(cl_uint)out_offset}));
    CL(clSetKernelArg(job->kernel, 4, sizeof(cl_uint), &(cl_uint){(cl_uint)bytes}));
    CL(clEnqueueNDRangeKernel(ferry_cl_queue(job->dev), job->kernel, 1, NULL, &items, &(size_t){GROUP_SIZE}, 0, NULL,
                              NULL));
}

/* ---- Running ---- */

const struct job_kind *any_kind(struct job *job) {
    unsigned total = 0;
    for (size_t i = 0; i < JOB_KINDS; i++)
        total += job_kinds[i].weight;
    const struct job_kind *kind = job_kinds;
    for (size_t left = below(job, total); left >= kind->weight; kind++)
        left -= kind->weight;
    return kind;
}

static void end_array(const struct host_array *array) {
    SAME(array->data - GUARD_BYTES, noise_start, GUARD_BYTES);
    SAME(array->data + array->bytes, noise_start, GUARD_BYTES);
    if (array->must_hold)
        REQUIRE(!memcmp(array->data, array->must_hold, array->bytes), "an input has changed");
    if (array->origin == FROM_FERRY)
        OK(ferry_free(array->block, &err));
    else if (array->origin == FROM_FILE)
        munmap(array->block, array->block_bytes);
    else
        free(array->block);
}

/* A device of the job's own goes first, since its children have to keep it alive. */
static void end_things(struct job_things *things) {
    ferry_close(&things->own_device);
    ferry_pipeline_destroy(&things->pipeline);
    ferry_snapshot_destroy(&things->snapshot);
    for (size_t i = 0; i < MOST_THINGS; i++)
        (i % 2 ? ferry_buffer_discard : ferry_buffer_destroy)(&things->buffers[i]);
    for (size_t i = 0; i < things->array_count; i++)
        end_array(&things->arrays[i]);
    if (things->descriptor)
        close(things->descriptor);
    if (things->mem)
        CL(clReleaseMemObject(things->mem));
    if (things->event)
        CL(clReleaseEvent(things->event));
}

void run_job(struct job *job, const struct job_kind *kind, uint64_t seed) {
    struct job own = *job;
    doing = kind->name;
    doing_seed = own.random = seed;
    kind->run(&own);
    end_things(&own.things);
}
