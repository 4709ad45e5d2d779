/* What the strict driver's files share. */
#pragma once

#include "strict.h"

#include <CL/cl_icd.h>
#include <pthread.h>
#include <stdatomic.h>

#define HOST_POINTER_FLAGS (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)

enum { CACHE_LINE_BYTES = 64 };

/* ---- models.c ---- */

enum trait {
    UNIFIED = 1 << 0,                   /* it claims so */
    BUS = 1 << 1,                       /* kernels reach shared memory across one */
    SHARES_PLAIN = 1 << 2,              /* buffers without a host-pointer flag */
    SHARES_ALLOC = 1 << 3,              /* ALLOC_HOST_PTR buffers */
    KEEPS_SHADOW = 1 << 4,              /* a map that copies has the same address each time, and no poison */
    MOVES_SHARED_MAPS = 1 << 5,         /* one that does not copy has a new address, which faults after the unmap */
    DAMAGES_LENT_MEMORY = 1 << 6,       /* poisons USE_HOST_PTR memory after unmap and on release */
    COMBINES_WRITES = 1 << 7,           /* in ALLOC_HOST_PTR memory, under some access flags */
    REFUSES_ADJACENT_MAPS = 1 << 8,     /* a write map that ends where a live one begins */
    REFUSES_OWN_MEMORY = 1 << 9,        /* USE_HOST_PTR on a pointer that a map gave */
    IMPORTS_FOR_KERNELS_ONLY = 1 << 10, /* cl_arm_import_memory before 1.1.0 */
    READS_SOURCES_EARLY = 1 << 11,      /* of small non-blocking writes */
    PINS_NOTHING = 1 << 12,             /* a pointer that a map gave is as pageable as any other */
    PINS_AT_CREATION = 1 << 14,         /* USE_HOST_PTR memory, whose map then takes device memory of its own */
    HIDES_CHILDREN = 1 << 15,           /* sub-buffers and images do not show in their parent's reference count */
    LACKS_HOST_ATOMICS = 1 << 16,       /* a kernel's atomics fault or go wrong in host memory */
};

struct vendor {
    const char *platform, *platform_vendor, *device_vendor;
    cl_uint id;
};

struct model {
    const char *name, *device_name, *version;
    cl_device_svm_capabilities svm; /* fine-grained means that the caches are coherent */
    size_t use_alignment;           /* USE_HOST_PTR is shared if address and size are multiples of this; 0 for never */
    const char *extensions;
    const struct vendor *vendor;
    unsigned traits;
};

extern const struct model *model;
void choose_model(void);
bool has_extension(const char *name);

static inline bool is(enum trait trait) {
    return model->traits & trait;
}

/* ---- platform.c and faults.c ---- */

struct tallies {
    _Atomic uint64_t moved_bytes, pageable_bytes, waits, violations, created_buffers, live_objects, failures;
    _Atomic uint64_t commands, kernel_bytes, kernel_bus_bytes, uncached_bytes, leaky_maps, misaligned_bytes;
    _Atomic uint64_t lent_map_bytes, polled_events, flushes;
    _Atomic uint64_t kernel_host_bytes;
    _Atomic uint64_t pins, useless_pins, unheld_pins, pinned_bytes, peak_pinned_bytes, pin_moved_bytes;
};

extern cl_icd_dispatch pocl, table;
extern struct tallies tallies;
extern bool pins_small_transfers;

/* Routes the calls on one of PoCL's objects, or NULL, through `table`. */
void *capture(void *object);

/* The same for an object that the program now has to release. */
void *hand_out(void *object);

void violation(const char *what);

/* The code that `call` is to fail with now, or CL_SUCCESS. */
cl_int injected_failure(const char *call);
struct strict_faults current_faults(void);
void read_environment(void);

/* Counts a command, and with STRICT_PACED sleeps until the modelled time has passed. */
void count_command(void);
extern __attribute__((visibility("default"))) const struct strict_controls strict_controls;

#define FAIL_IF_INJECTED(call)                     \
    do {                                           \
        cl_int injected = injected_failure(#call); \
        if (injected != CL_SUCCESS)                \
            return injected;                       \
    } while (0)

/* For the calls that return an object, and their code through a pointer. */
static inline void *refuse(cl_int code, cl_int *result) {
    if (result)
        *result = code;
    return NULL;
}

#define REFUSE_IF_INJECTED(call, result)           \
    do {                                           \
        cl_int injected = injected_failure(#call); \
        if (injected != CL_SUCCESS)                \
            return refuse(injected, result);       \
    } while (0)

#define WAITS cl_uint wait_count, const cl_event *wait_list, cl_event *event

/* ---- queues.c ---- */

/* The wait list to give PoCL for one command: the program's, and the gate that keeps the command from starting. */
struct hold {
    cl_command_queue queue;
    cl_uint count;
    const cl_event *list;
    cl_event *owned;
};

struct hold hold_back(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list);

/* Call after the command, with PoCL's code and event: blocks if asked to, and gives the event to the program or
 * releases it. */
cl_int conclude(struct hold hold, cl_int code, cl_event done, cl_bool blocks, cl_event *event);

/* Marks the queue, which may be NULL, as flushed; changes the number of waiters; and opens the gates that are due. */
void advance(cl_command_queue flushed, int more_waiters);
void poll_once(cl_command_queue flushed);
void open_every_gate(void);

/* The body of most commands. The arguments are PoCL's between the queue and the wait list. */
#define PASS_ON(call, blocks, ...)                                            \
    struct hold hold = hold_back(queue, wait_count, wait_list);               \
    cl_event done = NULL;                                                     \
    cl_int code = pocl.call(queue, __VA_ARGS__ hold.count, hold.list, &done); \
    return conclude(hold, code, done, blocks, event)

/* ---- events.c ---- */

/* Makes an event that the program has just been given report this command type. */
void disguise(cl_event event, cl_command_type type);

/* ---- memory.c ---- */

struct object {
    cl_mem mem, parent;
    size_t bytes; /* that count against the memory limit */
    size_t handles, children;
    cl_mem_flags flags; /* as the program gave them, with those that it inherits */
    char *lent;         /* USE_HOST_PTR memory that the device does not use */
    bool is_shared;     /* PoCL's own map is right: the device works on host memory, or this is an image */
    char *shadow;       /* where maps copy to, if it is kept */
    char *storage;      /* shared memory that each map shows at a new address */
    char *imported;     /* host memory that clImportMemoryARM was given */
    char *external;     /* the dma-buf behind cl_khr_external_memory */
    struct pin *pin;    /* of `lent` */
    char *unfilled;     /* the device's copy of `lent`, until its first use */
    bool is_acquired, is_write_combined, is_for_kernels_only, leaks_when_mapped;
    struct object *next;
};

/* A copy of the record, empty for an unknown object. */
struct object look_up(cl_mem mem);

/* Records a new object, and returns its handle. An empty one gives NULL. */
cl_mem enlist(struct object object);
bool has_room(size_t bytes, bool pins);

/* Of the allocation that starts there, or 0. */
size_t svm_bytes(const void *pointer);

/* With a live import that is not whole pages. */
bool shares_page_with_import(const char *start, size_t bytes);

/* Gives a pinning buffer its device memory and its contents, unless it has them. */
void fill_at_first_use(cl_mem mem);
void set_acquired(cl_mem mem, bool is_acquired);

/* ---- buffers.c and imports.c ---- */

/* Unmaps the pages when PoCL destroys `mem`, or now if that is NULL. */
void unmap_with(cl_mem mem, void *start, size_t bytes);
bool is_writable(void *memory);
cl_mem import_external(cl_context context, int descriptor, cl_mem_flags flags, size_t bytes, cl_int *result);
void *import_function(const char *name);

/* ---- maps.c ---- */

enum use { READS, WRITES };

/* Counts a violation if a command may not use the object now, and else readies it. Kernels count as reading. */
void check_unmapped(cl_mem mem, enum use use);
cl_uint count_mappings(cl_mem mem);

/* For a new object, which may have the address of one that was set as an argument and never used. */
void forget_argument(cl_mem mem);
void abandon_mappings(cl_mem mem);
bool is_inside_mapping(const void *pointer);

/* The same, but not for the program's memory that it has lent. */
bool is_drivers_own(const void *pointer);

/* ---- pins.c ---- */

/* The host's side of a transfer. */
struct host_range {
    char *start;
    size_t row_bytes, rows, slices, row_pitch, slice_pitch;
};

struct host_range linear_range(const void *start, size_t bytes);
size_t bytes_in(struct host_range range);

/* From the first byte to the last, with the gaps. */
size_t span_of(struct host_range range);
void for_each_row(struct host_range range, void (*visit)(void *user, size_t offset, size_t bytes), void *user);

/* NULL for a pin that gains nothing, which destroy_pin accepts. */
struct pin *create_pin(void *start, size_t bytes);
void destroy_pin(struct pin *pin);
void delay_pin_releases(double seconds);
bool lies_in_pin(struct host_range range);

/* Whether a map has made transfers at this address run at the speed of the bus. */
bool is_pinned_by_driver(const void *pointer);

/* Fills `copy`, which has the range's pitches, for a write, or empties it for a read. Returns whether that went through
 * a pin. */
bool move_host_range(struct host_range range, enum use use, char *copy);

/* What a write would take from the range, to be freed. NULL unless it lies in a pin. */
void *copy_from_pin(struct host_range range);

/* ---- pages.c. One call at a time ---- */

enum { NO_SLOT = -1 };

/* Returns NO_SLOT if io_uring is forbidden, RLIMIT_MEMLOCK is reached, or the pages are read-only or a disk file's. */
int hold_pages(void *start, size_t bytes);
void release_pages(int slot);
void move_held_pages(int slot, struct host_range range, enum use use, char *copy);

/* ---- transfers.c ---- */

struct transfer {
    cl_mem mem;
    enum use use;
    enum { LINEAR, RECTANGLE, IMAGE } shape;
    struct host_range host;
    bool is_for_map; /* and so never counts as pageable */
    /* As the program gave them. */
    const size_t *origin, *host_origin, *region;
    size_t offset, row, slice, host_row, host_slice;
};

struct transfer linear_transfer(cl_mem mem, enum use use, size_t offset, size_t bytes, const void *host);
struct host_range pixel_range(cl_mem image, const size_t *region, size_t row, size_t slice, const void *host);

/* Neither checks nor counts. */
cl_int enqueue_transfer(struct hold hold, const struct transfer *transfer, cl_event *done);

/* For the commands that old imports cannot take part in. */
#define FAIL_IF_FOR_KERNELS_ONLY(mem)         \
    do {                                      \
        if (look_up(mem).is_for_kernels_only) \
            return CL_INVALID_OPERATION;      \
    } while (0)

void install_queues(void);
void install_events(void);
void install_memory(void);
void install_buffers(void);
void install_images(void);
void install_maps(void);
void install_transfers(void);
void install_commands(void);
void install_programs(void);
void install_intel(void);
void install_blocking(void);
void install_stack(void);
void install_opencl_11(void);
void *extension_function(const char *name);
