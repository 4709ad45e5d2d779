/* Jobs are short uses of the public interface, on random data and with every result checked. The soak runs them side by
 * side, and the sweeps run them with a fault in each place. A seed settles all of a job's choices. */
#pragma once

#include "../../support/routes.h"
#include "../check.h"

/* ---- Data ---- */

enum { MOST_ADDED = 4 };

/* Makes the read-only noise that all data is cut from. */
void make_noise(size_t largest_bytes);

/* What `noise` becomes when the kernel has run over it `added` times. */
const uint8_t *plus(const uint8_t *noise, size_t added);

/* ---- Devices ---- */

/* Makes every transfer that can take the route take it. */
void force_route(ferry_device *dev, enum fy_route route);

cl_program build_program(const ferry_device *dev);

/* ---- Jobs ---- */

enum { MOST_THINGS = 8 };

enum origin { FROM_ANYWHERE, FROM_MALLOC, FROM_FERRY, FROM_FILE };

struct job {
    /* Set by whoever runs it. */
    ferry_device *dev;
    cl_kernel kernel;
    size_t least_bytes, most_bytes;
    enum origin origin;                     /* of its arrays; with FROM_FILE its inputs are read-only */
    ferry_log_fn *log;                      /* for a device that it opens */
    bool (*may_retry)(ferry_status status); /* hears of each failure; without it, one is fatal */

    uint64_t random;
    /* What it has made, which is ended for it however far it got. */
    struct job_things {
        ferry_device *own_device;
        ferry_buffer *buffers[MOST_THINGS];
        ferry_pipeline *pipeline;
        ferry_snapshot *snapshot;
        cl_mem mem;
        cl_event event;
        int descriptor;
        size_t array_count;
        struct host_array {
            uint8_t *block, *data;
            size_t block_bytes, bytes;
            const uint8_t *must_hold;
            enum origin origin;
        } arrays[MOST_THINGS];
    } things;
};

struct job_kind {
    const char *name;
    void (*run)(struct job *job);
    unsigned weight; /* its share of a mix */
};

enum { JOB_KINDS = 17 };
extern const struct job_kind job_kinds[JOB_KINDS];

const struct job_kind *any_kind(struct job *job);
void run_job(struct job *job, const struct job_kind *kind, uint64_t seed);

/* ---- For the jobs themselves ---- */

void move_line(struct job *job), move_box(struct job *job), allocate(struct job *job), open_device(struct job *job);
void hand_over(struct job *job), hand_over_batch(struct job *job), adopt(struct job *job), simulate(struct job *job);
void use_dma_buf(struct job *job), copy_across(struct job *job), move_with_event(struct job *job),
    use_image(struct job *job);
void call(struct job *job), run_pipeline(struct job *job), stream(struct job *job), tune(struct job *job);
void share_flow(struct job *job);

/* Repeats a call that fails for as long as that is allowed, and then leaves the job. */
#define STEP(call)                                                                \
    for (ferry_status status_; err.status = 0, (status_ = (call)) != FERRY_OK;) { \
        REQUIRE(job->may_retry, "%s: %s", #call, err.text);                       \
        if (!job->may_retry(status_))                                             \
            return;                                                               \
    }

size_t below(struct job *job, size_t limit);
size_t any_size(struct job *job);
const char *any_strategy(struct job *job);
const uint8_t *any_noise(struct job *job);
ferry_status open_second_device(struct job *job, struct ferry_open_params params);

/* Memory of any origin and alignment, between guards. It starts as a copy of `contents`, if that is given. */
ferry_status new_array(struct job *job, size_t bytes, const uint8_t *contents, uint8_t **array);

/* The same, and it has to be unchanged when the job ends. */
ferry_status new_input(struct job *job, size_t bytes, const uint8_t *contents, uint8_t **array);

/* Enqueues out = in + 1, byte by byte. */
void add_one(struct job *job, cl_mem in, size_t in_offset, cl_mem out, size_t out_offset, size_t bytes);
