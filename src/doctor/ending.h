/* Works out how a run that crashed, hung or was killed came to its end. */
#pragma once

#include "doctor/replay/process.h"

enum { FY_RECENT_LAUNCHES = 16 };

/* What is kept of the process that is being replayed. It starts out zeroed. */
struct fy_history {
    struct fy_last_call calls[FY_LAST_CALLS]; /* a ring */
    uint64_t call_count;
    struct fy_launch {
        struct fy_stamp stamp;
        const char *name;
        const struct fy_stack *stack;
        bool is_on_cpu;
    } launches[FY_RECENT_LAUNCHES]; /* a ring */
    uint64_t launch_count;
    bool is_waiting; /* an unfinished call is one that blocks */
};

/* Call the first two as the rules' hooks are called, exit after fy_replay_exit, and finish once the findings are in. */
void fy_ending_note_record(struct fy_history *history, struct fy_process *process, const struct fy_record *record);
void fy_ending_note_command(struct fy_history *history, const struct fy_command *command);
void fy_ending_note_exit(struct fy_history *history, struct fy_process *process);
void fy_ending_finish(struct fy_diagnosis *diagnosis);
