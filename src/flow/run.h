/* One run of a plan: where each array lives, and the slots that its bands rotate through. Everything here belongs to
 * one thread, the caller's or a device's, except that a stage's thread reads the slots that it has been sent.
 *
 * The sections follow the files, each of which calls only those before it. */
#pragma once

#include "buffer/buffer.h"
#include "flow/plan.h"
#include "transfer/engine.h"

enum fy_place {
    /* For the whole run. */
    FY_IN_CALLERS_MEMORY, /* only CPU stages use it */
    FY_IN_CALLERS_BUFFER,
    FY_LENT_WHOLE,   /* kernels work on the caller's memory */
    FY_COPIED_WHOLE, /* in device memory, moved before the first band and after the last */

    /* A cl_mem for each slot, since one mapping makes a whole buffer mapped. */
    FY_LENT_BANDS, /* each slot adopts its band of the caller's memory */
    FY_IN_SLOTS,   /* each slot has memory of its own */
};

struct fy_placement {
    enum fy_place place;
    char *data;                /* the caller's memory, or the host side of the caller's buffer */
    cl_mem mem;                /* of an array that is used whole */
    size_t slot_bytes;         /* of each copy on the device */
    struct fy_image image;     /* of each such copy */
    struct fy_host_range *pin; /* a hold on `data`, if that is pinned */

    /* Lent. */
    enum fy_strategy lending;          /* shared or import, until the driver refuses */
    struct fy_host_range *reservation; /* keeps buffers and other flows from adopting the memory */
    ferry_buffer *lent;                /* if whole */

    /* Copied whole. */
    bool is_in_host_memory; /* small: the caller copies it, and kernels reach the copy across the bus */
    struct fy_block block;
    struct fy_transfer transfer; /* the latest */

    /* In slots. */
    bool is_streamed;                     /* see fy_buffer_streaming_side */
    bool loads_directly, stores_directly; /* between `data` and the slot's cl_mem, without the slot's host side */
};

/* One array's part of a slot. */
struct fy_slot_array {
    ferry_buffer *buffer; /* NULL for an array that is used whole */
    char *host;           /* the first row that the band holds, while the host has it */
    size_t bytes;         /* of a stream's item, if that has fewer than its rows hold; else 0 */
    struct fy_span span;
    struct fy_task task; /* of the copy workers */
    struct ferry_view view;
};

/* A band is loaded; then for each stage moved to its side and run; then moved to the host and copied out. */
enum fy_step { FY_STEP_LOAD, FY_STEP_MOVE, FY_STEP_RUN, FY_STEP_COPY_OUT, FY_STEP_DONE };

struct fy_slot {
    struct fy_run *run;
    struct fy_band_shape shape;
    struct ferry_band band;
    const struct ferry_view *views[FY_MOST_ARRAYS];
    struct fy_slot_array *arrays;
    size_t number;     /* counts the run's own bands, where `band.index` counts those of all devices */
    enum fy_step step; /* the next one */
    size_t stage;      /* the next to run; the plan's count once all have */

    /* What has to end before the next step: at most one of the three. */
    ferry_ticket *ticket;
    bool is_sent; /* to the queue of the stage before `stage` */
    bool is_copying;
    uint64_t waiting_since;    /* by the run's `steps` */
    struct fy_slot *next_sent; /* guarded by the stage queues' lock */

    ferry_ticket *uploads; /* the queue waits for these, so the host need not */
    bool is_on_device;     /* kernels of this band may be running */
};

/* Arrays that turned out not to be lendable, a bit for each. */
struct fy_unshared {
    uint32_t taken;   /* a buffer or another flow has adopted the memory */
    uint32_t refused; /* by the driver, as read-only pages are */
};

#define FY_REFUSED_MEMORY "the driver refused the caller's memory; the device's last fallback says why"

struct fy_run {
    ferry_device *dev;
    const struct fy_plan *plan;
    enum fy_strategy strategy;
    struct ferry_flow_info info;
    struct fy_unshared unshared;
    uint32_t pinned_once; /* a bit for each array that the run has to evict from the pin cache */
    bool has_cpu_stage;
    bool has_finished_queue; /* since fy_whole_load began, so the caller's earlier commands have filled the inputs */
    bool skips_scheduler;    /* one band of device stages on whole arrays */

    struct fy_slot *slots;          /* its band number n uses slot n % depth */
    struct fy_stage_queues *queues; /* the plan's, or else its own from the first band of a threaded stage on */
    size_t started, finished;       /* bands */
    size_t failed;                  /* the band that the schedule's latest failure came from */
    bool has_cpu_stage_failed;      /* and not the device */
    size_t entered[FY_MOST_STAGES]; /* how many bands each stage has had */
    uint64_t steps;                 /* taken by all bands */

    /* Last, since only those of the plan's arrays are set: clearing all would cost a small call 2%. */
    struct fy_placement placements[FY_MOST_ARRAYS];
    /* Spares a small call an allocation, which would cost it 1%. */
    struct {
        struct fy_slot slot;
        struct fy_slot_array arrays[4];
    } room_for_slots;
};

static inline struct fy_slot *fy_slot_of(const struct fy_run *run, size_t band) {
    return &run->slots[band % run->info.depth];
}

/* A lone band has nothing to overlap with. */
static inline bool fy_is_one_band(const struct fy_run *run) {
    return run->info.bands == 1 && !run->plan->is_stream && !fy_has_several_devices(run->plan);
}

/* Where a band's or an item's rows are counted from, in memory that starts at `data`. */
static inline char *fy_item_data(const struct fy_plan *plan, size_t index, char *data, size_t item) {
    size_t stride = plan->arrays[index].item_stride;
    return stride ? data + item % plan->depth * stride : data;
}

/* ---- layout.c: decides, and allocates nothing. Here and below, `index` is an array's. ---- */

/* Starts `run` afresh, with the strategy, the band size, the depth and each array's place. */
ferry_status fy_run_lay_out(ferry_device *dev, const struct fy_plan *plan, struct fy_unshared unshared,
                            struct fy_run *run, ferry_error *err);

/* The least multiple of the plan's granule that lets every band start well enough aligned to be lent. */
size_t fy_aligned_granule(const struct fy_run *run);

/* The first or the last stage that uses the array. There must be one. */
const struct fy_stage *fy_find_user(const struct fy_plan *plan, size_t index, bool last);

/* The request for a buffer that adopts these bytes of the array. */
struct fy_request fy_request_for(const struct fy_run *run, size_t index, size_t offset, size_t bytes);

/* The pitch of the array as stages see it. */
size_t fy_pitch_of(const struct fy_run *run, size_t index);

/* A transfer of rows of the caller's array, which are packed from `offset` of `mem` on. */
struct fy_span fy_rows_span(const struct fy_run *run, size_t index, enum fy_direction direction, struct fy_rows rows,
                            cl_mem mem, size_t offset);

/* ---- sharing.c: kernels that work on the caller's own memory ---- */

/* Lays the run out, reserves the memory that it lends, and lends what is FY_LENT_WHOLE. An array for which either fails
 * gets another place. No command may be using the memory when it is unshared. */
ferry_status fy_run_share(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err);
void fy_run_unshare(struct fy_run *run);

/* Makes or rebinds the slot's buffer for an array in FY_LENT_BANDS, over the first `bytes` of its band. */
ferry_status fy_slot_lend(struct fy_slot *slot, size_t index, size_t bytes, ferry_error *err);

/* Adds what a buffer of the run has copied to `info`, and discards it. Accepts an empty handle. */
void fy_run_discard_buffer(struct fy_run *run, ferry_buffer **buffer);

/* ---- whole_arrays.c: what happens to an array before the first band and after the last ---- */

/* Takes the contents of `arrays`, a bit for each, from the caller. It may be repeated. */
ferry_status fy_whole_load(struct fy_run *run, uint32_t arrays, ferry_error *err);

/* Brings the results back to the caller, and waits for the queue. */
ferry_status fy_whole_store(struct fy_run *run, ferry_error *err);
void fy_whole_release(struct fy_run *run);

/* ---- moves.c: a band's data. Each may leave the slot something to wait for. ---- */

ferry_status fy_slot_load(struct fy_slot *slot, ferry_error *err);

/* To the side of the next stage, or after the last one to the host. */
ferry_status fy_slot_move(struct fy_slot *slot, ferry_error *err);
void fy_slot_copy_out(struct fy_slot *slot);

/* ---- stage.c: what the program's code sees ---- */

/* Sets `band` and its views for a stage, or to the host side of a stream's inputs or outputs. */
void fy_set_stage_views(struct fy_slot *slot, size_t stage);
void fy_set_item_views(struct fy_slot *slot, enum fy_direction direction);

/* Whether an item shows the array: at acquire (FY_TO_DEVICE), or at collect. */
static inline bool fy_item_shows(const struct fy_array *array, enum fy_direction direction) {
    return fy_is_banded(array) && (direction == FY_TO_DEVICE ? fy_is_loaded(array) : fy_is_stored(array));
}

/* Calls the program's function with those views, on a thread of ours, where an exception is a failure. */
ferry_status fy_stage_call_catching(const struct fy_slot *slot, size_t stage, ferry_error *err);

/* The same on the run's own thread, under fy_with_cleanup. It catches only in a device stage of several devices. */
ferry_status fy_stage_call(const struct fy_slot *slot, size_t stage, ferry_error *err);

/* Sets `err` to a sentence in which the stage did `what` on this band. */
void fy_stage_error(const struct fy_slot *slot, size_t stage, const char *what, ferry_error *err);

/* ---- stage_queue.c: CPU stages that run on another thread than their band's ---- */

struct fy_stage_queue {
    struct fy_stage_queues *all;
    struct fy_slot *sent;    /* a list, in no order */
    struct fy_slot *running; /* not in that list */
    size_t next_band;
    bool has_thread; /* else the caller serves it */
    fy_thread thread;
};

struct fy_stage_queues {
    const struct fy_plan *plan; /* the pipeline's own */
    fy_mutex lock;              /* guards what follows */
    fy_cond changed;
    size_t lost_band;  /* the first that no stage will get, after a failure or a stop. Else SIZE_MAX */
    ferry_error error; /* of the first failure */
    struct fy_stage_queue stages[FY_MOST_STAGES];
};

void fy_stage_queues_init(struct fy_stage_queues *queues, const struct fy_plan *plan);

/* Drops the bands that were to follow, and waits for the stages that are running on threads. */
void fy_stage_queues_stop(struct fy_stage_queues *queues);
void fy_stage_queues_destroy(struct fy_stage_queues *queues);

/* Gives the stage a thread, unless it has one. Its bands start at `first_band`. */
ferry_status fy_stage_thread_start(struct fy_stage_queues *queues, size_t stage, size_t first_band, ferry_error *err);

/* With the lock held. The first gives up the bands from this one on. The second runs one band of a stage that has no
 * thread, and tells whether there was one; call it only under fy_with_cleanup. */
void fy_stage_queues_fail(struct fy_stage_queues *queues, size_t band, const ferry_error *cause);
bool fy_stage_queues_serve(struct fy_stage_queues *queues);

/* For the stage before `slot->stage`. Waiting fails if the band is lost. It and withdrawing clear `is_sent`. */
void fy_slot_send(struct fy_slot *slot);
bool fy_slot_is_served(const struct fy_slot *slot);
ferry_status fy_slot_wait_until_served(struct fy_slot *slot, ferry_error *err);
void fy_slot_withdraw(struct fy_slot *slot);

/* ---- schedule.c: which band takes which step next ---- */

/* Puts the run's next band in its slot, for the caller to count in `started`. `index` is the one that stages see. */
struct fy_slot *fy_band_begin(struct fy_run *run, size_t index, struct fy_rows rows);

/* Shortens a stream's item, before it moves to any stage. */
void fy_band_resize(struct fy_slot *slot, const struct fy_item_size *size);
bool fy_band_is_done(const struct fy_slot *slot);

/* Takes the next step, which may leave something to wait for. */
ferry_status fy_band_step(struct fy_slot *slot, ferry_error *err);

/* Takes the steps that need no wait, with at most one CPU stage among them. */
ferry_status fy_schedule_advance(struct fy_run *run, bool *has_moved, ferry_error *err);

/* Advances, or if no band can, waits for one. */
ferry_status fy_schedule_step(struct fy_run *run, ferry_error *err);

/* Starts nothing more, and waits for the threads and transfers that are under way. */
void fy_schedule_drain(struct fy_run *run);

/* ---- run.c ---- */

/* Lays the run out, allocates it and loads what is used whole. It needs ending even if this fails. */
ferry_status fy_run_begin(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err);

/* Waits for whatever is in flight, and frees everything but `info`. `is_idle` promises that the queue is. */
void fy_run_end(struct fy_run *run, bool is_idle);

/* `info`, with what the slots of a run that has not ended have copied so far. */
struct ferry_flow_info fy_run_info(const struct fy_run *run);

/* Begin, every band, store and end. Call it under fy_with_cleanup, with fy_run_end in the cleanup. A cleanup must do
 * nothing if fy_is_forked: the child of a fork has none of the threads that it would wait for. */
ferry_status fy_run_bands(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err);
