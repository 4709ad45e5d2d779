/* An OpenCL driver for tests: PoCL behind a dispatch table that acts like a GPU at its least forgiving.
 *
 * - Buffers have separate host and device copies, and each map has a new address.
 * - Memory is poisoned after unmap, by INVALIDATE, and until a map has completed.
 * - No command starts before its queue is flushed, and even then not until some thread waits or polls, or a tenth of a
 *   second has passed. Setting an event's callback counts as a flush and a poll.
 * - CL_MEM_REFERENCE_COUNT counts no command, and a new buffer reads as zeros.
 * - Using a mapped buffer against the specification counts as a violation. So does a program with atomics on host
 *   memory, on the discrete GPUs of Intel (where they fault) and AMD (where PCIe drops some).
 *
 * STRICT_MODEL names the driver that it acts like, and so which memory it shares after all. models.c has the table.
 * The default, `discrete`, shares only fine-grained SVM and what cl_nv_create_buffer keeps in host memory.
 *
 * On `nvidia`, creating a USE_HOST_PTR buffer pins: it holds the pages until the buffer is released, and whatever is
 * copied from or to those addresses, in any context, moves the held pages if it is more than 16 KiB. That takes
 * io_uring and, without CAP_IPC_LOCK, room under RLIMIT_MEMLOCK. A test that is to catch a stale pin must not pass
 * unless `unheld_pins` is 0. All objects share one dispatch table, which is writable, as NVIDIA's is.
 *
 * For programs that cannot reach `strict_controls`:
 *   STRICT_MEMORY_LIMIT=BYTES
 *   STRICT_REFUSES_PINNING=1
 *   STRICT_BLOCKS=all|reads|writes     such transfers of pageable memory block, although they are non-blocking
 *   STRICT_BLOCKS=idle                 all do, but not between a launch and the next clFinish
 *   STRICT_DEEP_COMMANDS=1             markers, writes and fills take 15 KiB of their caller's stack
 *   STRICT_PACED=1                     commands really take their `nanoseconds`
 *   STRICT_PINS_SMALL=1                transfers of 16 KiB and less move a pin's held pages too
 *   STRICT_KEEPS_LISTS=1               a migration's list of one on the stack is a violation: NVIDIA reads it late
 *   STRICT_FAIL=CALL:AFTER:TIMES:CODE  as in `strict_faults`
 *   STRICT_REPORT=FILE                 receives `strict_counts` at exit, as "key value" lines
 */
#pragma once

#include <CL/cl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STRICT_POISON 0xDB

struct strict_counts {
    uint64_t moved_bytes;    /* copied by transfers, maps and unmaps, and from a new buffer's host pointer */
    uint64_t pageable_bytes; /* the part of that which was transferred from or to memory in no mapping and no one pin */
    uint64_t waits;          /* calls that blocked */
    uint64_t flushes;        /* calls of clFlush */
    uint64_t violations;
    uint64_t created_buffers;
    uint64_t live_objects;      /* objects and SVM that the program has yet to release, samplers and devices apart */
    uint64_t failures;          /* injected ones */
    uint64_t kernel_bus_bytes;  /* the size of each kernel argument that lay across a bus */
    uint64_t kernel_host_bytes; /* or in host memory at all, which integrated GPUs reach more slowly than their own */
    uint64_t uncached_bytes;    /* of write-combined memory, mapped for reading */
    uint64_t leaky_maps;        /* of what cl_nv_create_buffer keeps in host memory */
    uint64_t misaligned_bytes;  /* of reads into memory that starts no cache line */
    uint64_t lent_map_bytes;    /* of device memory, taken by maps of USE_HOST_PTR memory that was pinned already */
    uint64_t polled_events;     /* seen to be complete since the last wait, which alone synchronises memory */
    uint64_t pins;              /* made so far, without the useless ones */
    uint64_t useless_pins;      /* that overlapped another or had read-only pages, and so gained nothing */
    uint64_t unheld_pins;       /* whose pages the system would not hold. They follow the address and cannot go stale */
    uint64_t pinned_bytes;      /* in pins now */
    uint64_t peak_pinned_bytes;
    uint64_t pin_moved_bytes; /* the part of `moved_bytes` that lay in a pin when it moved */
    uint64_t nanoseconds;     /* what all of that would have taken, by fixed prices */
};

struct strict_faults {
    const char *call; /* the OpenCL function that is to fail; "" for any; NULL for none */
    size_t after;     /* such calls to let pass first */
    size_t times;
    cl_int code;
    bool refuses_pinning;
    size_t memory_limit; /* on the sum of all buffers and images; 0 for none */
};

/* The driver exports one of these as `strict_controls`. This query of the platform gives its address too. */
#define STRICT_PLATFORM_CONTROLS 0x7FFF0001
struct strict_controls {
    struct strict_counts (*counts)(void);
    void (*inject)(struct strict_faults faults);
    void (*delay_pin_releases)(double seconds); /* as running kernels do */
};
