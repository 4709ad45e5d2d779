/* A probe's report for people: the answer first, then the tables. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/report/output.h"

#include <stdio.h>
#include <string.h>

enum { ANSWER_COLUMN = 13, NAME_COLUMNS = 26, BAR_COLUMNS = 16 };

static void print_answer(const char *label, enum style label_style, const char *text) {
    printf("  %s%-*s%s", style(label_style), ANSWER_COLUMN - 2, label, style(PLAIN));
    print_wrapped(ANSWER_COLUMN, text);
}

static void print_advice(const struct fy_advice *advice, const char *label) {
    char text[256];
    snprintf(text, sizeof text,
             strcmp(advice->strategy_in, advice->strategy_out) ? "clferry: %s, which picks %s in and %s out"
                                                               : "clferry: %s, which picks %s",
             advice->use, advice->strategy_in, advice->strategy_out);
    print_answer(label, BOLD, text);
    snprintf(text, sizeof text, "OpenCL: %s", fy_paths[advice->raw_path].recipe);
    print_answer("", PLAIN, text);
}

static void print_adoption(const struct fy_adoption_advice *advice) {
    char condition[80] = "";
    if (advice->alignment > 1)
        snprintf(condition, sizeof condition, ", if its address and size are multiples of %zu bytes",
                 advice->alignment);
    char text[256];
    snprintf(text, sizeof text, "Your own memory is %s (%s)%s%s.",
             strcmp(advice->strategy, "staged") ? "used in place" : "copied", advice->strategy, condition,
             advice->needs_kernels_only ? ", under FERRY_KERNELS_ONLY" : "");
    print_answer("Adopted", BOLD, text);
}

static void print_gap(const struct fy_report *report) {
    const struct fy_sample *best = fy_top_sample(report, report->best_path);
    const struct fy_sample *usual = fy_top_sample(report, FY_RW_PAGEABLE);
    const struct fy_sample *worst = fy_top_sample(report, FY_RW_CREATE_EACH);
    char churn[64] = "";
    if (worst)
        snprintf(churn, sizeof churn, ", and %.1fx with new buffers for each call",
                 worst->round_trip / best->round_trip);
    char text[320];
    snprintf(text, sizeof text, "Blocking write and read of %s takes %s: %.1fx the best (%s, %s)%s.",
             fy_format_size(usual->bytes).text, duration(usual->round_trip).text, usual->round_trip / best->round_trip,
             fy_paths[report->best_path].name, duration(best->round_trip).text, churn);
    print_answer("Usual way", BOLD, text);
}

static void print_answers(const struct fy_report *report) {
    static const char *const labels[FY_NEEDS] = {"Small", "Streamed", "Reused"};
    char text[sizeof report->verdict + 8];
    snprintf(text, sizeof text, "%s. %s", report->profile.zero_copy ? "Yes" : "No", report->verdict);
    print_answer("Zero-copy", BOLD, text);
    for (size_t need = 0; need < FY_NEEDS; need++)
        print_advice(&report->advice[need], labels[need]);
    print_adoption(&report->adoption);
    print_gap(report);
    if (report->kept_defaults)
        print_answer("Note", BOLD,
                     "The device was too slow or too busy to measure every threshold in time, so the profile has the "
                     "defaults for some.");
    if (!report->drifted)
        return;
    snprintf(
        text, sizeof text,
        "The machine drifted: the first measurement took %s, and %s when repeated last. Heat, clocks or other load "
        "may have skewed the figures; probe again when it is idle.",
        duration(report->first_seconds).text, duration(report->last_seconds).text);
    print_answer("Warning", WARNING, text);
}

static void print_round_trips(const struct fy_report *report) {
    size_t top = report->size_count - 1;
    double best = fy_top_sample(report, report->best_path)->round_trip;
    printf("\n%s%-*s", style(BOLD), NAME_COLUMNS + 2, "Round trip, us");
    for (size_t i = 0; i < report->size_count; i++)
        printf("%8s", fy_format_size(report->sizes[i]).text);
    printf("  speed at %s%s\n", fy_format_size(report->sizes[top]).text, style(PLAIN));

    printf("  %s%-*s", style(DIM), NAME_COLUMNS, "host memcpy, one way");
    for (size_t i = 0; i < report->size_count; i++)
        printf("%8s", figure(report->memcpy_seconds[i] * 1e6).text);
    printf("%s\n", style(PLAIN));

    for (enum fy_path_id id = 0; id < FY_PATHS; id++) {
        const struct fy_path_report *path = &report->paths[id];
        if (!path->is_available)
            continue;
        printf("  %-*s", NAME_COLUMNS, fy_paths[id].name);
        for (size_t i = 0; i < report->size_count; i++)
            printf("%8s", figure(path->samples[i].round_trip * 1e6).text);
        double share = best / path->samples[top].round_trip;
        printf("  %s", style(share > 0.9 ? GOOD : PLAIN));
        print_bar(share, BAR_COLUMNS);
        printf("%s %3.0f%%\n", style(PLAIN), share * 100);
    }
}

static void print_speed(size_t bytes, double seconds) {
    printf("%8s", figure((double)bytes / seconds * 1e-9).text);
}

static void print_steps(const struct fy_report *report) {
    char title[64];
    snprintf(title, sizeof title, "Step by step at %s", fy_format_size(report->sizes[report->size_count - 1]).text);
    printf("\n%s%-*s%24s%16s%16s\n", style(BOLD), NAME_COLUMNS + 2, title, "hand-over, us", "CPU, GB/s",
           "kernel, GB/s");
    printf("%*s%8s%8s%8s%8s%8s%8s%8s  zero-copy%s\n", NAME_COLUMNS + 2, "", "map", "unmap", "result", "write", "read",
           "write", "read", style(PLAIN));
    for (enum fy_path_id id = 0; id < FY_PATHS; id++) {
        const struct fy_sample *sample = fy_top_sample(report, id);
        const struct fy_path_report *path = &report->paths[id];
        if (!sample)
            continue;
        printf("  %-*s%8s%8s%8s", NAME_COLUMNS, fy_paths[id].name, figure(sample->map * 1e6).text,
               figure(sample->unmap * 1e6).text, figure(sample->map_read * 1e6).text);
        print_speed(sample->bytes, sample->cpu_write);
        print_speed(sample->bytes, sample->cpu_read);
        print_speed(sample->bytes, sample->kernel_write);
        print_speed(sample->bytes, sample->kernel_read);
        if (path->zero_copy)
            printf("  %s%s%s\n", style(path->full_speed ? GOOD : WARNING), path->full_speed ? "yes" : "yes, slow",
                   style(PLAIN));
        else
            puts("  no");
    }
}

static void print_missing(const struct fy_report *report) {
    bool has_title = false;
    for (enum fy_path_id id = 0; id < FY_PATHS; id++) {
        if (report->paths[id].is_available)
            continue;
        if (!has_title)
            printf("\n%sNot measured%s\n", style(BOLD), style(PLAIN));
        has_title = true;
        printf("  %-*s", NAME_COLUMNS, fy_paths[id].name);
        print_wrapped(NAME_COLUMNS + 2, report->paths[id].reason);
    }
}

void print_probe_report(const struct fy_report *report) {
    printf("%s%s%s (%s, driver %s)\n\n", style(BOLD), report->caps.name, style(PLAIN), report->caps.platform,
           report->caps.driver);
    print_answers(report);
    print_round_trips(report);
    print_steps(report);
    print_missing(report);
}
