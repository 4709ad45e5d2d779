/* The report for a terminal, cut to about a screen. */
#include "base/text.h"
#include "cli/report/doctor.h"
#include "cli/report/output.h"
#include "doctor/errors.h"

#include <inttypes.h>

/* Later findings get a line each. */
enum { FULL_FINDINGS = 4, SHOWN_SITES = 2, SHOWN_CALLERS = 2, SHOWN_TRIVIAL = 3, BAR_COLUMNS = 24, INDENT = 4 };

static const char *paint(enum style which) {
    return style_on(stderr, which);
}

static void print_split(const struct fy_diagnosis *diagnosis) {
    static const char *const labels[FY_ACTIVITIES] = {"kernels",    "moving data", "waiting for earlier work",
                                                      "allocation", "compiling",   "the rest"};
    for (int activity = 0; activity < FY_ACTIVITIES; activity++) {
        double seconds = diagnosis->seconds[activity];
        double share = diagnosis->total_seconds > 0 ? seconds / diagnosis->total_seconds : 0;
        fprintf(stderr, "  %-25s%10s %3.0f%%  ", labels[activity], duration(seconds).text, 100 * share);
        if (share >= 0.005)
            draw_bar(stderr, share, BAR_COLUMNS, '\0');
        if (activity == FY_IN_KERNELS && diagnosis->device_kernel_seconds > 0)
            fprintf(stderr, "%sran for %s on the device", share >= 0.005 ? " " : "",
                    duration(diagnosis->device_kernel_seconds).text);
        /* The usual cause of a "slow read". */
        if (activity == FY_WAITING && share >= 0.05 && !diagnosis->caveats.ended_in_a_wait &&
            diagnosis->device_kernel_seconds - diagnosis->seconds[FY_IN_KERNELS] > seconds / 2)
            fputs(" transfers behind running kernels", stderr);
        fputc('\n', stderr);
    }
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct place {
    char text[256];
};

static struct place describe(const struct fy_frame *frame) {
    struct place place = {"an unknown place"};
    if (frame && frame->line)
        snprintf(place.text, sizeof place.text, "%.80s (%.120s:%" PRIu64 ")",
                 *frame->function ? frame->function : "a function", base_name(frame->file), frame->line);
    else if (frame)
        snprintf(place.text, sizeof place.text, "%.80s (%.120s+%#" PRIx64 ")",
                 *frame->function ? frame->function : "a function", base_name(frame->module), frame->address);
    make_printable(place.text);
    return place;
}

static void print_site(const struct fy_site *site, bool is_only) {
    char line[1280];
    char count[32] = "";
    if (!is_only)
        snprintf(count, sizeof count, ", %" PRIu64 "x", site->count);
    const struct fy_frame *frame = fy_stack_site(site->stack);
    int length = snprintf(line, sizeof line, "at %s", describe(frame).text);
    const struct fy_frame *call = fy_stack_call(site->stack);
    if (call != frame)
        length += snprintf(line + length, sizeof line - (size_t)length, " via %s", describe(call).text);
    for (int i = 0;
         call == fy_stack_site(site->stack) && i < SHOWN_CALLERS && (frame = fy_stack_caller(site->stack, frame)); i++)
        length += snprintf(line + length, sizeof line - (size_t)length, " from %s", describe(frame).text);
    snprintf(line + length, sizeof line - (size_t)length, "%s%s%.384s", count, *site->detail ? ": " : "", site->detail);
    make_printable(line);
    fprintf(stderr, "%*s", INDENT, "");
    write_wrapped(stderr, INDENT, line);
}

static void print_heading(const struct fy_finding *finding) {
    bool is_error = finding->severity == FY_ERROR;
    fprintf(stderr, "%s%s%s %s%s%s%s: %" PRIu64 "x", paint(is_error ? BAD : WARNING), is_error ? "error" : "waste",
            paint(PLAIN), paint(BOLD), finding->id, paint(PLAIN), finding->is_proven ? "" : " (suspected)",
            finding->count);
    if (finding->bytes)
        fprintf(stderr, ", %s", fy_format_size(finding->bytes).text);
    if (finding->seconds > 0)
        fprintf(stderr, ", a fix saves about %s", duration(finding->seconds).text);
}

static void print_labelled(const char *label, const char *text) {
    write_wrapped(stderr, fprintf(stderr, "%*s%s", INDENT, "", label), text);
}

static void print_finding(const struct fy_finding *finding) {
    print_heading(finding);
    fputc('\n', stderr);
    print_labelled("", finding->summary);
    for (size_t i = 0; i < fy_min(finding->site_count, SHOWN_SITES); i++)
        print_site(&finding->sites[i], finding->site_count == 1);
    if (finding->site_count > SHOWN_SITES)
        fprintf(stderr, "%*sand at %zu more\n", INDENT, "", finding->site_count - SHOWN_SITES);
    print_labelled("OpenCL:  ", finding->fix_opencl);
    print_labelled("clferry: ", finding->fix_clferry);
}

static void print_trivial(const struct fy_finding *findings, size_t count) {
    char line[1024] = "Too small to matter in this run:";
    size_t length = strlen(line);
    for (size_t i = 0; i < fy_min(count, SHOWN_TRIVIAL); i++)
        length += (size_t)snprintf(line + length, sizeof line - length, "%s %.40s at %s", i ? "," : "", findings[i].id,
                                   describe(fy_stack_site(findings[i].sites->stack)).text);
    snprintf(line + length, sizeof line - length, count > SHOWN_TRIVIAL ? ", and %zu more." : ".",
             count - SHOWN_TRIVIAL);
    fputs(paint(DIM), stderr);
    write_wrapped(stderr, 0, line);
    fputs(paint(PLAIN), stderr);
}

static void print_last_call(const struct fy_last_call *call) {
    char line[768];
    char outcome[256] = "";
    struct fy_error_facts error = fy_explain_error(call->function, call->error);
    if (call->error)
        snprintf(outcome, sizeof outcome, ", returned %s: %s", error.name, error.cause);
    snprintf(line, sizeof line, "%.60s%s%.80s at %s%s", call->function, *call->kernel ? " of " : "", call->kernel,
             describe(fy_stack_site(call->stack)).text, call->is_unfinished ? ", never returned" : outcome);
    make_printable(line);
    print_labelled("", line);
}

static void print_ending(const struct fy_ending *ending, char *sentence) {
    make_printable(sentence);
    fprintf(stderr, "\n%s", paint(BAD));
    write_wrapped(stderr, 0, sentence);
    fprintf(stderr, "%s%s", paint(PLAIN),
            ending->call_count ? "  The last calls, without arguments and retains:\n" : "");
    for (size_t i = 0; i < ending->call_count; i++)
        print_last_call(&ending->calls[i]);
    if (!*ending->culprit)
        return;
    char line[768];
    const struct fy_frame *site = ending->culprit_stack ? fy_stack_site(ending->culprit_stack) : NULL;
    snprintf(line, sizeof line, "%.384s%s%s%s", ending->culprit, site ? " See " : "", site ? describe(site).text : "",
             site ? "." : "");
    make_printable(line);
    write_wrapped(stderr, fprintf(stderr, "  Likely culprit: "), line);
}

static void print_findings(const struct fy_diagnosis *diagnosis) {
    if (!diagnosis->finding_count && diagnosis->ending.kind != FY_ENDED_NORMALLY)
        fputs("No rule matches the calls up to there, which does not clear the program.\n", stderr);
    else if (!diagnosis->finding_count)
        fprintf(stderr, "%sNo findings.%s\n", paint(GOOD), paint(PLAIN));
    size_t notable = diagnosis->finding_count;
    while (notable && diagnosis->findings[notable - 1].is_trivial)
        notable--;
    for (size_t i = 0; i < notable; i++) {
        const struct fy_finding *finding = &diagnosis->findings[i];
        if (i < FULL_FINDINGS) {
            print_finding(finding);
            continue;
        }
        print_heading(finding);
        fprintf(stderr, ", at %s\n", describe(fy_stack_site(finding->sites->stack)).text);
    }
    if (notable < diagnosis->finding_count)
        print_trivial(diagnosis->findings + notable, diagnosis->finding_count - notable);
    if (notable > FULL_FINDINGS)
        fprintf(stderr, "%s--html and --json have every finding in full.%s\n", paint(DIM), paint(PLAIN));
}

void print_diagnosis(const struct fy_diagnosis *diagnosis) {
    struct summary summary;
    summarize(diagnosis, &summary);
    char line[512];
    snprintf(line, sizeof line, "clferry doctor: %.60s%s %s after %s and %" PRIu64 " OpenCL calls%s%.80s%s",
             diagnosis->command, strlen(diagnosis->command) > 60 ? "..." : "", summary.ending,
             duration((double)diagnosis->run.wall * 1e-9).text, diagnosis->calls, diagnosis->device_count ? " on " : "",
             diagnosis->device_count ? diagnosis->devices[0]->name : "",
             diagnosis->processes > 1 ? ", summed over its processes." : ".");
    make_printable(line);
    write_wrapped(stderr, 0, line);
    if (*summary.abnormal_end)
        print_ending(&diagnosis->ending, summary.abnormal_end);
    if (diagnosis->calls) {
        fputc('\n', stderr);
        print_split(diagnosis);
        fputc('\n', stderr);
        print_findings(diagnosis);
    }
    fputc('\n', stderr);
    for (size_t i = 0; i < summary.note_count; i++)
        write_wrapped(stderr, 0, summary.notes[i]);
    write_wrapped(stderr, 0, summary.verdict);
}
