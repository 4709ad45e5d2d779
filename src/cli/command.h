/* What the files of the command share. Each command has a file of its name, and prints its report to standard output.
 * The manual lists the JSON keys. */
#pragma once

#include "base/text.h"
#include "bench/bench.h"
#include "cli/report/json.h"
#include "cli/report/output.h"
#include "device/discover.h"
#include "doctor/diagnosis.h"
#include "layer/common/protocol.h"
#include "probe/probe.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct arguments {
    const char *device;
    bool wants_help, json, no_save;
    size_t max_size, max_trace;
    struct fy_bench_plan plan;

    char **program; /* with its arguments, or NULL */
    bool is_forced, is_quiet, skips_preload, skips_hashing, fails_on_error, fails_on_waste;
    const char *json_path, *html_path, *timeline_path, *save_path, *load_path;
};

/* Each returns the exit status. */
int run_devices(const struct arguments *arguments);
int run_probe(const struct arguments *arguments);
int run_bench(const struct arguments *arguments);
int run_program(const struct arguments *arguments);
int run_doctor(const struct arguments *arguments);

/* ---- Options. One table serves the parser and --help, and the completion reads --help. ---- */

enum { MOST_OPTIONS = 12 };

struct command_option {
    const char *name;
    const char *value; /* what --help calls it, or NULL if the option takes none */
    const char *help;
    /* Without `parse`, the value goes to the string at this offset in struct arguments, or true to the bool there. */
    size_t field;
    ferry_status (*parse)(char *text, struct arguments *arguments, ferry_error *err);
    char letter;
};

struct command {
    const char *name, *summary;
    int (*run)(const struct arguments *arguments);
    bool takes_program;
    const char *about;
    struct command_option options[MOST_OPTIONS];
    const char *examples;
};

/* NULL if there is none of that name. */
const struct command *find_command(const char *name);

void print_overview(FILE *stream);
void print_help(const struct command *command);

/* ---- Devices. The OpenCL library is opened only to use one. So `run` and `doctor` work whichever library the program
 * brings, and a trace can be read on a machine that has none. ---- */

ferry_status list_devices(struct fy_device_list *list, ferry_error *err);
ferry_status open_device(const struct ferry_open_params *params, ferry_device **dev, ferry_error *err);

/* The line, and the keys, that identify a device in every report. */
void print_device_title(const struct fy_caps *caps);
json_t *device_json(const struct fy_caps *caps);

/* `saved_path` is the profile's, or NULL. */
void print_probe_plan(const struct fy_caps *caps);
void print_probe_report(const struct fy_probe_report *report, const char *saved_path);
json_t *probe_report_json(const struct fy_probe_report *report, const char *saved_path);

/* ---- The files that options name. Each is written whole or not at all, as struct fy_file describes. ---- */

enum output_kind { JSON_OUTPUT, HTML_OUTPUT, TIMELINE_OUTPUT, TRACE_OUTPUT, OUTPUT_KINDS };

struct output {
    const char *path;    /* as it was given, or NULL */
    struct fy_file file; /* without a stream unless it is open */
};

/* Call before any work is done for them. Complains and returns false, with none open, if one cannot be written or would
 * replace a program or an input. */
bool open_outputs(const struct arguments *arguments, struct output outputs[OUTPUT_KINDS]);

/* Puts the file in place, or complains and returns false. Nothing is done for one that is not open. */
bool commit_output(struct output *output);

/* Both write and release the value, and commit. A page needs no network: the folder report/page has what draws it. */
bool save_json(json_t *value, struct output *output);
enum page { DOCTOR_PAGE, PROBE_PAGE };
bool save_html(enum page page, json_t *data, struct output *output);

/* For those that are still open. Their old files stay. */
void discard_outputs(struct output outputs[OUTPUT_KINDS]);

/* ---- Starting a program so that it and its children load one of our layers ---- */

/* Sets the environment up for the layer with this file name. Complains and returns false on failure, and also for an
 * invalid CLFERRY_ variable, which the layer could only ignore. */
bool attach_layer(const char *layer, const struct arguments *arguments);

/* The part of that which depends on the system. It finds the layer's folder, or complains and returns false. */
bool prepare_layer(const char *layer, const struct arguments *arguments, char folder[FY_PATH_BYTES]);

/* What to say if no process turns out to start the layer. Call it first: the program may remove or replace its file. */
const char *why_unattached(const struct arguments *arguments);

/* fy_run_program, with a complaint if the program does not start. */
struct fy_child launch_program(const struct arguments *arguments);

/* False if it did not start, and if it is a wrapper such as a shell or env that could not start the real one. */
bool has_program_run(struct fy_child child, bool has_attached);

/* The command's exit status: the program's, unless that succeeded and the command has failed. It may not return. */
int pass_status_on(struct fy_child child, bool has_command_succeeded);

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
