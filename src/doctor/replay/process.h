/* One process of a trace, replayed: its objects, and what is known of the order of its commands.
 *
 * Where the trace leaves doubt, the replay assumes what makes a program correct. */
#pragma once

#include "doctor/diagnosis.h"
#include "doctor/replay/attempt.h"
#include "doctor/replay/clock.h"
#include "doctor/replay/extent.h"

/* The first member of every OpenCL object. Its times count commands. */
struct fy_object {
    uint64_t handle, references, created_at, used_at;
    struct fy_stack *stack; /* where it was created */
    uint64_t serial;        /* from 1, in the order of creation; unlike a handle, it is never used again */
};

/* What is left of an object after the program's last release. */
struct fy_released {
    const struct fy_stack *stack; /* of that release */
    uint64_t time;
    enum fy_memory_form form;
    bool is_reachable;                  /* the driver may keep it alive, and hand it to the program again */
    const struct fy_stack *reported_at; /* the replay leaves it alone */
};

struct fy_program {
    struct fy_object object;
    uint64_t context, hash;
};

struct fy_event {
    struct fy_object object;
    struct fy_clock clock;
    bool is_unset, is_awaited; /* a user event without a status; and a command or the host waits for it */
    bool has_callback;

    /* Of its command; zeros for a user event. `command` counts the process's commands. */
    uint64_t context, queue, thread, command;
    struct fy_stamp stamp;
};

struct fy_queue {
    struct fy_object object;
    struct fy_clock barrier; /* what its next command waits for */
    struct fy_clock issued;  /* all its commands */
    uint32_t lane;           /* of its latest command */
    bool is_out_of_order;
    const struct fy_device_facts *device;
    uint64_t context, number, idle_since;
    bool is_busy; /* it has had a command since the last wait for all of it */
};

struct fy_mapping {
    struct fy_mapping *next;
    uint64_t handle, host, flags, bytes;
    struct fy_extent mapped, whole; /* in the root: the range, and the object that it is part of */
    struct fy_stack *stack;
};

struct fy_memory {
    struct fy_object object;
    enum fy_memory_form form;
    uint64_t flags; /* with the inherited ones */
    uint64_t bytes, host, context, size[3];
    const struct fy_device_facts *device;
    bool has_callback; /* for its destruction */

    /* The object whose storage it uses, which may be itself, and where it lies in that. */
    struct fy_memory *root;
    uint64_t offset;

    /* Of a root. */
    uint64_t children;
    bool has_been_used;
    struct fy_extent host_extent; /* of a CL_MEM_USE_HOST_PTR object, if its layout is known */
    uint64_t wrapper_number;      /* counts such objects from 1 */
    bool is_aliased;              /* another has had some of its host memory */
    double cost;                  /* the seconds that it took to create it, and to allocate it at its first use */
    struct {
        bool is_cacheable, is_replaced; /* the latter if the layer would recycle it or upload its contents */
        double cost;                    /* in that case */
    } under_run;
    struct fy_mapping *mappings; /* newest first */
    struct fy_memory *next_ended;
    void **rule_states; /* the replay leaves it alone */
};

struct fy_kernel {
    struct fy_object object;
    const char *name;
    size_t count;
    bool is_described;                              /* the driver gave the qualifiers of all arguments */
    uint64_t indirect[FY_REPLAY_INDIRECT_POINTERS]; /* SVM from clSetKernelExecInfo, up to a 0 */
    struct fy_argument {
        const char *kernel_name;
        size_t index;
        uint64_t qualifiers, value;
        uint64_t serial; /* of the memory that `value` stood for when it was set, or 0 */
        bool is_set, is_svm;
        uint64_t seen_flags; /* of all the objects that it has been given */
    } arguments[];
};

/* A trace does not show a kernel's stores. It likely writes an argument if it can write no other. */
enum fy_writing { FY_NEVER_WRITES, FY_MAY_WRITE, FY_LIKELY_WRITES, FY_WRITES };

/* What a command does to one memory object. */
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
    struct fy_mapping *mapping; /* the one that an unmap ends */
    double seconds;             /* a read's or write's own, without waiting */
    bool is_pinned;             /* its host memory */

    /* A copy's source comes second. */
    size_t access_count;
    struct fy_access accesses[FY_MOST_ARGUMENTS];
};

/* Host memory that a command uses after its call has returned. */
struct fy_host_use {
    struct fy_extent host;
    struct fy_stamp stamp;
    struct fy_stack *stack;
    bool is_written;
    bool is_managed;  /* the driver owns the memory, or tells the program when it may be freed */
    bool is_host_ptr; /* it is that of a USE_HOST_PTR object, not of a transfer */
};

/* Host memory that a command writes, until the thread that enqueued it has waited for it. */
struct fy_pending_write {
    uint64_t start, end, thread, queue;
    struct fy_stamp stamp;
    bool is_assumed_complete; /* it is in `completed`, though nobody has waited for it */
};

/* The calls since the last round ended; see steady_state.c. */
struct fy_round {
    uint64_t start, end, thread, commands; /* `thread` made the latest call */
    struct fy_stamp awaited;
    bool is_begun, is_warm_up, has_kernels;
    double seconds_before[FY_ACTIVITIES], hashing_before;

    /* Of the commands after its latest first launch. Counts and times are by activity. */
    struct fy_round_tail {
        uint64_t after, start; /* that launch's number, and when the first of them began to run */
        uint64_t commands[FY_ACTIVITIES], timed[FY_ACTIVITIES];
        double device_seconds[FY_ACTIVITIES], allocating_before;
    } tail;
    struct fy_steady_state sum; /* of the process's earlier rounds */
};

/* The commands since the program last had none under way. */
struct fy_batch_times {
    struct fy_clock issued;
    double start, in_calls, expected; /* the host's time in calls, and what the measurements explain of that */
    double sped_up, gain;             /* of the non-blocking transfers that `run` takes over */
    bool has_unpriced_work;
};

struct fy_waits {
    struct fy_batch_times batch;

    /* The host's first pass over the latest results, after pageable reads, and the part of it that `run` saves. */
    double pass_seconds, pass_gain;
    bool has_launched; /* since then */

    /* Of the latest call. */
    uint64_t thread;
    double call_end, hashing_seconds;
};

struct fy_process {
    struct fy_diagnosis *diagnosis;
    struct fy_timing *timing;
    struct fy_forecast *forecast;
    struct fy_waits waits;
    struct fy_round round;
    const char *name;
    uint64_t pid, flags, commands, queue_count, object_count;
    struct fy_table released[FY_HANDLE_TYPES];
    struct fy_table objects[FY_HANDLE_TYPES], devices, stacks;
    void *svms; /* a tsearch tree of fy_memory */
    struct fy_device_facts *latest_device;
    struct fy_memory *ended;       /* roots that have just ended, for the caller of the replay to free */
    struct fy_stack *latest_ended; /* where the memory of the last release was created, if that ended it */

    struct fy_clock issued; /* all commands */

    /* What the program knows to have ended. Its threads share this clock, since a trace lacks their locks and joins. */
    struct fy_clock completed;

    /* What each thread has waited for itself. A wait is logged when it returns, so in `completed` it may seem to cover
     * another thread's later commands. */
    struct fy_clock waited[FY_REPLAY_THREADS];
    struct fy_call blocked[FY_REPLAY_THREADS]; /* calls that have begun to wait and not returned */

    uint64_t awaited_user_events; /* while there is one, the order of commands is not settled */
    bool misses_commands;         /* there may be commands that the trace lacks */
    bool has_unseen_objects;      /* an extension may have created some, with the handles of released ones */
    bool has_indirect_svm;        /* kernels reach SVM that is no argument */
    bool is_cut;                  /* the trace lacks what it would have done next */
    bool is_exiting;              /* its objects end because it does */

    /* Rings, in which new entries overwrite the oldest. */
    struct fy_pinned {
        struct fy_extent host;
        uint64_t owner; /* the handle of the root, or of an object that the trace does not describe; 0 if free */
    } pinned[FY_REPLAY_PINNED_RANGES];
    struct fy_host_use host_uses[FY_REPLAY_HOST_USES];
    struct fy_memory *wrappers[FY_REPLAY_WRAPPERS]; /* roots with a `host_extent`, or NULL */
    uint64_t pinned_count, host_use_count, wrapper_count;

    struct fy_pending_write pending_writes[FY_REPLAY_PENDING_WRITES]; /* oldest first */
    size_t pending_write_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its variable */
#define FOR_EACH_ACCESS(command, access)                                                                               \
    for (const struct fy_access *access = (command)->accesses; access < (command)->accesses + (command)->access_count; \
         access++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool fy_is_complete(const struct fy_process *process, struct fy_stamp stamp) {
    return fy_is_before(stamp, &process->completed);
}

/* Equal for the same argument of all kernels with one name. */
static inline uint64_t fy_argument_key(const struct fy_argument *argument) {
    return fy_mix((uintptr_t)argument->kernel_name, argument->index);
}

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

/* A copy that lives as long as the diagnosis. Equal texts have one address. */
const char *fy_intern(struct fy_diagnosis *diagnosis, const char *text);

/* The same for a text that printf would write. */
__attribute__((format(FY_PRINTF_STYLE, 2, 3))) const char *fy_format(struct fy_diagnosis *diagnosis, const char *format,
                                                                     ...);

/* The usual function for a cl_command_type, or for an fy_memory_form. */
const char *fy_command_name(uint64_t type);

static inline const char *fy_creator_name(uint64_t form) {
    static const char *const creators[] = {"clCreateBuffer", "clCreateSubBuffer", "clCreateImage", "clSVMAlloc"};
    return creators[form % FY_COUNT(creators)];
}

static inline bool fy_is_svm_command(uint64_t type) {
    return type >= CL_COMMAND_SVM_FREE && type <= CL_COMMAND_SVM_UNMAP;
}

/* The SVM allocation that holds the address, or NULL. */
struct fy_memory *fy_svm_find(struct fy_process *process, uint64_t address);

/* NULL unless the handle had been released when the call began. */
struct fy_released *fy_released_before(const struct fy_process *process, enum fy_handle_type type, uint64_t handle,
                                       const struct fy_call *call);
bool fy_argument_is_released(struct fy_process *process, const struct fy_argument *argument);

/* For the record of an attempt: whether a released object explains its failure, and its kernel if it is a launch. */
bool fy_attempt_has_released(struct fy_process *process, const struct fy_record *record);

static inline const struct fy_kernel *fy_launched_kernel(const struct fy_process *process,
                                                         const struct fy_record *record) {
    uint64_t handle = fy_is_launch(record->text) ? fy_given_handle(&record->attempt, FY_KERNEL) : 0;
    return fy_table_get(&process->objects[FY_KERNEL], handle);
}

/* The stack that has this number in the process's records. Never NULL. */
struct fy_stack *fy_stack_of(struct fy_process *process, uint64_t number);

/* NULL if the handle is unknown. It sets the object's `used_at`. */
void *fy_object_find(struct fy_process *process, enum fy_handle_type type, uint64_t handle);

/* Whether an earlier command may still be writing to this transfer's host memory. */
bool fy_host_is_being_written(struct fy_process *process, const struct fy_command_record *transfer);
