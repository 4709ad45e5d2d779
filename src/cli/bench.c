#include "cli/command.h"

static const char *const variant_names[FY_VARIANTS] = {"plain", "clferry", "limit"};

static json_t *bench_report_json(const ferry_device *dev, const struct fy_bench_report *report) {
    json_t *results = json_array();
    json_t *skipped = json_array();
    for (const struct fy_bench_row *row = report->rows; row < report->rows + report->row_count; row++) {
        if (row->skipped)
            json_array_append_new(skipped, json_pack("{s:s, s:s}", "scenario", row->scenario, "reason", row->skipped));
        for (enum fy_variant variant = 0; variant < FY_VARIANTS && row->results[variant].seconds > 0; variant++) {
            json_t *result = json_pack("{s:s, s:I, s:s, s:f, s:s}", "scenario", row->scenario, "bytes",
                                       (json_int_t)row->bytes, "variant", variant_names[variant], "median_us",
                                       row->results[variant].seconds * 1e6, "how", row->results[variant].how);
            if (variant == FY_CLFERRY && row->counts_copies)
                json_object_set_new(result, "copied_bytes", json_count(row->copied_bytes));
            if (variant == FY_CLFERRY && row->device_bytes)
                json_object_set_new(result, "device_bytes", json_count(row->device_bytes));
            json_array_append_new(results, result);
        }
    }
    return json_pack("{s:o, s:b, s:I, s:I, s:f, s:o, s:o}", "device", device_json(&dev->caps), "profile_loaded",
                     report->device.profile_loaded, "copy_threads", (json_int_t)report->device.copy_threads,
                     "ring_bytes", (json_int_t)report->device.ring_bytes, "idle_cpu_share", report->idle_cpu_share,
                     "results", results, "skipped", skipped);
}

static void print_row(const struct fy_bench_row *row) {
    if (row->skipped) {
        printf("%-17sskipped: %s\n", row->scenario, row->skipped);
        return;
    }
    const struct fy_bench_result *ours = &row->results[FY_CLFERRY];
    const struct fy_bench_result *limit = &row->results[FY_LIMIT];
    double gain = row->results[FY_PLAIN].seconds / ours->seconds;
    printf("%-17s%8s%9s%9s", row->scenario, fy_format_size(row->bytes).text,
           figure(row->results[FY_PLAIN].seconds * 1e6).text, figure(ours->seconds * 1e6).text);
    printf("%9s%s%8sx%s", limit->seconds > 0 ? figure(limit->seconds * 1e6).text : "-",
           style(gain > 1.05 ? GOOD : PLAIN), figure(gain).text, style(PLAIN));
    if (limit->seconds > 0)
        printf("%8.0f%%", limit->seconds / ours->seconds * 100);
    else
        printf("%9s", "-");
    printf("  %s%s", style(DIM), ours->how);
    if (row->counts_copies)
        printf(", %s copied", fy_format_size(row->copied_bytes).text);
    if (row->device_bytes)
        printf(", %s allocated", fy_format_size(row->device_bytes).text);
    if (limit->seconds > 0)
        printf("; limit: %s", limit->how);
    printf("%s\n", style(PLAIN));
}

static void print_bench_report(const ferry_device *dev, const struct fy_bench_report *report) {
    print_device_title(&dev->caps);
    printf("%s, %zu copy threads\n\n", dev->profile.probed ? "Probed profile" : "Default tuning (see clferry probe)",
           report->device.copy_threads);
    printf("%s%-17s%8s%9s%9s%9s%9s%9s%s\n", style(BOLD), "Medians, us", "size", "plain", "clferry", "limit", "vs plain",
           "of limit", style(PLAIN));
    for (size_t i = 0; i < report->row_count; i++)
        print_row(&report->rows[i]);
    printf("\nAll results were checked. Staging holds %s; when idle the process used %.2f%% of a CPU.\n",
           fy_format_size(report->device.ring_bytes).text, report->idle_cpu_share * 100);
}

static struct fy_bench_plan with_default_sizes(struct fy_bench_plan plan, const struct fy_caps *caps) {
    static const size_t usual[] = {4 * KiB, 64 * KiB, 1 * MiB, 8 * MiB, 256 * MiB};
    if (plan.size_count)
        return plan;
    for (size_t i = 0; i < FY_COUNT(usual); i++) {
        if (usual[i] <= caps->largest_buffer_bytes && usual[i] <= caps->memory_bytes / FY_BENCH_BUFFERS_AT_ONCE)
            plan.sizes[plan.size_count++] = usual[i];
        else
            complain("warning: %s is left out, since the device has too little memory", fy_format_size(usual[i]).text);
    }
    return plan;
}

int run_bench(const struct arguments *arguments) {
    static struct fy_bench_report report;
    ferry_device *dev;
    ferry_error err;
    if (open_device(ferry_open_params(.device = arguments->device, .log = show_warning), &dev, &err) != FERRY_OK)
        return fail_with(&err);
    struct fy_bench_plan plan = with_default_sizes(arguments->plan, &dev->caps);
    ferry_status status = fy_bench(dev, &plan, show_progress, &report, &err);
    clear_progress();
    int exit_status = EXIT_SUCCESS;
    if (status != FERRY_OK)
        exit_status = fail_with(&err);
    else if (arguments->json)
        exit_status = print_json(bench_report_json(dev, &report));
    else
        print_bench_report(dev, &report);
    ferry_close(&dev);
    return exit_status;
}
