/* One process of a trace, replayed: its objects, and what is known of the order of its commands.
 *
 * Where the trace leaves doubt, the model assumes what makes a program correct. */
#pragma once

#include "doctor/diagnosis.h"
#include "doctor/replay/extent.h"
#include "doctor/replay/order.h"

/* How every object begins. Its times count commands. */
struct fy_thing {
    uint64_t handle, handles, made_at, used_at;
    struct fy_stack *stack;
};

struct fy_event {
    struct fy_thing thing;
    struct fy_clock clock;
    bool is_unset, is_gate; /* a user event; one that some command waits for */
};

struct fy_queue {
    struct fy_thing thing;
    struct fy_queue_order order;
    const struct fy_device_facts *device;
    uint64_t number, idle_since;
    bool is_busy; /* it has had a command since the last wait for all of it */
};

struct fy_mapping {
    struct fy_mapping *next;
    uint64_t handle, host, flags, bytes;
    struct fy_extent mapped, object;
    struct fy_stack *stack;
};

struct fy_memory {
    struct fy_thing thing;
    enum fy_memory_form form;
    uint64_t flags; /* with the inherited ones */
    uint64_t bytes, host, context, size[3];
    const struct fy_device_facts *device;
    bool has_callback;

    /* The object whose storage it uses, which may be itself, and where it lies in that. */
    struct fy_memory *root;
    uint64_t offset;

    /* Of a root. */
    uint64_t children;
    bool has_been_used;
    double cost;                 /* the seconds that it took to create it, and to allocate it at its first use */
    struct fy_mapping *mappings; /* newest first */
    void *notes[FY_RULES];
};

struct fy_kernel {
    struct fy_thing thing;
    struct fy_kernel_name *name;
    size_t count;
    bool is_described;
    struct fy_argument {
        uint64_t qualifiers, value;
        bool is_svm;
        uint64_t seen_flags; /* of all the objects that it has been given */
    } arguments[];
};

/* A kernel's stores are unseen. It likely makes one where that is the only place it could. */
enum fy_writing { FY_WRITES_NOT, FY_MAY_WRITE, FY_LIKELY_WRITES, FY_WRITES };

struct fy_access {
    struct fy_memory *memory;
    struct fy_extent extent; /* in the root; for a kernel, all that it could reach */
    enum fy_writing writing;
    bool reads;
    struct fy_argument *argument; /* NULL unless it is a kernel's */
};

struct fy_command {
    const struct fy_command_record *record;
    enum fy_operation operation;
    struct fy_stamp stamp;
    struct fy_clock before; /* what it comes after */
    struct fy_stack *stack;
    struct fy_queue *queue;
    struct fy_kernel *kernel;
    const struct fy_mapping *mapping; /* the one that an unmap ends */
    double seconds;                   /* a read's or write's own, without waiting */
    bool is_pinned;                   /* its host memory */

    /* A copy's source comes second. */
    size_t access_count;
    struct fy_access accesses[FY_MOST_ARGUMENTS];
};

enum { FY_KEPT_PINNED = 64, FY_KEPT_FLIGHTS = 256, FY_KEPT_ARRIVALS = 64, FY_KEPT_THREADS = 64 };

/* Host memory that a command uses after its call. */
struct fy_flight {
    struct fy_extent host;
    struct fy_stamp stamp;
    struct fy_stack *stack;
    bool is_written;
    bool is_excused; /* the driver owns the memory, or tells the program when it may be freed */
    bool is_lent;    /* it is that of a USE_HOST_PTR object, not of a transfer */
};

/* The same for memory that a command writes, until the thread that enqueued it has waited for it. */
struct fy_arrival {
    uint64_t start, end, thread, queue;
    struct fy_stamp stamp;
    bool is_assumed_over; /* on the host's clock, without a wait */
};

struct fy_process {
    struct fy_diagnosis *diagnosis;
    uint64_t commands, queues_made;
    const char *name;
    struct fy_table things[FY_HANDLE_TYPES], devices, stacks;
    void *svms; /* a tsearch tree of fy_memory */
    struct fy_device_facts *latest_device;
    struct fy_order order;
    uint64_t gates;        /* while a command waits for an unset user event, its place in the order is open */
    bool is_blind;         /* there may be commands that the trace lacks */
    bool has_indirect_svm; /* kernels reach SVM that is no argument */
    bool is_cut;           /* the trace lacks what it would have done next */
    bool is_exiting;       /* its objects end because it does */

    /* Rings of the latest. */
    struct fy_pinned {
        struct fy_extent host;
        const struct fy_memory *root;
    } pinned[FY_KEPT_PINNED];
    struct fy_flight flights[FY_KEPT_FLIGHTS];
    uint64_t pinned_count, flight_count;
    struct fy_arrival arrivals[FY_KEPT_ARRIVALS]; /* oldest first */
    size_t arrival_count;

    /* What each thread has waited for itself. A wait is logged when it returns, so it may seem to cover another
     * thread's later commands. */
    struct fy_clock waited[FY_KEPT_THREADS];

    struct fy_call blocked[FY_KEPT_THREADS]; /* calls that have begun to wait and not returned */

    struct fy_stack *latest_ended; /* where the memory of the last release was made, if that ended it */

    struct fy_ledger *ledger;
    struct fy_timing *timing;
    size_t rule; /* the one whose hook is running */
    void *notes[FY_RULES];
};

static inline struct fy_extent fy_whole(const struct fy_memory *memory) {
    return fy_extent_line(memory->offset, memory->bytes);
}

static inline bool fy_is_transfer(const struct fy_command *command) {
    return (command->operation == FY_OP_READ || command->operation == FY_OP_WRITE) && command->access_count;
}

static inline enum fy_direction fy_direction_of(const struct fy_command *command) {
    return command->operation == FY_OP_WRITE ? FY_TO_DEVICE : FY_TO_HOST;
}

/* An argument that the driver did not describe counts too. */
static inline bool fy_is_declared_writable(uint64_t qualifiers) {
    return !(qualifiers & (FY_IS_CONST | FY_IS_CONSTANT)) &&
           (qualifiers & (FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE)) != FY_IS_READ_IMAGE;
}

static inline bool fy_is_fine_svm(const struct fy_memory *memory) {
    return memory->root->form == FY_SVM && memory->root->flags & CL_MEM_SVM_FINE_GRAIN_BUFFER;
}

/* ---- texts.c ---- */

/* A copy that lives as long as the diagnosis. Equal texts have one address. */
const char *fy_intern(struct fy_diagnosis *diagnosis, const char *text);

void fy_stack_add_frame(struct fy_process *process, const struct fy_record *record);
struct fy_stack *fy_stack_of(struct fy_process *process, uint64_t number);

/* ---- things.c ---- */

/* NULL if it is unknown. It counts as used. */
void *fy_thing_find(struct fy_process *process, enum fy_handle_type type, uint64_t handle);

/* Zeroed but for its start. NULL if too many are alive. */
void *fy_thing_add(struct fy_process *process, enum fy_handle_type type, uint64_t handle, uint64_t stack, size_t bytes);

void fy_replay_queue(struct fy_process *process, const struct fy_queue_record *record);
void fy_replay_kernel(struct fy_process *process, const struct fy_record *record);
void fy_replay_argument(struct fy_process *process, const struct fy_argument_record *record);
void fy_replay_handle(struct fy_process *process, const struct fy_handle_record *record);
void fy_things_end(struct fy_process *process);

/* ---- memory.c ---- */

void fy_replay_memory(struct fy_process *process, const struct fy_memory_record *record);

/* After its last handle has gone. */
void fy_memory_end(struct fy_process *process, struct fy_memory *memory);

struct fy_memory *fy_svm_find(struct fy_process *process, uint64_t address);
void fy_mapping_begin(struct fy_process *process, const struct fy_command *command);

/* The caller frees it. NULL if it is unknown. */
struct fy_mapping *fy_mapping_end(struct fy_process *process, struct fy_memory *memory, uint64_t host);
bool fy_host_is_pinned(struct fy_process *process, const struct fy_extent *host);

/* ---- commands.c ---- */

void fy_replay_command(struct fy_process *process, const struct fy_command_record *record);
void fy_replay_wait(struct fy_process *process, const struct fy_wait_record *record);

/* The thread has seen the event complete. */
void fy_replay_completion(struct fy_process *process, const struct fy_call *call, uint64_t handle);

/* ---- host.c ---- */

void fy_host_note_command(struct fy_process *process, const struct fy_command *command);
void fy_host_note_finish(struct fy_process *process, uint64_t thread, const struct fy_queue *queue);
void fy_host_note_free(struct fy_process *process, uint64_t start, uint64_t bytes);

/* From now on the program could know that these commands have ended. */
void fy_assume_over(struct fy_process *process, const struct fy_clock *clock);

/* Whether a command may still be writing to this transfer's host memory. */
bool fy_host_is_being_written(const struct fy_process *process, const struct fy_command_record *transfer);
