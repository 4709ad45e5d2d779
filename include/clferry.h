/* clferry: moves data between a program and its OpenCL kernels as fast as the hardware allows.
 *
 * Rules that hold for every call:
 * - It never prints or aborts. A failure returns a status and, if `err` is not NULL, fills it with a sentence.
 *   `err` is left alone on success.
 * - Params are read during the call only, and a zero field means its default.
 * - Calls that end an object take the handle's address, accept an empty handle and clear it.
 * - Every object, and ferry_alloc memory, keeps its device alive, so ferry_close may come first.
 * - In the child of a fork that came after the first ferry_open, calls fail with FERRY_UNSUPPORTED, those that end an
 *   object only clear its handle, and the ferry_cl_ calls give NULL.
 */
#ifndef CLFERRY_H
#define CLFERRY_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include <CL/cl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FERRY_VERSION "1.1.0"

#if defined(__GNUC__) && !defined(_WIN32)
#define FERRY_API __attribute__((visibility("default")))
#else
#define FERRY_API
#endif

/* Structs that begin with `struct_size` can grow in later releases. In those that clferry provides, it says which
 * fields are there. For the others, FERRY_INIT gives one that is all defaults: struct ferry_buffer_info info =
 * FERRY_INIT(ferry_buffer_info); In C each params struct also has a macro of its own name that takes designated
 * initialisers, among which FERRY_ITEMS, FERRY_ARRAYS, FERRY_STAGES and FERRY_DEVICES describe an array. C++ sets those
 * fields one by one. */
#ifdef __cplusplus
#define FERRY_INIT(tag)                   \
    ([] {                                 \
        struct tag value = {};            \
        value.struct_size = sizeof value; \
        return value;                     \
    }())
extern "C" {
#else
#define FERRY_INIT(tag) ((struct tag){.struct_size = sizeof(struct tag)})
#define FERRY_PARAMS(tag, ...) (&(struct tag){.struct_size = sizeof(struct tag), __VA_ARGS__})
#define ferry_open_params(...) FERRY_PARAMS(ferry_open_params, __VA_ARGS__)
#define ferry_transfer_params(...) FERRY_PARAMS(ferry_transfer_params, __VA_ARGS__)
#define ferry_copy_params(...) FERRY_PARAMS(ferry_copy_params, __VA_ARGS__)
#define ferry_buffer_params(...) FERRY_PARAMS(ferry_buffer_params, __VA_ARGS__)
#define ferry_handover_params(...) FERRY_PARAMS(ferry_handover_params, __VA_ARGS__)
#define ferry_rebind_params(...) FERRY_PARAMS(ferry_rebind_params, __VA_ARGS__)
#define ferry_call_params(...) FERRY_PARAMS(ferry_call_params, __VA_ARGS__)
#define ferry_pipeline_params(...) FERRY_PARAMS(ferry_pipeline_params, __VA_ARGS__)
#define ferry_submit_params(...) FERRY_PARAMS(ferry_submit_params, __VA_ARGS__)
#define ferry_tune_params(...) FERRY_PARAMS(ferry_tune_params, __VA_ARGS__)
#define ferry_swap_params(...) FERRY_PARAMS(ferry_swap_params, __VA_ARGS__)
#define ferry_snapshot_params(...) FERRY_PARAMS(ferry_snapshot_params, __VA_ARGS__)
#define FERRY_ITEMS(array) .items = (array), .count = sizeof(array) / sizeof *(array), .stride = sizeof *(array)
#define FERRY_ARRAYS(array) \
    .arrays = (array), .array_count = sizeof(array) / sizeof *(array), .array_stride = sizeof *(array)
#define FERRY_DEVICES(array) .devices = (array), .device_count = sizeof(array) / sizeof *(array)
#define FERRY_STAGES(array) \
    .stages = (array), .stage_count = sizeof(array) / sizeof *(array), .stage_stride = sizeof *(array)
#endif

/* Each `flags` says which of these it takes, and refuses the others. A field named `reserved` must be 0. A flag or a
 * field that is newer than the library gives FERRY_UNSUPPORTED. */
enum ferry_flag {
    FERRY_HOST_PINNED = 1,  /* The host memory lies in a mapping that the caller made, so staging would not gain. */
    FERRY_UNORDERED = 2,    /* With a ticket: wait for `wait_list` only, not for the commands on the queue. */
    FERRY_KERNELS_ONLY = 4, /* The cl_mem is never read, written, copied, filled or mapped by a command, nor pictured by
                               a snapshot. Older Mali drivers work on the caller's memory only under this promise. */
    FERRY_DISCARD = 8,   /* The memory adopted until now need not receive the results; or a stream's slot is unused. */
    FERRY_THREADED = 16, /* Run this CPU stage on a thread of its own, beside the other stages. */
    FERRY_TRY = 32,      /* Return FERRY_BUSY instead of waiting. */
    FERRY_RECYCLE = 64 /* No sub-buffer or image of the cl_mem outlives the buffer. NVIDIA's and Intel's drivers do not
                          tell, so there the cl_mem is kept for a later buffer only under this promise. */
};

/* ---- Errors ---- */

typedef enum ferry_status {
    FERRY_OK = 0,
    FERRY_INVALID = 1,      /* an argument or setting makes no sense */
    FERRY_OUT_OF_RANGE = 2, /* a range passes the end of its object, or a size passes a limit */
    FERRY_NO_DEVICE = 3,    /* no OpenCL platform, or no device that matches */
    FERRY_NO_MEMORY = 4,    /* host or device memory ran out */
    FERRY_UNSUPPORTED = 5,  /* sensible, but beyond this device or this release */
    FERRY_FAILED = 6,       /* the driver, the system or a stage failed; see `cl_code` */
    FERRY_BUSY = 7,         /* not now: no slot is free, or no result is ready */
    FERRY_ENDED = 8         /* no result is to come */
} ferry_status;

typedef struct ferry_error {
    int32_t status;  /* a ferry_status */
    int32_t cl_code; /* the OpenCL error behind it, or 0 */
    char text[504];
} ferry_error;

/* The release of the library in use, which may be newer than FERRY_VERSION. */
FERRY_API const char *ferry_version(void);

/* "FERRY_OK", "FERRY_INVALID" and so on. */
FERRY_API const char *ferry_status_name(ferry_status status);

/* ---- Devices ---- */

/* Any number of threads may use one device, and a program may open any number of devices. */
typedef struct ferry_device ferry_device;

typedef enum ferry_log_level {
    FERRY_LOG_WARNING = 1, /* a slower way was taken, or a profile was ignored */
    FERRY_LOG_INFO = 2
} ferry_log_level;

/* May run on any thread, and must not call clferry. */
typedef void ferry_log_fn(void *user, ferry_log_level level, const char *text);

struct ferry_open_params {
    size_t struct_size;
    cl_command_queue queue; /* Join this queue, with its context and device. An out-of-order one gets barriers. */
    cl_context context;     /* Without `queue`: create a queue in this context. */
    const char *device;     /* Without `queue`: an index, "gpu", "cpu" or part of a name.
                               Default: CLFERRY_DEVICE, else the best device. */
    const char *profile; /* A profile's path, or "none". Default: CLFERRY_PROFILE, else what `clferry probe` saved. */
    size_t copy_threads; /* Threads that copy, the caller's included. Default: CLFERRY_THREADS, else the profile. */
    size_t pool_bytes;   /* Freed memory kept for reuse; 1 keeps none. Default: CLFERRY_POOL, else an eighth of the
                            smaller of host and device memory, at most 2 GiB. */
    ferry_log_fn *log;
    void *log_user;         /* Passed to `log`. */
    size_t pin_cache_bytes; /* The caller's memory that the process may keep pinned; 1 pins none. Default:
                               CLFERRY_PIN_CACHE, else a quarter of host memory. */
};

/* `params` may be NULL. */
FERRY_API ferry_status ferry_open(const struct ferry_open_params *params, ferry_device **dev, ferry_error *err);
FERRY_API void ferry_close(ferry_device **dev);

/* The OpenCL objects in use, not retained for the caller. Enqueue kernels on this queue. */
FERRY_API cl_context ferry_cl_context(const ferry_device *dev);
FERRY_API cl_device_id ferry_cl_device(const ferry_device *dev);
FERRY_API cl_command_queue ferry_cl_queue(const ferry_device *dev);

struct ferry_device_info {
    size_t struct_size;
    const char *name;         /* The strings live as long as the device. */
    const char *profile_note; /* Where the tuning came from, and why a saved profile was ignored. */
    size_t copy_threads;
    uint32_t zero_copy; /* Kernels and the host share pages at full speed. */
    uint32_t profile_loaded;
    uint64_t direct_bytes;    /* Moved by the driver alone. */
    uint64_t staged_bytes;    /* Moved by threads through the pinned ring. */
    uint64_t mapped_bytes;    /* Moved by threads through a mapping of the buffer. */
    uint64_t ring_bytes;      /* Pinned for staging now. */
    uint64_t pooled_bytes;    /* Freed and kept for reuse now. */
    uint64_t fallbacks;       /* Times that a slower way had to be taken. */
    char last_fallback[512];  /* The latest one's reason. */
    uint64_t cached_bytes;    /* The part of `direct_bytes` that moved from or to memory in the pin cache. */
    uint64_t pin_cache_bytes; /* In the process's pin cache now. */
    char pin_cache_note[256]; /* Why the latest transfer that missed the pin cache did so. Empty if none has. */
};

FERRY_API ferry_status ferry_device_query(ferry_device *dev, struct ferry_device_info *info, ferry_error *err);

/* Gives the pooled memory back to the driver and the system, and unpins what the pin cache holds in this context. */
FERRY_API void ferry_trim(ferry_device *dev);

/* ---- Tickets ---- */

/* Work that is under way. Every ticket needs one ferry_ticket_wait, from any thread. */
typedef struct ferry_ticket ferry_ticket;

/* True when ferry_ticket_wait would return at once. The data is then as safe to use as after that call, unless the work
 * has failed. */
FERRY_API bool ferry_ticket_done(ferry_ticket *ticket);

/* Blocks until the work has ended, returns its result and ends the ticket. */
FERRY_API ferry_status ferry_ticket_wait(ferry_ticket **ticket, ferry_error *err);

/* ---- Transfers: the caller's own cl_mem, and any host memory ---- */

/* Like a blocking clEnqueueWriteBuffer or clEnqueueReadBuffer on the device's queue: it follows the commands that are
 * on the queue, and later commands see its result. No other thread may use either range until it returns. */
FERRY_API ferry_status ferry_write(ferry_device *dev, cl_mem mem, size_t offset, size_t bytes, const void *from,
                                   ferry_error *err);
FERRY_API ferry_status ferry_read(ferry_device *dev, cl_mem mem, size_t offset, size_t bytes, void *to,
                                  ferry_error *err);

struct ferry_transfer_params {
    size_t struct_size;
    cl_mem mem;       /* A buffer, sub-buffer or image. */
    const void *from; /* The first byte to write to `mem`... */
    void *to;         /* ...or where the first byte read from it goes. Set one of the two. */

    size_t offset, bytes; /* A linear range of a buffer... */
    size_t origin[3];     /* ...or a box, counted as OpenCL does: bytes, rows and slices of a buffer, or pixels of */
    size_t region[3];     /* an image. An image without `region` is moved whole. */
    size_t row_pitch, slice_pitch;           /* Of a buffer's box. Default: packed. */
    size_t host_row_pitch, host_slice_pitch; /* Default: packed. The layers of a 1D array count as rows. */

    const cl_event *wait_list;
    uint32_t wait_count;
    uint32_t flags; /* FERRY_HOST_PINNED, FERRY_UNORDERED */

    /* If set, the call returns at once and the transfer runs beside later commands on the queue, in no order with
     * them. Both ranges belong to it until the ticket has been waited for. It never waits for another ticket's events.
     */
    ferry_ticket **ticket;

    /* If set, the call returns at once with an event, which the caller releases. Both ranges belong to the transfer
     * until that has completed. Without a ticket the transfer is ordered like a non-blocking command on the device's
     * queue, so on an out-of-order one by its wait list and its event alone. A failure leaves the place as it was. */
    cl_event *event;
};

FERRY_API ferry_status ferry_transfer(ferry_device *dev, const struct ferry_transfer_params *params, ferry_error *err);

struct ferry_copy_params {
    size_t struct_size;
    ferry_device *from_device, *to_device; /* Of any platforms. They may be the same. */
    cl_mem from, to;                       /* Buffers or sub-buffers, each of its device's context. */
    size_t from_offset, to_offset, bytes;
};

/* Copies between two devices, after the commands on both queues, and returns with the bytes in place. No other thread
 * may use either range until then. After a failure the source is intact. */
FERRY_API ferry_status ferry_copy(const struct ferry_copy_params *params, ferry_error *err);

/* ---- Host memory ---- */

/* Like malloc, but transfers of this memory need no staging, and where kernels can work on adopted memory in place it
 * is aligned for that. Aligned for every OpenCL type. Returns NULL on failure. A transfer, a buffer or a flow that
 * would run past `bytes` is refused. */
FERRY_API void *ferry_alloc(ferry_device *dev, size_t bytes, ferry_error *err);

/* Accepts NULL. Refuses a pointer that is not a live result of ferry_alloc, or that a buffer has adopted. */
FERRY_API ferry_status ferry_free(void *memory, ferry_error *err);

/* ---- Buffers ---- */

/* Data that is with the host or with the device. Asking for one side ends the other's turn, and only stale bytes move.
 * One thread at a time may use a buffer. */
typedef struct ferry_buffer ferry_buffer;

enum ferry_use {
    FERRY_USE_REUSED = 0,      /* Kernels pass over the data more than once between hand-overs. */
    FERRY_USE_STREAM_IN = 1,   /* The host writes it and a kernel reads it once. */
    FERRY_USE_STREAM_OUT = 2,  /* A kernel writes it once and the host reads it. */
    FERRY_USE_STREAM_BOTH = 3, /* A kernel changes it in place, in one pass. */
    FERRY_USE_RESIDENT = 4     /* It lives on the device, and the host seldom looks. */
};

struct ferry_buffer_params {
    size_t struct_size;
    size_t bytes;
    void *adopt;          /* Writable memory that holds the first contents and serves as the host side. It belongs to
                             the buffer until detach, rebind or destroy. Without it the contents start undefined. */
    const char *strategy; /* "shared", "svm", "host", "import", "pinned", "staged" or "auto". Default: CLFERRY_STRATEGY,
                             else "auto". One that cannot work here gives way, with the reason recorded. */
    const char *name;     /* For messages. */
    uint32_t use;         /* ferry_use. It affects speed only. */
    uint32_t type_bytes;  /* Size of the widest type that kernels use on `adopt`: 16 for float4. Kernels work on adopted
                             memory in place only if it is aligned to this. Default: 128, the widest there is. */
    const int *dma_buf;   /* Instead of `adopt`: the descriptor of a dma-buf whose first `bytes` are the contents. It
                             stays the caller's, who may close it at once. The buffer starts on FERRY_EXTERNAL. */
    uint32_t flags;       /* FERRY_KERNELS_ONLY, FERRY_RECYCLE */
    uint32_t reserved;

    /* Instead of `bytes`: kernels get a 2D image of this format, and the host its rows. A hand-over's range then counts
     * bytes of the host side, and must be whole rows. */
    const cl_image_format *image;
    size_t width, height; /* In pixels. */
    size_t pitch;         /* Of the host side. Default: packed. Bytes between the rows never change. */
};

FERRY_API ferry_status ferry_buffer_create(ferry_device *dev, const struct ferry_buffer_params *params,
                                           ferry_buffer **buf, ferry_error *err);

/* Adopted memory or a dma-buf receives the results, as with ferry_buffer_detach, and so the call may wait for the
 * device's queue. A failure to fetch them is logged and recorded as a fallback; detach first to have it returned.
 * Kernels on other queues must have ended. */
FERRY_API void ferry_buffer_destroy(ferry_buffer **buf);

/* Like ferry_buffer_destroy, but fetches nothing: adopted memory or a dma-buf is left with unspecified contents. */
FERRY_API void ferry_buffer_discard(ferry_buffer **buf);

typedef enum ferry_access {
    FERRY_READ_WRITE = 0,
    FERRY_READ = 1,
    FERRY_OVERWRITE = 2 /* Every byte of the range gets written, so its old contents are dropped. */
} ferry_access;

/* Hands the whole buffer to the host, waiting for the commands on the queue if their results are needed.
 * The pointer dies at the buffer's next hand-over to either side. */
FERRY_API ferry_status ferry_buffer_host(ferry_buffer *buf, ferry_access access, void **pointer, ferry_error *err);

/* Hands the whole buffer to commands enqueued on the device's queue from now on. The cl_mem is an ordinary one, is not
 * retained for the caller, and stays the same until rebind, detach or destroy. If the caller has retained it or a
 * sub-buffer, it then lives on and no other buffer gets it. */
FERRY_API ferry_status ferry_buffer_device(ferry_buffer *buf, ferry_access access, cl_mem *mem, ferry_error *err);

/* Hands a dma-buf back to its other users, such as a camera or a display, waiting for the commands on the queue.
 * `access` is what they will do. The next hand-over waits for their fences on the dma-buf, and gives FERRY_BUSY after
 * 10 s. Users that leave no fence must have finished by then. */
FERRY_API ferry_status ferry_buffer_external(ferry_buffer *buf, ferry_access access, ferry_error *err);

enum ferry_side {
    FERRY_HOST = 1,
    FERRY_DEVICE = 2,
    FERRY_EXTERNAL = 3 /* The other users of a dma-buf, who get the whole buffer. */
};

/* One side's turn with a range of a buffer. */
struct ferry_turn {
    ferry_buffer *buffer;
    uint32_t side;        /* ferry_side */
    uint32_t access;      /* ferry_access */
    size_t offset, bytes; /* The range that this side will touch. `bytes` 0 reaches to the end. */
    void **pointer;       /* For the host: receives the address of the byte at `offset`. */
    cl_mem *mem;          /* For the device, optional: receives the whole buffer's cl_mem. */
};

struct ferry_handover_params {
    size_t struct_size;
    const struct ferry_turn *items; /* One for each buffer, all of one device. */
    size_t count, stride;           /* `stride` is sizeof *items. FERRY_ITEMS(array) sets these three. */
    const cl_event *wait_list;      /* Later commands on the device's queue wait for these too. */
    uint32_t wait_count;
    uint32_t flags; /* None yet. */

    /* If set, the call returns at once. The pointers and cl_mems may be used once the
     * ticket has been waited for. A dma-buf takes a ticket only to FERRY_EXTERNAL with FERRY_OVERWRITE. */
    ferry_ticket **ticket;
};

/* Hands over ranges of several buffers with one wait in all. After a failure the data is as it was, but neither side
 * holds the buffers: ask again. */
FERRY_API ferry_status ferry_handover(const struct ferry_handover_params *params, ferry_error *err);

/* Gives adopted memory or a dma-buf back, holding the contents. The buffer then serves only for rebind and destroy. */
FERRY_API ferry_status ferry_buffer_detach(ferry_buffer *buf, ferry_error *err);

struct ferry_rebind_params {
    size_t struct_size;
    void *adopt;
    size_t bytes;   /* Default: as before. */
    uint32_t flags; /* FERRY_DISCARD */
    uint32_t reserved;
};

/* Detaches what the buffer has adopted, or drops its own memory, and adopts other memory. The cl_mem may change.
 * If memory runs out, a buffer with its own memory stays as it was, and one with adopted memory ends up detached. */
FERRY_API ferry_status ferry_buffer_rebind(ferry_buffer *buf, const struct ferry_rebind_params *params,
                                           ferry_error *err);

struct ferry_buffer_info {
    size_t struct_size;
    size_t bytes;
    const char *strategy;  /* Lives forever. */
    const char *reason;    /* Why that strategy. Lives until the buffer's next call. */
    uint64_t copied_bytes; /* Since creation, by clferry or by the driver behind a map. */
};

FERRY_API ferry_status ferry_buffer_query(const ferry_buffer *buf, struct ferry_buffer_info *info, ferry_error *err);

/* ---- Flows: stages that run over the bands of arrays, while transfers overlap with them ---- */

enum ferry_role {
    FERRY_IN = 1,
    FERRY_OUT = 2, /* Stages write every byte of its rows. */
    FERRY_IN_OUT = 3,
    FERRY_TABLE = 4,       /* Every band may read all of it. */
    FERRY_ACCUMULATOR = 5, /* One stage may read and change all of it, in the bands' order. */
    FERRY_SCRATCH = 6      /* Rows that pass from one stage to a later one. It has no memory of the caller's. */
};

struct ferry_array {
    const void *data;     /* The caller's memory, which is written if the role says so... */
    ferry_buffer *buffer; /* ...or a buffer. Neither for scratch, or for the rows of a stream. */
    const char *name;     /* For messages. */
    size_t row_bytes;     /* For a table or an accumulator, its whole size. */
    size_t pitch;         /* Default: row_bytes. */
    uint32_t role;        /* ferry_role */
    uint32_t halo;        /* Rows above and below its own that a stage needs if it reads but does not write this. */
    uint32_t multiply, divide;    /* It has rows * multiply / divide rows, rounded up. Default: 1. */
    uint32_t type_bytes;          /* As in ferry_buffer_params. */
    uint32_t flags;               /* FERRY_KERNELS_ONLY */
    const cl_image_format *image; /* Device stages get a 2D image of this format, with just the rows that the band
                                     holds. Default: that of `buffer`, if it is an image. */
};

/* A stage's part of one array. Empty for an array that the stage does not use. */
struct ferry_view {
    size_t struct_size;
    cl_mem mem;    /* For a device stage. */
    size_t offset; /* Of `first_row` in `mem`: bytes, or an image's rows. Always 0 unless the flow has a halo or the
                      array is a ferry_buffer. */
    void *data;    /* For a CPU stage: the address of `first_row`. */
    size_t pitch;  /* Either the array's own or row_bytes. */
    size_t first_row, rows;
    size_t above, below; /* Halo rows that are there to read: fewer than the halo at the array's edges. */
    size_t bytes;        /* From `first_row` to the end of its last row, or what a stream's item was submitted with. */
};

/* Valid during the callback only. */
struct ferry_band {
    size_t struct_size;
    size_t index;
    size_t first_row, rows; /* What this stage has to compute, with the rows that later stages' halos need. */
    cl_command_queue queue;
    const struct ferry_view *const *views; /* One for each array. */
    size_t device;                         /* The index in `devices` of the one that has this band, else 0. */
};

/* A device stage enqueues work on `band->queue` and does not wait for it; a CPU stage does its work. Each stage sees
 * the bands in order, on the caller's thread unless it is FERRY_THREADED. A result other than 0 stops the flow and
 * becomes the error's cl_code.
 * A stage may also leave by an exception, longjmp, pthread_exit or cancellation. Everything in flight is then drained,
 * as after a failure, before control passes the flow's call. If a FERRY_THREADED stage throws or ends its thread, the
 * flow fails. A stage must not drive or end its own pipeline: such calls are refused.
 * With several devices, device stages run side by side on a thread for each device, or on the caller's if one device
 * runs alone. They need a cl_kernel for each `band->device`, and leave by returning or by an exception, which fails
 * the flow. CPU stages run as with one device. */
typedef int ferry_stage_fn(void *user, const struct ferry_band *band);

enum { FERRY_MOST_DEVICES = 16 };

struct ferry_flow_info {
    size_t struct_size;
    const char *strategy; /* Both live forever. */
    const char *reason;
    size_t bands, band_rows, depth;
    uint64_t device_bytes;      /* Allocated for the flow. */
    uint64_t copied_bytes;      /* Between host and device. */
    uint64_t host_copied_bytes; /* Between the caller's memory and the slots. */
    uint64_t done_rows;         /* The results of this many first rows are in place, also after a failure. Of a stream,
                                   the rows of the collected items. */
    uint64_t device_rows[FERRY_MOST_DEVICES]; /* How many rows each device has finished. */
};

struct ferry_call_params {
    size_t struct_size;
    ferry_stage_fn *enqueue;
    void *user;
    size_t rows;
    const struct ferry_array *arrays; /* At most 32. FERRY_ARRAYS(array) sets these three. */
    size_t array_count, array_stride;
    size_t band_rows;             /* Default: chosen from the size. Rounded up to whole rows of every array. */
    size_t depth;                 /* Bands in flight, at most 64. Default: enough to overlap every step. */
    const char *strategy;         /* As in ferry_buffer_params. */
    const char *name;             /* Use the strategy and band size that ferry_tune found under this name. */
    struct ferry_flow_info *info; /* Optional: receives what was done. */

    /* Devices of any platforms that share the bands, each as fast as it can. The call's own device must be NULL or one
     * of them. FERRY_DEVICES(array) sets these two. */
    ferry_device *const *devices;
    size_t device_count;
};

/* Runs one device stage over the arrays, after the commands on the queue, and returns with the results in place. After
 * a failure nothing is in flight, inputs are intact, and what was to be written is unspecified past `done_rows`. */
FERRY_API ferry_status ferry_call(ferry_device *dev, const struct ferry_call_params *params, ferry_error *err);

/* The array of this index, in a stage's `reads` and `writes`. */
#define FERRY_BIT(index) ((uint32_t)1 << (index))

struct ferry_stage {
    ferry_stage_fn *run;
    void *user;
    const char *name;       /* For messages. */
    uint32_t side;          /* FERRY_HOST or FERRY_DEVICE */
    uint32_t reads, writes; /* FERRY_BIT(0) | FERRY_BIT(2). An array in both is changed in place. */
    uint32_t flags;         /* FERRY_THREADED */
};

/* Any sequence of CPU and device stages. One thread at a time may use a pipeline. */
typedef struct ferry_pipeline ferry_pipeline;

struct ferry_pipeline_params {
    size_t struct_size;
    const struct ferry_stage *stages; /* At most 16. FERRY_STAGES(array) sets these three. */
    size_t stage_count, stage_stride;
    size_t rows; /* From here on as in ferry_call_params. */
    const struct ferry_array *arrays;
    size_t array_count, array_stride;
    size_t band_rows, depth;
    const char *strategy;
    const char *name;
    ferry_device *const *devices;
    size_t device_count;
};

/* Refuses a geometry that cannot work. The arrays' memory is used only while the pipeline runs. */
FERRY_API ferry_status ferry_pipeline_create(ferry_device *dev, const struct ferry_pipeline_params *params,
                                             ferry_pipeline **pipeline, ferry_error *err);

/* Finishes a stream's submitted items, which may call its stages, and brings the accumulators back to the caller. A
 * failure goes to the log. Called from one of its own stages, it only logs a warning and leaves the handle set. */
FERRY_API void ferry_pipeline_destroy(ferry_pipeline **pipeline);

/* The same, but it starts no stage and brings nothing back: it only waits for what is in flight. */
FERRY_API void ferry_pipeline_discard(ferry_pipeline **pipeline);

/* Runs over the whole arrays. It is ordered and fails as ferry_call does, and may be called again. */
FERRY_API ferry_status ferry_pipeline_run(ferry_pipeline *pipeline, ferry_error *err);

/* A pipeline whose rows have no memory of the caller's is a stream: each item is all `rows`, as one band. A failure
 * drops every item, a collected one too, and the next acquire starts afresh; accumulators come back with what the
 * stages have put into them so far. With several devices, the items before those that failed can be collected first.
 * Tables belong to a stream from its first acquire on. */

/* Gives host views of a free slot's inputs, to fill and submit. FERRY_BUSY means that every slot is taken: collect. */
FERRY_API ferry_status ferry_pipeline_acquire(ferry_pipeline *pipeline, const struct ferry_band **item,
                                              ferry_error *err);
FERRY_API ferry_status ferry_pipeline_submit(ferry_pipeline *pipeline, ferry_error *err);

struct ferry_submit_params {
    size_t struct_size;
    size_t rows;         /* The item has only this many. Default: all. */
    const size_t *bytes; /* Optional, one for each array: only this many of its bytes count and move. 0 means all. */
    uint32_t flags;      /* FERRY_DISCARD gives the slot back, and submits nothing. */
    uint32_t reserved;
};

/* Submits an item that is shorter than its slot. Stages and ferry_pipeline_collect see its size in their views. */
FERRY_API ferry_status ferry_pipeline_submit_part(ferry_pipeline *pipeline, const struct ferry_submit_params *params,
                                                  ferry_error *err);

/* Waits for the oldest item and gives host views of its outputs, which last until the next acquire or collect.
 * FERRY_ENDED means that none is in flight; accumulators are then up to date, and the caller's to read and change
 * until the next submit. `flags` takes FERRY_TRY. */
FERRY_API ferry_status ferry_pipeline_collect(ferry_pipeline *pipeline, uint32_t flags, const struct ferry_band **item,
                                              ferry_error *err);

/* Describes the latest run or stream. */
FERRY_API ferry_status ferry_pipeline_query(const ferry_pipeline *pipeline, struct ferry_flow_info *info,
                                            ferry_error *err);

struct ferry_trial {
    double seconds; /* The median of three runs. */
    const char *strategy;
    size_t band_rows;
};

struct ferry_tune_params {
    size_t struct_size;
    const struct ferry_call_params *call; /* The work: one of the two, with a name. */
    const struct ferry_pipeline_params *pipeline;
    struct ferry_trial *items; /* Optional: receives up to `count` trials, the fastest first. */
    size_t count, stride;      /* FERRY_ITEMS(array) sets these three. */
    size_t *filled;            /* Optional: receives how many. */
};

/* Runs the work many times, under each band size and each strategy with working atomics that its params leave open, and
 * remembers the fastest under its name in the device's profile. The arrays end up as they were, also after a failure.
 */
FERRY_API ferry_status ferry_tune(ferry_device *dev, const struct ferry_tune_params *params, ferry_error *err);

/* ---- Simulations ---- */

struct ferry_field {
    ferry_buffer *current, *spare; /* Of one size. */
    cl_mem in, out;                /* Set by ferry_swap. */
};

struct ferry_swap_params {
    size_t struct_size;
    struct ferry_field *items;
    size_t count, stride; /* FERRY_ITEMS(array) sets these three. */
};

/* Begins a step: hands each field's buffers to the device as `in` and `out`, and swaps them, so that `current` is the
 * one that the step writes. Nothing is copied or waited for once both are on the device. */
FERRY_API ferry_status ferry_swap(const struct ferry_swap_params *params, ferry_error *err);

/* Holds one picture of some buffers at a time. One thread may take pictures while another views them. A call that waits
 * for the other side gives FERRY_BUSY once the whole process has been idle for three seconds, if no other living thread
 * has created the snapshot or acted for that side, or if that thread waits for this one. */
typedef struct ferry_snapshot ferry_snapshot;

FERRY_API ferry_status ferry_snapshot_create(ferry_device *dev, ferry_snapshot **snapshot, ferry_error *err);

/* No other thread may be using it. */
FERRY_API void ferry_snapshot_destroy(ferry_snapshot **snapshot);

struct ferry_snapshot_params {
    size_t struct_size;
    ferry_buffer *const *buffers;
    size_t count;
    size_t step;    /* Passed on to the picture. */
    uint32_t flags; /* FERRY_TRY */
    uint32_t reserved;
};

/* Pictures the buffers as the commands now on the queue will leave them, without waiting for those or holding up later
 * ones. It hands the buffers to the device for reading, which ends their host pointers, and may wait if the host has
 * changed them. Until the previous picture has been released it waits, or with FERRY_TRY skips this one. On the thread
 * that last called ferry_snapshot_view it fails instead of waiting. */
FERRY_API ferry_status ferry_snapshot_take(ferry_snapshot *snapshot, const struct ferry_snapshot_params *params,
                                           ferry_error *err);

struct ferry_picture {
    size_t struct_size;
    size_t step;
    size_t count;
    const void *const *data; /* One for each buffer. An image's rows are packed. */
};

/* Waits for a picture, or with FERRY_TRY polls. It stays valid until ferry_snapshot_release. */
FERRY_API ferry_status ferry_snapshot_view(ferry_snapshot *snapshot, uint32_t flags,
                                           const struct ferry_picture **picture, ferry_error *err);
FERRY_API void ferry_snapshot_release(ferry_snapshot *snapshot);

/* Says that no more pictures will be taken or viewed: from then on a call that would wait gives FERRY_ENDED. A picture
 * that has been taken can still be viewed. */
FERRY_API void ferry_snapshot_end(ferry_snapshot *snapshot);

#ifdef __cplusplus
}
#endif
#endif
