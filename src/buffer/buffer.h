/* A buffer's state. A hand-over gives the host or the device access to a buffer, and a mechanism carries it out: in
 * place on one copy of the data, or by mirroring two. A buffer is used by one thread at a time. */
#pragma once

#include "buffer/ranges.h"
#include "buffer/strategy.h"
#include "memory/adoption.h"
#include "memory/heap.h"
#include "memory/pool.h"
#include "transfer/lanes.h"

/* A ferry_turn, checked: the side that gets a range, and what it will do there. */
struct fy_turn {
    enum fy_direction direction;
    ferry_access access;
    struct fy_range range;
};

/* What the turns of one hand-over share. */
struct fy_batch {
    ferry_ticket *ticket; /* if set, nothing may block */
    bool has_wait_list;   /* whose commands may have yet to write the host side */
    bool is_last_item;    /* its last command may block, which saves a separate wait */
    bool needs_wait;      /* commands on the device's queue must end before the host uses the data */
};

struct fy_mechanism {
    /* Gets the memory for `request` and `choice`, and sets `mem`. `block` may hold device memory of the right size
     * already. */
    ferry_status (*bind)(ferry_buffer *buf, ferry_error *err);
    /* Enqueues what the turn needs. For the host it sets `pointer` to the range's address. */
    ferry_status (*hand_over)(ferry_buffer *buf, const struct fy_turn *turn, struct fy_batch *batch, void **pointer,
                              ferry_error *err);
    /* Returns to the state before the last hand-over, whose commands have failed or been drained. */
    void (*undo)(ferry_buffer *buf);
    /* Frees all memory but `block`. Safe after a bind that failed. */
    void (*unbind)(ferry_buffer *buf);
};

extern const struct fy_mechanism fy_in_place, fy_mirrored, fy_on_dma_buf;

struct fy_mapping {
    char *pointer; /* NULL while unmapped */
    struct fy_range range;
    bool is_writable;
    bool is_new; /* made by the last hand-over */
};

struct fy_mirror {
    char *host;
    struct fy_ranges stale[FY_DIRECTIONS];        /* what has yet to move each way; the two never overlap */
    struct fy_ranges stale_before[FY_DIRECTIONS]; /* for an undo */
    uint64_t upload_mark;  /* from fy_queue_mark, of the last upload: it may still be reading `host` */
    cl_event upload_event; /* of that upload, if it is large */
    uint64_t copied_before_binding;
};

struct fy_dma_buf {
    fy_descriptor descriptor; /* a duplicate, open while `request.is_dma_buf` and the buffer is bound */
    bool is_writable;
    void *pages;                         /* its CPU mapping, made when first needed */
    bool cpu_has_access, cpu_writes;     /* between two calls of fy_dma_buf_sync */
    fy_pass_external *acquire, *release; /* NULL unless cl_khr_external_memory imported it */
    bool is_acquired;
    /* The fences that the device has waited for since the last hand-over to FERRY_EXTERNAL. */
    enum { FY_NO_FENCES, FY_WRITE_FENCES, FY_ALL_FENCES } awaited;
    bool others_write; /* the access of that hand-over */
};

struct ferry_buffer {
    ferry_device *dev;
    char name[64];
    struct fy_request request;
    struct fy_choice choice;
    char reason[384]; /* if not empty, it replaces the choice's */
    uint64_t copied_bytes;

    const struct fy_mechanism *mechanism; /* NULL while detached */
    cl_mem mem;
    struct fy_block block;
    struct fy_host_range *adoption;
    struct fy_lent_memory *lent; /* adopted memory lent to the driver, for kernels or to pin it */
    struct fy_mapping mapping;
    struct fy_mirror mirror;
    struct fy_dma_buf dma_buf;

    /* If `pitch` is set, the bytes between rows are another owner's, and a mirror leaves them alone. Every turn must
     * then cover whole rows. */
    struct {
        size_t bytes, pitch;
    } rows;

    ferry_ticket *pending;       /* the last hand-over's, until it has been waited for here */
    bool is_chained;             /* the hand-over being made follows an unfinished one, so an undo takes back both */
    bool is_in_batch;            /* set only while a batch is checked, to find a buffer that is in it twice */
    bool is_exposed;             /* the caller has had `mem` */
    bool may_be_in_use;          /* by commands on the device's queue */
    cl_command_queue idle_queue; /* see fy_buffer_declare_idle */
    bool has_used_idle_queue;    /* for an unmap, which nothing waits for */
};

static inline struct fy_range fy_whole(const ferry_buffer *buf) {
    return (struct fy_range){0, buf->request.bytes};
}

/* ---- buffer.c ---- */

/* A buffer whose kernels work on `request->adopt` itself, lent as `choice` says. If the driver refuses the memory it
 * fails, where ferry_buffer_create would allocate a copy. */
ferry_status fy_buffer_create_in_place(ferry_device *dev, const struct fy_request *request, struct fy_choice choice,
                                       ferry_buffer **buf, ferry_error *err);

/* Promises that no command on any queue uses the buffer until its next hand-over to the device. Mapping and destroying
 * it then go through a private queue, and wait for none of the caller's kernels. */
ferry_status fy_buffer_declare_idle(ferry_buffer *buf, ferry_error *err);

/* ---- handover.c ---- */

/* ferry_handover, for params that have been read and hold at least one item. */
ferry_status fy_hand_over(const struct ferry_handover_params *params, enum fy_lane lane, ferry_error *err);

/* Waits for `pending`, and undoes that hand-over if it failed. The caller's own ticket reports the failure. */
void fy_buffer_wait(ferry_buffer *buf);

/* Names the buffer and the call in `err` if `status` is a failure, and returns it. */
ferry_status fy_buffer_result(const ferry_buffer *buf, const char *call, ferry_status status, ferry_error *err);

/* ---- dma_buf.c ---- */

/* Checks the caller's descriptor, and duplicates it for the next bind. */
ferry_status fy_dma_buf_open(ferry_buffer *buf, int descriptor, ferry_error *err);

/* Refuses what a dma-buf cannot do, and FERRY_EXTERNAL for any other buffer. */
ferry_status fy_dma_buf_check(const struct ferry_turn *item, bool has_ticket, ferry_error *err);

/* A hand-over to FERRY_EXTERNAL. Finish it once the commands on the device's queue have ended, or `ticket` covers them:
 * that waits for the fences that the driver has left on the dma-buf. */
ferry_status fy_dma_buf_begin_external(ferry_buffer *buf, ferry_access access, ferry_error *err);
ferry_status fy_dma_buf_finish_external(ferry_buffer *buf, ferry_ticket *ticket, ferry_error *err);

/* ---- mirrored.c ---- */

/* True if a transfer still needs the host side, and is stuck behind earlier commands on the device's queue. */
bool fy_buffer_is_stalled(ferry_buffer *buf);

/* Saves the stale ranges, for an undo of the hand-over that begins. */
void fy_mirror_checkpoint(ferry_buffer *buf);

/* A flow moves the bands of a mirrored FERRY_USE_STREAM_* buffer itself, so that uploads and downloads overlap. The
 * first returns the host side of such a buffer, or NULL. The second counts what moved, which may make pinning pay. */
char *fy_buffer_streaming_side(const ferry_buffer *buf, bool is_loaded, bool is_stored);
void fy_buffer_count_streamed(ferry_buffer *buf, uint64_t bytes);

/* Gives an idle image buffer a new cl_mem of this height, if its own has another. That is at most the buffer's, and
 * turns must keep within it. What only the device had is lost. */
ferry_status fy_buffer_fit_image(ferry_buffer *buf, size_t height, ferry_error *err);

/* ---- mechanism.c ---- */

/* Records that the buffer has its present strategy because `wanted` was not possible. */
void fy_buffer_note_fallback(ferry_buffer *buf, enum fy_strategy wanted, const char *cause);

/* Makes the choice `staged`, and records why. */
void fy_buffer_fall_back(ferry_buffer *buf, const ferry_error *cause);

/* Releases `lent`, whose commands must have finished. */
void fy_buffer_end_lending(ferry_buffer *buf);
