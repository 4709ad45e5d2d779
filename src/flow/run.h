/* One run of a plan: where each array lives, and the slots that its bands rotate through. */
#pragma once

#include "buffer/buffer.h"
#include "flow/plan.h"
#include "transfer/engine.h"

enum fy_place {
    /* For the whole run. */
    FY_IN_CALLERS_MEMORY, /* only CPU stages use it */
    FY_IN_CALLERS_BUFFER,
    FY_LENT,   /* kernels work on the caller's memory */
    FY_COPIED, /* in device memory, moved before the first band and after the last */

    /* A cl_mem for each slot, since one mapping makes a whole buffer mapped. */
    FY_IN_WINDOWS, /* each slot adopts its band of the caller's memory */
    FY_IN_SLOTS,
};

struct fy_placement {
    enum fy_place place;
    char *data; /* the caller's memory, or the host side of the caller's buffer */
    cl_mem mem;
    enum fy_strategy lending; /* if kernels work on the caller's memory: shared or import, until it is refused */
    ferry_buffer *lent;
    struct fy_block block;
    struct fy_transfer transfer; /* the latest of a copied array */
    size_t slot_bytes;
    bool is_streamed; /* a buffer whose bands move from and to its host side, if there are several */
    bool loads_directly, stores_directly; /* between `data` and the slot's cl_mem, past the slot's host side */
};

/* One array's part of a slot. */
struct fy_cell {
    ferry_buffer *buffer;
    char *host; /* the first row that the band holds, while the host has it */
    struct fy_span span;
    struct fy_task task;
    struct ferry_view view;
};

struct fy_slot {
    struct fy_run *run;
    struct fy_band_shape shape;
    struct ferry_band band;
    const struct ferry_view *views[FY_MOST_ARRAYS];
    struct fy_cell *cells;
    size_t step;

    /* What has to end before the next step: at most one of the three. */
    ferry_ticket *ticket;
    struct fy_stage_thread *thread;
    bool is_copying;
    uint64_t waiting_since;

    ferry_ticket *uploads; /* the queue waits for these, so the host need not */
    bool is_on_device;     /* kernels of this band may be running */
};

/* Arrays whose memory kernels cannot work on after all, a bit for each. */
struct fy_unshared {
    uint32_t taken;   /* a buffer or another flow has adopted it */
    uint32_t refused; /* by the driver, as read-only pages are */
};

#define FY_REFUSED_MEMORY "the driver refused the caller's memory; the device's last fallback says why"

struct fy_run {
    ferry_device *dev;
    const struct fy_plan *plan;
    enum fy_strategy strategy;
    struct ferry_flow_info info;
    struct fy_placement placements[FY_MOST_ARRAYS];
    struct fy_unshared unshared;
    struct fy_host_range *claims[FY_MOST_ARRAYS];
    bool has_cpu_stage;
    bool has_awaited_queue; /* since loading began, so the caller's earlier commands have filled the inputs */
    bool is_straight;       /* one band of device stages on whole arrays, which needs no scheduler */

    struct fy_slot *slots;                           /* band n uses slot n % depth */
    struct fy_stage_thread *threads[FY_MOST_STAGES]; /* each starts with its stage's first band */
    size_t started, finished;                        /* bands */
    size_t entered[FY_MOST_STAGES];                  /* how many bands each stage has had */
    uint64_t clock;
};

/* ---- layout.c ---- */

/* Settles the strategy, the band size, the depth and each array's place. Allocates nothing. */
ferry_status fy_run_lay_out(ferry_device *dev, const struct fy_plan *plan, struct fy_unshared unshared,
                            struct fy_run *run, ferry_error *err);

/* What adopting these bytes of the array would ask for. */
struct fy_request fy_request_for(const struct fy_run *run, const struct fy_array *array, size_t offset, size_t bytes);

/* ---- sharing.c: kernels that work on the caller's own memory ---- */

/* Lays the run out, claims the memory that it shares, and lends the driver the arrays in the place FY_LENT. An array
 * that cannot be claimed or lent gets another place. */
ferry_status fy_run_share(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err);

/* Undoes that. No command may be using the lent arrays. */
void fy_run_unshare(struct fy_run *run);

/* Makes or rebinds the buffer through which kernels work on one band of the caller's array. */
ferry_status fy_window_open(struct fy_run *run, size_t index, char *start, size_t bytes, ferry_buffer **buffer,
                            ferry_error *err);

/* ---- run.c ---- */

/* Counts what a buffer of the run has copied, and ends it. Accepts an empty handle. */
void fy_run_retire(struct fy_run *run, ferry_buffer **buffer);

/* Lays the run out, allocates it and loads what is used whole. It needs ending even if this fails. */
ferry_status fy_run_begin(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err);

/* Brings what is used whole back to the caller, and waits for the queue. */
ferry_status fy_run_store(struct fy_run *run, ferry_error *err);

/* After fy_run_store, takes the accumulators from the caller again. */
ferry_status fy_run_resume(struct fy_run *run, ferry_error *err);

/* Before a device stage of a stream: the caller may have taken an accumulator's buffer to the host since the last. */
ferry_status fy_run_reclaim(struct fy_run *run, const struct fy_stage *stage, ferry_error *err);

/* Starts nothing more, and waits for the threads and transfers that are under way. */
void fy_run_drain(struct fy_run *run);

/* Waits for whatever is in flight, and frees everything but `info`. `is_quiet` promises that the queue is idle. */
void fy_run_end(struct fy_run *run, bool is_quiet);

/* Begin, store and end, with every band between. Call it under fy_with_cleanup, with fy_run_end in the cleanup. */
ferry_status fy_run_bands(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err);

/* The same with that cleanup, for a run that the caller does not keep. */
ferry_status fy_run_plan(ferry_device *dev, const struct fy_plan *plan, struct ferry_flow_info *info, ferry_error *err);

/* Rows of the caller's array, packed at `offset` of `mem`. */
struct fy_span fy_rows_span(const struct fy_run *run, size_t index, enum fy_direction direction, struct fy_rows rows,
                            cl_mem mem, size_t offset);

/* ---- copied.c: an array in the place FY_COPIED ---- */

ferry_status fy_copied_load(struct fy_run *run, size_t index, ferry_error *err);

/* Enqueues the download, and with `is_last` waits for the queue. Once that has been waited for, fy_copied_deliver puts
 * the results in place. */
ferry_status fy_copied_store(struct fy_run *run, size_t index, bool is_last, ferry_error *err);

/* These two accept an array in any place. */
void fy_copied_deliver(struct fy_run *run, size_t index);
void fy_copied_release(struct fy_run *run, size_t index);

/* ---- moves.c: each may leave the slot something to wait for ---- */

ferry_status fy_slot_load(struct fy_slot *slot, ferry_error *err);
ferry_status fy_slot_move_to_device(struct fy_slot *slot, size_t first, ferry_error *err);
ferry_status fy_slot_move_to_host(struct fy_slot *slot, size_t stage, ferry_error *err);
void fy_slot_copy_out(struct fy_slot *slot);

/* Of an array's rows where stages see them. */
size_t fy_pitch_of(const struct fy_run *run, size_t index);

/* ---- steps.c: what a band goes through ---- */

void fy_band_begin(struct fy_slot *slot, size_t index);
bool fy_band_is_done(const struct fy_slot *slot);

/* The stage that the next step runs, or NULL if that step moves data. */
const struct fy_stage *fy_band_next_stage(const struct fy_slot *slot);

/* False while an earlier band has yet to enter the stage that is next for this one. */
bool fy_band_has_its_turn(const struct fy_slot *slot);

/* Takes the next step, which may leave something to wait for. */
ferry_status fy_band_step(struct fy_slot *slot, ferry_error *err);

/* Calls a stage on this thread. */
ferry_status fy_band_run_stage(struct fy_slot *slot, size_t stage, ferry_error *err);

/* Calls the program's function, under fy_with_cleanup, and returns its result. */
int fy_call_stage(const struct fy_slot *slot, size_t stage);

/* FERRY_FAILED, with a sentence in which the stage did `what` on this band. */
ferry_status fy_stage_failure(const struct fy_slot *slot, size_t stage, const char *what, ferry_error *err);

/* Turns a stage's own result into a status. */
ferry_status fy_stage_status(const struct fy_slot *slot, size_t stage, int result, ferry_error *err);

/* Names the band and its stage in `err` if `status` is a failure, and returns it. */
ferry_status fy_band_blame(const struct fy_slot *slot, ferry_status status, ferry_error *err);

/* The stage of the step that was taken last. */
size_t fy_band_latest_stage(const struct fy_slot *slot);

/* Points the band's views at the host side of a stream's inputs or outputs. */
void fy_band_show(struct fy_slot *slot, enum fy_direction direction);

/* ---- stage_thread.c ---- */

/* Passes the band to the stage's thread, and sets `slot->thread`. Fails only if the thread cannot start. */
ferry_status fy_stage_thread_send(struct fy_slot *slot, size_t stage, ferry_error *err);
bool fy_stage_thread_is_done(const struct fy_slot *slot);

/* Clears `slot->thread`. Fails if the stage has, on this band or an earlier one. */
ferry_status fy_stage_thread_wait(struct fy_slot *slot, ferry_error *err);

/* Waits for the calls that are running, and drops the bands that were to follow. */
void fy_stage_threads_stop(struct fy_run *run);

bool fy_is_stage_thread_of(const struct fy_plan *plan);

/* ---- schedule.c: which band goes next ---- */

static inline struct fy_slot *fy_slot_of(const struct fy_run *run, size_t band) {
    return &run->slots[band % run->info.depth];
}

/* Takes the steps that need no wait, with at most one CPU stage among them. */
ferry_status fy_schedule_advance(struct fy_run *run, bool *has_moved, ferry_error *err);

/* Advances, or if no band can, waits for one. */
ferry_status fy_schedule_step(struct fy_run *run, ferry_error *err);

/* Waits for what the slot has under way, and reports how it went. */
ferry_status fy_slot_settle(struct fy_slot *slot, ferry_error *err);
