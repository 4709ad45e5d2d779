/* What the analysis of a trace finds. */
#pragma once

#include "base/error.h"
#include "doctor/table.h"
#include "trace/format.h"

#include <stdio.h>

enum fy_activity { FY_IN_KERNELS, FY_MOVING, FY_WAITING, FY_ALLOCATING, FY_COMPILING, FY_ELSEWHERE, FY_ACTIVITIES };

/* Names are "" where they are unknown, and `line` is 0. */
struct fy_frame {
    const char *module, *function, *file;
    uint64_t address, line;
    bool is_python;
    enum fy_frame_kind helper_mark; /* FY_NATIVE_FRAME if it has none */
};

struct fy_stack {
    struct fy_frame *frames; /* innermost first */
    size_t count, number;
    bool is_in_use;
    bool is_library; /* the clferry library makes these calls, and no finding is placed here */
    bool does_work;  /* it enqueues a command other than an unmap, creates memory or builds */
    bool is_first_after_fork;
    size_t first_candidate; /* the frames before this one are wrappers, and no site */

    /* Of the objects created here. Times count commands. */
    uint64_t first_created_at, last_created_at, releases;
    double latest_cost; /* the seconds that it took to create, first use and release the last one to end */
};

/* The frame that a programmer would look at, past bindings, libraries and wrappers. NULL for an empty stack. */
const struct fy_frame *fy_stack_site(const struct fy_stack *stack);

/* The same, but it may be in one of the program's own wrappers. */
const struct fy_frame *fy_stack_call(const struct fy_stack *stack);

/* Sets `first_candidate`, once all stacks are known. */
void fy_find_wrappers(struct fy_stack *const *stacks, size_t count);

/* Whether a launch comes from a library that brings its own kernels, which the programmer cannot edit. */
bool fy_stack_runs_foreign_kernel(const struct fy_stack *stack);

/* The next frame outwards that is in the program's own source, or NULL. */
const struct fy_frame *fy_stack_caller(const struct fy_stack *stack, const struct fy_frame *frame);

/* A stack's call as "file:line", with its caller if it may be in a wrapper, or else as an address in its module. */
struct fy_place_name {
    char text[256];
};
struct fy_place_name fy_name_place(const struct fy_stack *stack);

/* Where a finding occurred, with its sums. */
struct fy_site {
    const struct fy_stack *stack; /* the most frequent of those that share the frame; never NULL */
    const char *detail;
    uint64_t count, bytes;
    double seconds;
    bool is_proven;
    bool has_images, has_others; /* what its occurrences were about */
};

enum fy_severity { FY_ERROR, FY_WASTE };

struct fy_finding {
    const char *id, *summary, *fix_opencl, *fix_clferry;
    enum fy_severity severity;
    bool is_proven;
    uint64_t count, bytes;
    double seconds;        /* the estimated saving */
    struct fy_site *sites; /* the costliest first */
    size_t site_count;
    bool is_trivial; /* waste too small to be worth a change */
};

struct fy_device_facts {
    const char *name;
    uint64_t sharing, use_alignment;
    struct fy_costs_record *costs;
    size_t cost_count;
    struct fy_run_facts_record run;
    bool lacks_opencl_12;
};

/* A call on a thread, or a command on a queue. Times are nanoseconds since the run began. */
struct fy_interval {
    uint64_t process, lane, start, duration, bytes;
    bool is_on_device;
    const char *name, *process_name, *device_name;
    enum fy_activity activity;
};

struct fy_interval_sink {
    void (*take)(void *user, const struct fy_interval *interval);
    void *user;
};

/* Reasons why the diagnosis may be incomplete. */
struct fy_caveats {
    bool is_cut, lost_records, has_unseen_commands, was_sampled, lost_objects, lacks_qualifiers, ended_in_a_wait;
    bool lacks_profiling;
};

/* The rounds of the program's loops, without its start, its end and the first launch of each kernel. */
struct fy_steady_state {
    uint64_t rounds, commands, other_commands;
    double wall_seconds, seconds[FY_ACTIVITIES];
};

/* A trace has Linux's numbers. */
enum { FY_SIGILL = 4, FY_SIGABRT = 6, FY_SIGBUS = 7, FY_SIGFPE = 8, FY_SIGSEGV = 11, FY_LAST_SIGNAL = 31 };

/* The signal that ended the program or, going by a shell's exit status, the one that it had started. Otherwise 0. */
static inline uint64_t fy_signal_of(const struct fy_run_record *run) {
    if (run->signal || run->is_on_windows)
        return run->signal;
    return run->exit_status - 128 <= FY_LAST_SIGNAL ? run->exit_status - 128 : 0;
}

enum fy_ending_kind {
    FY_ENDED_NORMALLY,
    FY_WAS_STOPPED, /* by a signal, outside any call */
    FY_LEFT_A_CALL, /* a process was in a call, and is not known to have hung or crashed there */
    FY_HUNG,
    FY_CRASHED,
};

enum { FY_LAST_CALLS = 6 };

struct fy_last_call {
    const char *function, *kernel; /* the latter is "" if it has none */
    const struct fy_stack *stack;
    uint64_t stack_number, thread, start, error; /* as in its fy_call */
    bool is_unfinished;
};

/* How the run ended, for the process that most likely ended it. */
struct fy_ending {
    enum fy_ending_kind kind;
    const char *process;
    uint64_t pid;
    struct fy_last_call calls[FY_LAST_CALLS]; /* oldest first, and unfinished ones last */
    size_t call_count;
    const char *culprit;                  /* it follows "Likely culprit: ", and is "" if there is none */
    const struct fy_stack *culprit_stack; /* may be NULL */
    bool looks_like_crash;
    bool is_culprit_certain; /* no finding could explain it better */
};

static inline const struct fy_last_call *fy_last_call_of(const struct fy_ending *ending) {
    return ending->call_count ? &ending->calls[ending->call_count - 1] : NULL;
}

struct fy_diagnosis {
    const char *command;
    struct fy_run_record run;
    struct fy_ending ending;
    struct fy_caveats caveats;
    struct fy_loss_record loss; /* the earliest, if `lost_records` */
    uint64_t calls, processes;
    struct fy_device_facts **devices; /* one for each process that used it */
    size_t device_count;

    /* The host's time, summed over threads. With the hashing it makes up at least the wall time. */
    double seconds[FY_ACTIVITIES], total_seconds, hashing_seconds;
    uint64_t hashed_bytes; /* in full, and not only by a sample */
    double device_kernel_seconds, run_gain_seconds;
    double run_host_seconds; /* the part of that gain which lies outside OpenCL's calls */
    struct fy_steady_state steady;

    struct fy_finding *findings; /* errors first, then waste by its time, and the trivial last */
    size_t finding_count;

    /* What the above points into. */
    struct fy_table texts;
    struct fy_stack **stacks;
    size_t stack_count;
};

/* Whether the rounds stand for the run. */
static inline bool fy_has_steady_state(const struct fy_diagnosis *diagnosis) {
    return diagnosis->steady.rounds >= 2 && 4 * diagnosis->steady.commands >= diagnosis->steady.other_commands;
}

/* The time that shares are taken of: that of the steady state, or else all but compiling. */
static inline double fy_working_seconds(const struct fy_diagnosis *diagnosis) {
    double seconds = 0;
    for (int activity = 0; activity < FY_ACTIVITIES; activity++)
        seconds += fy_has_steady_state(diagnosis) ? diagnosis->steady.seconds[activity]
                   : activity == FY_COMPILING     ? 0
                                                  : diagnosis->seconds[activity];
    return seconds;
}

/* `sink` may be NULL. Free the diagnosis whatever the result. */
ferry_status fy_diagnose(FILE *trace, const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis,
                         ferry_error *err);

/* The same for a trace that is being written: begin, pass whole encoded records in order, and end. */
struct fy_analysis;
struct fy_analysis *fy_analysis_begin(const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis);
void fy_analysis_take(void *user, const uint8_t *records, size_t bytes);
void fy_analysis_end(struct fy_analysis *analysis);

void fy_diagnosis_free(struct fy_diagnosis *diagnosis);
