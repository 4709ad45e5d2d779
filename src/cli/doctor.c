/* clferry doctor */
#include "cli/doctor.h"

#include "cli/absence.h"
#include "cli/attach.h"
#include "cli/channel.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/html.h"
#include "cli/opencl.h"
#include "cli/output.h"
#include "doctor/seal.h"
#include "layer/attach/protocol.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum output { JSON_OUTPUT, HTML_OUTPUT, TIMELINE_OUTPUT, SAVED_OUTPUT, OUTPUTS };

struct outputs {
    const char *paths[OUTPUTS];
    FILE *files[OUTPUTS];
};

static bool is_same_file(const char *first, const char *second) {
    struct stat a;
    struct stat b;
    return first && second && stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool open_outputs(const struct arguments *arguments, struct outputs *outputs) {
    *outputs = (struct outputs){
        {arguments->json_path, arguments->html_path, arguments->timeline_path, arguments->save_path}, {NULL}};
    for (int i = 0; i < OUTPUTS; i++) {
        bool is_taken = is_same_file(outputs->paths[i], arguments->load_path);
        for (int earlier = 0; earlier < i; earlier++)
            is_taken |= is_same_file(outputs->paths[i], outputs->paths[earlier]);
        if (is_taken)
            complain("\"%s\" is given for two purposes", outputs->paths[i]);
        if (is_taken || (outputs->paths[i] && !(outputs->files[i] = open_output(outputs->paths[i]))))
            return false;
    }
    return true;
}

/* Closes those that are still open. */
static bool close_outputs(struct outputs *outputs) {
    bool is_written = true;
    for (int i = 0; i < OUTPUTS; i++)
        if (outputs->files[i])
            is_written &= close_output(outputs->files[i], outputs->paths[i]);
    return is_written;
}

static FILE *take_output(struct outputs *outputs, enum output which) {
    FILE *file = outputs->files[which];
    outputs->files[which] = NULL;
    return file;
}

static bool write_reports(const struct fy_diagnosis *diagnosis, json_t *timeline, struct outputs *outputs) {
    bool is_written = true;
    if (outputs->files[JSON_OUTPUT])
        is_written =
            save_json(diagnosis_json(diagnosis), take_output(outputs, JSON_OUTPUT), outputs->paths[JSON_OUTPUT]);
    if (outputs->files[HTML_OUTPUT]) {
        json_t *data = diagnosis_json(diagnosis);
        json_object_set(data, "timeline", timeline);
        is_written &= save_html(DOCTOR_PAGE, data, take_output(outputs, HTML_OUTPUT), outputs->paths[HTML_OUTPUT]);
    }
    return is_written;
}

static bool should_fail(const struct arguments *arguments, const struct fy_diagnosis *diagnosis) {
    /* Errors come first. */
    return diagnosis->finding_count &&
           (arguments->fails_on_waste || (arguments->fails_on_error && diagnosis->findings[0].severity == FY_ERROR));
}

/* Tells whether all is well. `absence` is NULL for a saved trace. */
static bool report(const struct arguments *arguments, FILE *trace, const char *absence, struct outputs *outputs) {
    struct timeline *timeline = timeline_begin(outputs->files[TIMELINE_OUTPUT], outputs->files[HTML_OUTPUT]);
    struct fy_interval_sink sink = {timeline_take, timeline};
    bool wants_intervals = outputs->files[TIMELINE_OUTPUT] || outputs->files[HTML_OUTPUT];
    struct fy_diagnosis diagnosis;
    ferry_error err;
    bool is_well = fy_diagnose(trace, wants_intervals ? &sink : NULL, &diagnosis, &err) == FERRY_OK;
    json_t *page_timeline = timeline_end(timeline);
    if (!is_well)
        complain("cannot read \"%s\": %s", absence ? "the trace" : arguments->load_path, err.text);
    else if (absence && !diagnosis.processes && !diagnosis.caveats.lost_records)
        complain("no process attached: %s", absence);
    else
        print_diagnosis(&diagnosis);
    is_well = is_well && write_reports(&diagnosis, page_timeline, outputs) && !should_fail(arguments, &diagnosis);
    json_decref(page_timeline);
    fy_diagnosis_free(&diagnosis);
    return is_well;
}

static int load(const struct arguments *arguments) {
    FILE *trace = fopen(arguments->load_path, "re");
    if (!trace) {
        complain("cannot read \"%s\": %m", arguments->load_path);
        return EXIT_FAILURE;
    }
    struct outputs outputs;
    bool is_well = open_outputs(arguments, &outputs) && report(arguments, trace, NULL, &outputs);
    fclose(trace);
    return close_outputs(&outputs) && is_well ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* ---- A run ---- */

static ferry_device *open_same_device(const char *name, const char *platform, const char *driver) {
    struct fy_device_list list;
    ferry_device *dev = NULL;
    if (list_devices(&list, NULL) != FERRY_OK)
        return NULL;
    for (size_t i = 0; i < list.count && !dev; i++) {
        const struct fy_caps *caps = &list.devices[i];
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        if (!strcmp(caps->name, name) && !strcmp(caps->platform, platform) && !strcmp(caps->driver, driver))
            open_device(ferry_open_params(.device = index, .log = show_warning), &dev, NULL);
    }
    fy_devices_free(&list);
    return dev;
}

static struct child record(const struct arguments *arguments, struct fy_run_record *run) {
    char epoch[24];
    uint64_t began = fy_nanoseconds();
    snprintf(epoch, sizeof epoch, "%" PRIu64, began);
    setenv(FY_EPOCH_VARIABLE, epoch, 1);
    if (arguments->skips_hashing)
        setenv(FY_NO_HASH_VARIABLE, "1", 1);
    struct child child = run_child(arguments->program);
    *run = (struct fy_run_record){
        fy_nanoseconds() - began, WIFEXITED(child.status) ? (uint64_t)WEXITSTATUS(child.status) : 0,
        WIFSIGNALED(child.status) ? (uint64_t)WTERMSIG(child.status) : 0, !secure_getenv(FY_NO_HASH_VARIABLE)};
    /* The command's own use of the device is for no layer to see, and names are not to be fetched from a server. */
    unsetenv("OPENCL_LAYERS");
    unsetenv("DEBUGINFOD_URLS");
    return child;
}

static bool copy_file(FILE *from, FILE *to) {
    char piece[64 * KiB];
    for (size_t bytes; (bytes = fread(piece, 1, sizeof piece, from));)
        fwrite(piece, 1, bytes, to);
    return fseek(from, 0, SEEK_SET) == 0;
}

static bool seal_and_report(const struct arguments *arguments, const struct channel *channel, const char *absence,
                            struct fy_run_record run, struct outputs *outputs) {
    char command[FY_MOST_TEXT_BYTES] = "";
    for (size_t i = 0, length = 0; arguments->program[i] && length < sizeof command; i++)
        length +=
            (size_t)snprintf(command + length, sizeof command - length, "%s%s", i ? " " : "", arguments->program[i]);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/trace", channel->folder);
    FILE *trace = fopen(path, "w+e");
    if (!trace) {
        complain("cannot write \"%s\": %m", path);
        return false;
    }
    fy_seal(&(struct fy_sealing){channel->folder, command, run, open_same_device}, trace);
    /* What has been written is still a cut trace. */
    if (fflush(trace) != 0 || ferror(trace))
        complain("cannot write all of \"%s\": %m; set TMPDIR to a folder with more room", path);
    rewind(trace);
    bool is_well = (!outputs->files[SAVED_OUTPUT] || copy_file(trace, outputs->files[SAVED_OUTPUT])) &&
                   report(arguments, trace, absence, outputs);
    fclose(trace);
    return is_well;
}

int run_doctor(const struct arguments *arguments) {
    if (arguments->load_path ? arguments->program || arguments->save_path || arguments->skips_hashing
                             : !arguments->program) {
        complain("%s (see clferry doctor --help)",
                 arguments->load_path ? "--load takes no program, --save or --no-hash" : "no program is given");
        return EXIT_USAGE;
    }
    reserve_standard_files();
    if (arguments->load_path)
        return load(arguments);
    struct outputs outputs;
    struct channel channel;
    if (!are_settings_sound())
        return EXIT_FAILURE;
    if (!open_outputs(arguments, &outputs) ||
        !attach(FY_RECORD_LIBRARY, arguments->skips_preload ? PRELOAD_NOTHING : PRELOAD_LAYER_TOO) ||
        !channel_open(&channel)) {
        close_outputs(&outputs);
        return EXIT_FAILURE;
    }
    const char *absence = cause_of_absence(arguments);
    struct fy_run_record run;
    struct child child = record(arguments, &run);
    bool is_well = child.has_started && seal_and_report(arguments, &channel, absence, run, &outputs);
    is_well &= close_outputs(&outputs);
    channel_close(&channel);
    return is_well || child.status ? end_like(child) : EXIT_FAILURE;
}
