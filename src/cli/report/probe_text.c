/* A probe's report for people: the answer first, then the tables. */
#include "base/tuning.h"
#include "cli/command.h"

#include <stdarg.h>

enum { ANSWER_COLUMN = 13, NAME_COLUMNS = 26, BAR_COLUMNS = 16 };

FY_PRINTF(3) static void print_answer(const char *label, enum style label_style, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    printf("  %s%-*s%s", style(label_style), ANSWER_COLUMN - 2, label, style(PLAIN));
    write_wrapped(stdout, ANSWER_COLUMN, text);
}

static void print_advice(const struct fy_caps *caps, const struct fy_advice *advice, const char *label) {
    bool differs = strcmp(advice->strategy_in, advice->strategy_out) != 0;
    print_answer(label, BOLD, differs ? "clferry: %s, which picks %s in and %s out" : "clferry: %s, which picks %s",
                 advice->use, advice->strategy_in, advice->strategy_out);
    print_answer("", PLAIN, "OpenCL: %s", fy_data_path_recipe(advice->raw_path, caps->workarounds.lacks_opencl_12));
}

static void print_adoption(const struct fy_adoption_advice *advice) {
    char condition[80] = "";
    if (advice->alignment > 1)
        snprintf(condition, sizeof condition, ", if its address and size are multiples of %zu bytes",
                 advice->alignment);
    print_answer("Adopted", BOLD, "Your own memory is %s (%s)%s%s.",
                 strcmp(advice->strategy, "staged") ? "used in place" : "copied", advice->strategy, condition,
                 advice->needs_kernels_only ? ", under FERRY_KERNELS_ONLY" : "");
}

static void print_usual_way(const struct fy_probe_report *report) {
    const struct fy_sample *best = fy_top_sample(report, report->best_path);
    const struct fy_sample *usual = fy_top_sample(report, FY_RW_PAGEABLE);
    const struct fy_sample *worst = fy_top_sample(report, FY_RW_CREATE_EACH);
    char create_each[64] = "";
    if (worst)
        snprintf(create_each, sizeof create_each, ", and %.1fx with new buffers for each call",
                 worst->round_trip / best->round_trip);
    print_answer("Usual way", BOLD, "Blocking write and read of %s takes %s: %.1fx the best (%s, %s)%s.",
                 fy_format_size(usual->bytes).text, duration(usual->round_trip).text,
                 usual->round_trip / best->round_trip, fy_data_paths[report->best_path].name,
                 duration(best->round_trip).text, create_each);
}

static void print_answers(const struct fy_probe_report *report) {
    static const char *const labels[FY_NEEDS] = {"Small", "Streamed", "Reused"};
    print_answer("Zero-copy", BOLD, "%s. %s", report->profile.zero_copy ? "Yes" : "No", report->verdict);
    print_answer("Your code", BOLD, "%s", report->meaning);
    for (size_t need = 0; need < FY_NEEDS; need++)
        print_advice(&report->caps, &report->advice[need], labels[need]);
    print_adoption(&report->adoption);
    print_usual_way(report);
    if (report->kept_defaults)
        print_answer("Note", BOLD,
                     "The device was too slow or too busy to measure every threshold in time, so the profile has the "
                     "defaults for some.");
    if (report->drifted)
        print_answer("Warning", WARNING,
                     "The machine drifted: the first measurement took %s, and %s when repeated last. Heat, clocks or "
                     "other load may have skewed the figures; probe again when it is idle.",
                     duration(report->first_seconds).text, duration(report->last_seconds).text);
}

static void print_legend(const char *text) {
    printf("  %s", style(DIM));
    write_wrapped(stdout, 2, text);
    fputs(style(PLAIN), stdout);
}

static void print_round_trips(const struct fy_probe_report *report) {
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

    for (enum fy_data_path_id id = 0; id < FY_DATA_PATHS; id++) {
        const struct fy_path_report *path = &report->paths[id];
        if (!path->is_available)
            continue;
        printf("  %-*s", NAME_COLUMNS, fy_data_paths[id].name);
        for (size_t i = 0; i < report->size_count; i++)
            printf("%8s", figure(path->samples[i].round_trip * 1e6).text);
        double share = best / path->samples[top].round_trip;
        printf("  %s", style(share > 0.9 ? GOOD : PLAIN));
        draw_bar(stdout, share, BAR_COLUMNS, ' ');
        printf("%s %3.0f%%\n", style(PLAIN), share * 100);
    }
}

static void print_speed(size_t bytes, double seconds) {
    printf("%8s", figure((double)bytes / seconds * 1e-9).text);
}

static void print_steps(const struct fy_probe_report *report) {
    char title[64];
    snprintf(title, sizeof title, "Step by step at %s", fy_format_size(fy_top_bytes(report)).text);
    printf("\n%s%-*s%24s%16s%16s\n", style(BOLD), NAME_COLUMNS + 2, title, "hand-over, us", "CPU, GB/s",
           "kernel, GB/s");
    printf("%*s%8s%8s%8s%8s%8s%8s%8s  zero-copy%s\n", NAME_COLUMNS + 2, "", "map", "unmap", "result", "write", "read",
           "write", "read", style(PLAIN));
    for (enum fy_data_path_id id = 0; id < FY_DATA_PATHS; id++) {
        const struct fy_sample *sample = fy_top_sample(report, id);
        const struct fy_path_report *path = &report->paths[id];
        if (!sample)
            continue;
        printf("  %-*s%8s%8s%8s", NAME_COLUMNS, fy_data_paths[id].name, figure(sample->map * 1e6).text,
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

static void print_missing(const struct fy_probe_report *report) {
    bool has_title = false;
    for (enum fy_data_path_id id = 0; id < FY_DATA_PATHS; id++) {
        if (report->paths[id].is_available)
            continue;
        if (!has_title)
            printf("\n%sNot measured%s\n", style(BOLD), style(PLAIN));
        has_title = true;
        printf("  %-*s", NAME_COLUMNS, fy_data_paths[id].name);
        write_wrapped(stdout, NAME_COLUMNS + 2, report->paths[id].reason);
    }
}

void print_probe_plan(const struct fy_caps *caps) {
    char text[512];
    snprintf(text, sizeof text,
             "Measuring %.120s, for up to %.0f s: how long data takes to reach a kernel and come back by each way that "
             "OpenCL offers, and which of those copy it. Keep the machine idle.",
             caps->name, (double)FY_PROBE_BUDGET_SECONDS);
    make_printable(text);
    write_wrapped(stdout, 0, text);
    putchar('\n');
    fflush(stdout);
}

void print_probe_report(const struct fy_probe_report *report, const char *saved_path) {
    print_device_title(&report->caps);
    putchar('\n');
    print_answers(report);
    print_round_trips(report);
    print_legend("A round trip sends data, runs a kernel that adds one, and fetches the result. rw- paths write and "
                 "read, map- paths map a buffer with those flags, and ferry- paths use a ferry_buffer.");
    print_steps(report);
    print_legend("A long hand-over is a copy. A short one with a slow kernel is host memory across a bus, which pays "
                 "only for data that is touched once. A slow CPU read is uncached memory.");
    print_missing(report);
    printf("\nMeasured in %.1f s.%s%s\n", report->elapsed_seconds, saved_path ? " Profile saved as " : "",
           saved_path ? saved_path : "");
}
