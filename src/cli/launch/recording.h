/* Runs a program under the recorder, and turns its logs into a trace and a diagnosis. */
#pragma once

#include "cli/launch/launch.h"
#include "doctor/diagnosis.h"

struct recording {
    struct fy_channel channel;
    struct fy_child child;
    struct fy_run_record run;
};

/* The program runs even if it cannot be recorded, after a complaint. Close the channel afterwards. */
struct recording record_program(const struct arguments *arguments);

/* False if it was not recorded, or never ran, as when its name was mistyped behind a wrapper. */
bool has_results(const struct recording *recording);

/* For one that has results. `trace` and `sink` may be NULL. Errors in writing show on the file. */
void diagnose_recording(const struct arguments *arguments, const struct recording *recording, FILE *trace,
                        const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis);
