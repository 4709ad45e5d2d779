#include "cli/report/doctor.h"
#include "cli/command.h"

/* The analysis hands the timeline its intervals as it goes. */
struct report {
    struct output outputs[OUTPUT_KINDS];
    struct fy_interval_sink sink;
    struct fy_diagnosis diagnosis;
};

/* Returns the sink for the analysis, or NULL if no output needs one. */
static const struct fy_interval_sink *begin_report(struct report *report) {
    FILE *chrome = report->outputs[TIMELINE_OUTPUT].file.stream;
    bool has_page = report->outputs[HTML_OUTPUT].path;
    report->sink = (struct fy_interval_sink){timeline_take, timeline_begin(chrome, has_page)};
    return chrome || has_page ? &report->sink : NULL;
}

/* The large files come first: if they filled the disk, they are discarded before the reports need the space. */
static bool write_outputs(struct report *report) {
    struct output *outputs = report->outputs;
    json_t *timeline = timeline_end(report->sink.user);
    bool is_written = commit_output(&outputs[TRACE_OUTPUT]);
    is_written &= commit_output(&outputs[TIMELINE_OUTPUT]);
    if (outputs[JSON_OUTPUT].path)
        is_written &= save_json(diagnosis_json(&report->diagnosis), &outputs[JSON_OUTPUT]);
    if (outputs[HTML_OUTPUT].path) {
        json_t *data = diagnosis_json(&report->diagnosis);
        json_object_set(data, "timeline", timeline);
        is_written &= save_html(DOCTOR_PAGE, data, &outputs[HTML_OUTPUT]);
    }
    json_decref(timeline);
    return is_written;
}

static bool passes_fail_on(const struct arguments *arguments, const struct fy_diagnosis *diagnosis) {
    if (!arguments->fails_on_error && !arguments->fails_on_waste)
        return true;
    if (!diagnosis->calls)
        complain("--fail-on fails, since no OpenCL call was recorded and so nothing was checked");
    if (diagnosis->ending.kind > FY_WAS_STOPPED)
        return false;
    /* Findings are sorted with errors first. */
    return diagnosis->calls &&
           (!diagnosis->finding_count || (arguments->fails_on_error && diagnosis->findings[0].severity != FY_ERROR));
}

/* False if an output or --fail-on failed. `absence` is NULL for a saved trace. */
static bool end_report(const struct arguments *arguments, struct report *report, const char *absence) {
    const struct fy_diagnosis *diagnosis = &report->diagnosis;
    bool is_written = write_outputs(report);
    if (absence && !diagnosis->processes && !diagnosis->caveats.lost_records)
        complain("no process attached: %s", absence);
    else
        print_diagnosis(diagnosis);
    return passes_fail_on(arguments, diagnosis) && is_written;
}

static int load(const struct arguments *arguments) {
    struct report report;
    ferry_error err;
    bool succeeded = false;
    FILE *trace = fy_stream_open(arguments->load_path);
    if (!trace) {
        complain("cannot read \"%s\": %s", arguments->load_path, strerror(errno));
        return EXIT_FAILURE;
    }
    if (open_outputs(arguments, report.outputs)) {
        if (fy_diagnose(trace, begin_report(&report), &report.diagnosis, &err) == FERRY_OK) {
            succeeded = end_report(arguments, &report, NULL);
        } else {
            complain("cannot read \"%s\": %s", arguments->load_path, err.text);
            json_decref(timeline_end(report.sink.user));
        }
        fy_diagnosis_free(&report.diagnosis);
        discard_outputs(report.outputs);
    }
    fclose(trace);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Whether the exit status has to show that nothing was recorded. */
static bool needs_recording(const struct arguments *arguments) {
    return arguments->json_path || arguments->html_path || arguments->timeline_path || arguments->save_path ||
           arguments->fails_on_error || arguments->fails_on_waste;
}

static int run(const struct arguments *arguments) {
    struct report report;
    if (!attach_layer(FY_RECORD_LIBRARY, arguments) || !open_outputs(arguments, report.outputs))
        return EXIT_FAILURE;
    const char *absence = why_unattached(arguments);
    struct recording recording = record_program(arguments);
    bool succeeded = !needs_recording(arguments);
    if (has_results(&recording)) {
        diagnose_recording(arguments, &recording, report.outputs[TRACE_OUTPUT].file.stream, begin_report(&report),
                           &report.diagnosis);
        /* The reports show the arguments, which the trace leaves out. */
        char line[FY_MOST_TEXT_BYTES] = "";
        for (size_t i = 0, length = 0; arguments->program[i] && length < sizeof line; i++)
            length +=
                (size_t)snprintf(line + length, sizeof line - length, "%s%s", i ? " " : "", arguments->program[i]);
        report.diagnosis.command = line;
        succeeded = end_report(arguments, &report, absence);
        fy_diagnosis_free(&report.diagnosis);
    }
    fy_channel_close(&recording.channel);
    discard_outputs(report.outputs);
    return pass_status_on(recording.child, succeeded);
}

int run_doctor(const struct arguments *arguments) {
    fy_reserve_standard_files();
    return arguments->load_path ? load(arguments) : run(arguments);
}
