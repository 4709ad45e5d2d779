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
};

struct fy_stack {
    struct fy_frame *frames; /* innermost first */
    size_t count, number;

    /* Of the objects created here. Times count commands. */
    uint64_t first_created_at, last_created_at, releases;
    double latest_cost; /* the seconds that it took to create, first use and release the last one to end */
};

/* The frame that a programmer would look at, past wrapper libraries and headers. NULL for an empty stack. */
const struct fy_frame *fy_stack_site(const struct fy_stack *stack);

/* Where a finding occurred, with its sums. */
struct fy_site {
    const struct fy_stack *stack; /* the most frequent of those that share the frame; never NULL */
    const char *detail;
    uint64_t count, bytes;
    double seconds;
    bool is_proven;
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
};

struct fy_device_facts {
    const char *name;
    uint64_t sharing, use_alignment;
    struct fy_costs_record *costs;
    size_t cost_count;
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
};

struct fy_diagnosis {
    const char *command;
    struct fy_run_record run;
    struct fy_caveats caveats;
    struct fy_loss_record loss; /* the earliest, if `lost_records` */
    uint64_t calls, processes;
    struct fy_device_facts **devices; /* one for each process that used it */
    size_t device_count;

    /* The host's time, summed over threads. With the hashing it makes up at least the wall time. */
    double seconds[FY_ACTIVITIES], total_seconds, hashing_seconds;
    double device_kernel_seconds, run_gain_seconds;

    struct fy_finding *findings; /* errors first, then waste by its time */
    size_t finding_count;

    /* What the above points into. */
    struct fy_table texts;
    struct fy_stack **stacks;
    size_t stack_count;
};

/* `sink` may be NULL. Free the diagnosis whatever the result. */
ferry_status fy_diagnose(FILE *trace, const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis,
                         ferry_error *err);

/* The same for a trace that is being written: begin, pass whole encoded records in order, and end. */
struct fy_analysis;
struct fy_analysis *fy_analysis_begin(const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis);
void fy_analysis_take(void *user, const uint8_t *records, size_t bytes);
void fy_analysis_end(struct fy_analysis *analysis);

void fy_diagnosis_free(struct fy_diagnosis *diagnosis);
