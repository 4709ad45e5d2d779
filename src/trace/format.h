/* The records of a trace. docs/doctor.md describes the file; a released field keeps its place and meaning.
 *
 * A record is a kind, a count of numbers, the numbers, and a text. A reader takes numbers that it does not find as 0,
 * and skips those that it does not know, so both records and the list of kinds can grow. */
#pragma once

#include "base/base.h"

#include <string.h>

#define FY_TRACE_MAGIC "clferry-trace "
enum { FY_TRACE_VERSION = 1 };

#define FY_MOST_TRACE_BYTES ((uint64_t)4 << 30)

/* Smaller transfers are hashed only to see them change in flight. */
#define FY_SMALLEST_HASHED_BYTES (1 * KiB)

enum { FY_MOST_NUMBERS = 127, FY_MOST_TEXT_BYTES = 4096, FY_MOST_VARINT_BYTES = 10 };
#define FY_MOST_RECORD_BYTES (2 + (FY_MOST_NUMBERS + 1) * FY_MOST_VARINT_BYTES + FY_MOST_TEXT_BYTES)

enum fy_record_kind {
    FY_RECORD_NONE, /* the zeros after a log's last record */
    FY_RECORD_RUN,
    FY_RECORD_PROCESS,
    FY_RECORD_END,
    FY_RECORD_LOSS, /* the recorder had to stop */
    FY_RECORD_DEVICE,
    FY_RECORD_COSTS,
    FY_RECORD_FRAME,
    FY_RECORD_TIMES,
    FY_RECORD_CONTENT,
    FY_RECORD_HOST_CHANGE,
    FY_RECORD_HASHING,    /* nanoseconds that the recorder spent on looking at memory, and bytes hashed in full */
    FY_RECORD_FREEING,    /* an fy_call: the time of a release of memory, which was logged before it began */
    FY_RECORD_EXTENSION,  /* text: a command of an extension that the program has looked up */
    FY_RECORD_BLOCKING,   /* an fy_call that is about to wait, in case it never returns */
    FY_RECORD_FAILURE,    /* an attempt that returned an error. It follows the call's own record, if that has one */
    FY_RECORD_UNFINISHED, /* an attempt that had not returned when the run ended. These end their process's records */
    FY_RECORD_REPLACED,   /* a content record: what the destination of a write held just before it */
    FY_RECORD_HOST_VIEW,
    FY_RECORD_OVERRUN,
    FY_RECORD_RUN_FACTS,
    FY_RECORD_PAGE_FAULTS,
    FY_RECORD_ARRAY_END,

    /* The program's calls. */
    FY_FIRST_CALL_RECORD = 32,
    FY_RECORD_CONTEXT = FY_FIRST_CALL_RECORD,
    FY_RECORD_QUEUE,
    FY_RECORD_MEMORY,
    FY_RECORD_KERNEL,
    FY_RECORD_ARGUMENT,
    FY_RECORD_HANDLE,
    FY_RECORD_COMMAND,
    FY_RECORD_WAIT,
    FY_RECORD_BUILD,
    FY_RECORD_PROGRAM,
};

/* Each struct below is a record's numbers in order. Times are nanoseconds since the run began. A `hash` is 0 if
 * unknown, and is only for comparing with others: a log has the XXH3, and a trace a serial number in its place. A
 * `sample` is the same for a few pieces of the bytes, so it can prove only that two contents differ. */

/* Text: the program's name. Older traces have its arguments too. */
struct fy_run_record {
    uint64_t wall, exit_status, signal, has_hashes;
    uint64_t is_on_windows; /* where an exception is the exit status, and `signal` the nearest of Linux's */
};

enum fy_process_flag {
    FY_HAS_FLUSHES = 1,          /* older traces lack clFlush */
    FY_FORKED_AFTER_LOADING = 2, /* it was forked, with no exec, from a process that had loaded the drivers */
    FY_FORKED_AFTER_CONTEXT = 4, /* and that process had created a context */
    FY_JOINED_LATE = 8, /* a queue, memory object or kernel whose call is all zeros is older than the recording */
};

/* The records up to the next one of these are a process's. Text: its name. */
struct fy_process_record {
    uint64_t pid, flags;
};

enum fy_loss_cause { FY_LOST_TO_UNKNOWN, FY_LOST_TO_LIMIT, FY_LOST_TO_MEMORY, FY_LOST_TO_STALL };

/* The command adds `limit_bytes`, which all processes had to share. */
struct fy_loss_record {
    uint64_t cause, time, limit_bytes;
};

enum fy_sharing {
    FY_SHARING_IS_MEASURED = 1,
    FY_ZERO_COPY = 2,
    FY_SHARES_ALLOC = 4,
    FY_IS_CPU = 8,
    FY_SHARES_USE = 16,
    FY_COPIES_PLAIN = 32, /* it has zero-copy, but not for buffers without a host-pointer flag */
};

/* Text: name, platform and driver. The recorder leaves `sharing` to the device's own claim; the command measures it. */
struct fy_device_record {
    uint64_t device, sharing, use_alignment, lacks_opencl_12;
};

/* What one operation of this size takes on the latest device, indexed by direction. Sizes ascend. */
struct fy_costs_record {
    uint64_t bytes, pageable[FY_DIRECTIONS], pinned[FY_DIRECTIONS], accelerated[FY_DIRECTIONS];
    uint64_t fresh, fresh_with_copy; /* a new buffer's time, less that of using one again */
    uint64_t copy;                   /* between two buffers, without the wait */
    uint64_t pin;                    /* of memory where it lies, and its release; 0 where `run` makes none */
    uint64_t deferral;               /* what a small write saves by not blocking */
    uint64_t pass[2];                /* the host's first over what a read has brought: a pageable, and a pinned one */
};

/* What `clferry run` would find on the latest device and its host. Older traces lack it. The times are those of
 * touching and of freeing a MiB of new memory, in ordinary and in huge pages. */
struct fy_run_facts_record {
    uint64_t pin_limit_bytes, cache_limit_bytes, can_watch, has_cores_for_ring, defers_writes;
    uint64_t page_bytes, touching[2], freeing[2];
};

/* The process's page faults so far, just before or just after a call that transfers a large array. */
struct fy_page_faults_record {
    uint64_t count, is_after_call;
};

/* The program frees memory that holds such an array. */
struct fy_array_end_record {
    uint64_t host, bytes;
};

enum fy_frame_kind {
    FY_NATIVE_FRAME,
    FY_PYTHON_FRAME, /* it has no address */
    FY_LIBRARY_MARK, /* no frame: the clferry library makes the calls that have this stack */

    /* No frames either. They describe the function of the frame before. */
    FY_HELPER_MARK,        /* it takes or returns an OpenCL object, and the frame's line is near its start */
    FY_SHARED_HELPER_MARK, /* the same, and its source calls it from several places */
};

/* One frame of a stack, innermost first. Text: module, then function and file where they are known. */
struct fy_frame_record {
    uint64_t stack, address, line, kind;
};

/* When a command ran, from its own call's start. Commands are numbered from 1 in each process. */
struct fy_times_record {
    uint64_t command, delay, duration;
};

/* The hash of what a non-blocking read brought. */
struct fy_content_record {
    uint64_t command, hash, sample;
};

/* What the host memory of a CL_MEM_USE_HOST_PTR object or of coarse-grained SVM held, as this thread saw it. */
struct fy_host_view_record {
    uint64_t thread, memory, hash, sample, is_before_unmap;
};

/* The thread's next transfer or new object is given `bytes` of host memory where there are only `room`. That is 0 if
 * all that is known is that they run into unmapped pages. */
struct fy_overrun_record {
    uint64_t thread, stack, is_written, bytes, room;
};

/* FY_HOST_OVERWRITTEN is a change to a read's destination that shows only once the wait for it has been logged. */
enum fy_host_change { FY_HOST_CHANGED = 1, FY_HOST_FREED, FY_HOST_OVERWRITTEN };

/* Host memory that changed under a command, or that was freed. `command` is 0 for a call of free or munmap. */
struct fy_host_change_record {
    uint64_t how, command, was_incomplete, host, bytes, stack;
    uint64_t thread; /* that noticed a change under a command */
};

/* How every call's record begins. `error` is its OpenCL error code, negated. */
struct fy_call {
    uint64_t thread, start, duration, stack, error;
};

enum { FY_MOST_GIVEN_HANDLES = 8, FY_GIVEN_TYPE_BITS = 4 };

/* Any call, as far as its parameters' types describe it. Text: the function's name. `handles` are those that it was
 * given, NULL too, in their order and with the start of a wait list. `types` has FY_GIVEN_TYPE_BITS for each, lowest
 * first: its fy_handle_type plus 1. */
struct fy_attempt_record {
    struct fy_call call;
    uint64_t is_on_main_thread, types, handles[FY_MOST_GIVEN_HANDLES];
};

struct fy_context_record {
    struct fy_call call;
    uint64_t context;
};

struct fy_queue_record {
    struct fy_call call;
    uint64_t queue, context, device, is_out_of_order, lacks_profiling;
};

enum fy_memory_form { FY_BUFFER, FY_SUB_BUFFER, FY_IMAGE, FY_SVM };

/* SVM has its address as `memory`. `alignment` is what a sub-buffer's origin needs. `size` is an image's, in pixels,
 * and the pitches are those of its host memory. `is_blank` says that nothing gave it contents; older traces lack it. */
struct fy_memory_record {
    struct fy_call call;
    uint64_t memory, form, context, device, flags, bytes, host, hash, parent, origin, alignment, size[3];
    uint64_t sample, host_row, host_slice, is_blank;
};

/* `hash` is that of its source, binaries or IL. */
struct fy_program_record {
    struct fy_call call;
    uint64_t program, context, hash;
};

/* `hash` is that of the options and the devices. Older traces have only the call. */
struct fy_build_record {
    struct fy_call call;
    uint64_t program, hash;
};

enum fy_qualifier {
    FY_IS_DESCRIBED = 1, /* clGetKernelArgInfo answered, so the other bits are known */
    FY_IS_POINTER = 2,   /* to global or constant memory */
    FY_IS_CONST = 4,
    FY_IS_RESTRICT = 8,
    FY_IS_CONSTANT = 16,
    FY_IS_READ_IMAGE = 32,
    FY_IS_WRITE_IMAGE = 64,
};

enum { FY_MOST_ARGUMENTS = 96 };

/* Text: its name. `original` is set for a clone. */
struct fy_kernel_record {
    struct fy_call call;
    uint64_t kernel, original, argument_count, qualifiers[FY_MOST_ARGUMENTS];
};

enum fy_argument_form { FY_ARGUMENT_VALUE, FY_ARGUMENT_SVM, FY_ARGUMENT_INDIRECT };

/* Stands for an SVM argument that is in no allocation. */
enum { FY_UNKNOWN_POINTER = 1 };

/* `value` is 0 unless the argument is a memory object or an SVM pointer. A log, and an older trace, has any value of
 * that size. */
struct fy_argument_record {
    struct fy_call call;
    uint64_t kernel, index, value, form;
};

enum fy_handle_type { FY_CONTEXT, FY_QUEUE, FY_MEMORY, FY_KERNEL, FY_EVENT, FY_PROGRAM, FY_HANDLE_TYPES };

enum fy_handle_action {
    FY_RETAIN,
    FY_RELEASE,
    FY_CREATE_USER_EVENT,
    FY_SET_USER_EVENT,
    FY_SEE_COMPLETE, /* by polling, or by its profiling times */
    FY_SET_CALLBACK,
    FY_FREE_SVM,
    FY_FLUSH,
    FY_SEE_PENDING,        /* by polling several times in a row */
    FY_CREATE_UNDESCRIBED, /* an object of which the trace says no more, as one shared with OpenGL */
    FY_LOOK_UP_CREATOR,    /* of an extension, with no handle: objects may now be created unseen */
};

struct fy_handle_record {
    struct fy_call call;
    uint64_t handle, type, action;
};

enum fy_operation {
    FY_OP_KERNEL,
    FY_OP_WRITE,
    FY_OP_READ,
    FY_OP_COPY,
    FY_OP_FILL,
    FY_OP_MAP,
    FY_OP_UNMAP,
    FY_OP_MARKER,
    FY_OP_BARRIER,
    FY_OP_HOST_CODE,
    FY_OP_OTHER,
    FY_OPERATIONS
};

enum fy_command_flag {
    FY_BLOCKS = 1,
    FY_IS_TIMED = 2,      /* a times record follows, if the command ends in time */
    FY_IS_UNTOUCHED = 4,  /* a read's destination had no pages yet */
    FY_IS_REWRITTEN = 8,  /* an unmap found every word changed */
    FY_HAS_OFFSET = 16,   /* a kernel's global offset */
    FY_LOST_WAITS = 32,   /* the wait list is longer than the record */
    FY_WAS_COMPARED = 64, /* an unmap compared the memory with a copy from the map */
    FY_IS_CHANGED = 128,  /* an unmap found that a mapping for reading had changed */
};

/* Bytes of an object. For an image, `start` and `size` count pixels and the pitches are 0. A line has size[1] 0. */
struct fy_place {
    uint64_t memory, start[3], size[3], row, slice;
};

enum { FY_MOST_WAITS = 64 };

/* `type` is the cl_command_type. `place` is the object written, read or mapped, and `source` a copy's. SVM has its
 * pointer as `memory`. `delay` and `device_duration` are set for a timed blocking call, as in a times record. */
struct fy_command_record {
    struct fy_call call;
    uint64_t operation, type, queue, event, flags, kernel, wait_count;
    uint64_t bytes, host, host_extent, hash;
    union {
        uint64_t map_flags;
        uint64_t sample; /* of a read or write */
    };
    uint64_t delay, device_duration;
    struct fy_place place, source;
    uint64_t waits[FY_MOST_WAITS];
};

/* clFinish has a queue, and clWaitForEvents has events; a long list takes several records. */
struct fy_wait_record {
    struct fy_call call;
    uint64_t queue, wait_count, waits[FY_MOST_WAITS];
};

struct fy_record {
    enum fy_record_kind kind;
    size_t count;
    union {
        uint64_t numbers[FY_MOST_NUMBERS];
        struct fy_run_record run;
        struct fy_process_record process;
        struct fy_loss_record loss;
        struct fy_device_record device;
        struct fy_costs_record costs;
        struct fy_run_facts_record run_facts;
        struct fy_page_faults_record page_faults;
        struct fy_array_end_record array_end;
        struct fy_frame_record frame;
        struct fy_times_record times;
        struct fy_content_record content;
        struct fy_host_change_record host_change;
        struct fy_host_view_record host_view;
        struct fy_overrun_record overrun;
        struct fy_call call;
        struct fy_context_record context;
        struct fy_queue_record queue;
        struct fy_memory_record memory;
        struct fy_kernel_record kernel;
        struct fy_argument_record argument;
        struct fy_handle_record handle;
        struct fy_command_record command;
        struct fy_wait_record wait;
        struct fy_attempt_record attempt;
        struct fy_program_record program;
        struct fy_build_record build;
    };
    size_t text_bytes;
    char text[FY_MOST_TEXT_BYTES + 1]; /* parts are divided by zeros */
};

/* Numbers in a trace have 64 bits on every machine, so fy_min and fy_max do not suit them. */
static inline uint64_t fy_min64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t fy_max64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline double fy_seconds_of(uint64_t nanoseconds) {
    return (double)nanoseconds * 1e-9;
}

/* Part `index` of the text, or "". */
static inline const char *fy_text_part(const struct fy_record *record, int index) {
    const char *part = record->text;
    for (; index && part < record->text + record->text_bytes; index--)
        part += strlen(part) + 1;
    return part < record->text + record->text_bytes ? part : "";
}
