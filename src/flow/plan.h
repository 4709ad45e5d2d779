/* A flow (a call, a pipeline or a stream) cuts its arrays into bands of rows, and takes each band through its stages.
 * Its plan is the checked params, and the rows that each band needs. Nothing here touches a device. */
#pragma once

#include "buffer/strategy.h"

enum { FY_MOST_ARRAYS = 32, FY_MOST_STAGES = 16, FY_MOST_DEPTH = 64, FY_LABEL_BYTES = 48 };

struct fy_rows {
    uint64_t first, end;
};

struct fy_array {
    char label[FY_LABEL_BYTES]; /* array 2 ("luma") */
    char *data;
    ferry_buffer *buffer;
    enum ferry_role role;
    size_t row_bytes, pitch, rows, halo, multiply, divide, type_bytes;
    size_t extent;           /* bytes from its first to its last */
    size_t item_stride;      /* in a stream on several devices: `data` has each item in flight, this far apart */
    struct fy_image image;   /* as high as all of its rows */
    bool on_host, on_device; /* where the stages that use it run */
    bool is_for_kernels_only;
    bool has_margin;       /* halos, its own or of later stages, make a band hold more than its own rows */
    bool overlaps_another; /* its extent overlaps another array's */
};

struct fy_stage {
    char label[FY_LABEL_BYTES];
    ferry_stage_fn *run;
    void *user;
    uint32_t reads, writes, uses; /* a bit for each array; `uses` is either */
    bool on_device, is_threaded;
};

/* Each of several devices runs its own copy of the plan, in which this is set. One that runs alone is its copy's only
 * device. */
struct fy_share {
    struct fy_stage_queues *queues; /* where its CPU stages go */
    size_t device;                  /* its index */
    bool is_one_of_several;         /* also if it runs alone */
    size_t unit_rows;               /* every band starts at a multiple */
    uint32_t taken;                 /* a bit for each array that a buffer or another flow has adopted */
};

struct fy_plan {
    size_t rows;
    size_t granule;          /* bands are multiples of this many rows, so that each array has whole ones */
    size_t band_rows, depth; /* as given */
    enum fy_strategy strategy;
    char name[FY_TUNED_NAME_BYTES];
    bool is_stream;        /* the arrays have no memory: the caller fills each band, and collects it */
    bool may_import_gaps;  /* the params themselves ask for import, which promises that nothing uses the gaps */
    uint32_t accumulators; /* a bit for each array of that role */
    size_t array_count, stage_count, device_count;
    ferry_device *devices[FERRY_MOST_DEVICES];
    struct fy_share share;
    struct fy_array arrays[FY_MOST_ARRAYS];
    struct fy_stage stages[FY_MOST_STAGES];
};

ferry_status fy_plan_pipeline(ferry_device *dev, const struct ferry_pipeline_params *params, struct fy_plan *plan,
                              ferry_error *err);

/* `info` receives the params' field of that name. */
ferry_status fy_plan_call(ferry_device *dev, const struct ferry_call_params *params, struct fy_plan *plan,
                          struct ferry_flow_info **info, ferry_error *err);

/* How much of its slot a stream's item has. */
struct fy_item_size {
    size_t rows;
    size_t bytes[FY_MOST_ARRAYS]; /* 0: all of its rows */
};

ferry_status fy_plan_item(const struct fy_plan *plan, const struct ferry_submit_params *params,
                          struct fy_item_size *size, ferry_error *err);

static inline bool fy_has_several_devices(const struct fy_plan *plan) {
    return plan->device_count > 1;
}

/* A buffer can be rebound to less memory after it has been planned with. */
ferry_status fy_check_buffer_size(const struct fy_array *array, ferry_error *err);

/* Refuses outputs in read-only memory. Call just before a run: the memory may change till then. */
ferry_status fy_check_outputs(const struct fy_plan *plan, ferry_error *err);

static inline bool fy_is_banded(const struct fy_array *array) {
    return array->role != FERRY_TABLE && array->role != FERRY_ACCUMULATOR;
}

/* Whether there are bytes between its rows, which belong to someone else. */
static inline bool fy_has_gaps(const struct fy_array *array) {
    return array->rows * array->row_bytes < array->extent;
}

/* Whether the caller's contents go in, and whether results come back. */
static inline bool fy_is_loaded(const struct fy_array *array) {
    return array->role != FERRY_OUT && array->role != FERRY_SCRATCH;
}

static inline bool fy_is_stored(const struct fy_array *array) {
    return array->role == FERRY_OUT || array->role == FERRY_IN_OUT || array->role == FERRY_ACCUMULATOR;
}

/* Puts `prefix` before the sentence in `err` if `status` is a failure, and returns it. */
static inline ferry_status fy_prefixed(const char *prefix, ferry_status status, ferry_error *err) {
    if (status != FERRY_OK)
        fy_error_prefix(err, "%s", prefix);
    return status;
}

/* ---- geometry.c ---- */

/* One band, with the halos added up. */
struct fy_band_shape {
    uint64_t all_rows;                     /* of the flow, or of a stream's item */
    struct fy_rows own;                    /* of the flow */
    struct fy_rows stages[FY_MOST_STAGES]; /* of the flow: what each stage computes */
    struct fy_rows arrays[FY_MOST_ARRAYS]; /* of each array: what the band has to hold */
};

void fy_shape_band(const struct fy_plan *plan, struct fy_rows own, uint64_t all_rows, struct fy_band_shape *shape);

/* The same for a band that is far from both edges, and so as large as any. Only the counts of rows mean anything. */
void fy_shape_widest_band(const struct fy_plan *plan, size_t band_rows, struct fy_band_shape *shape);

/* The array's rows that correspond to the flow's. */
struct fy_rows fy_array_rows(const struct fy_array *array, struct fy_rows rows);

static inline size_t fy_row_count(struct fy_rows rows) {
    return (size_t)(rows.end - rows.first);
}

/* The most rows of the flow that halos add to a band, above and below together. */
size_t fy_margin_rows(const struct fy_plan *plan);

/* The bytes of all banded arrays for one row of the flow. */
double fy_flow_row_bytes(const struct fy_plan *plan);

/* The rows of the band that comes closest to that many bytes. */
size_t fy_band_rows_for(const struct fy_plan *plan, size_t band_bytes);
