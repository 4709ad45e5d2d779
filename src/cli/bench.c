#include "base/text.h"
#include "base/tuning.h"
#include "cli/command.h"
#include "cli/opencl.h"
#include "cli/report/output.h"
#include "cli/report/reports.h"

#include <stdlib.h>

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
    ferry_status status = open_device(ferry_open_params(.device = arguments->device, .log = show_warning), &dev, &err);
    if (status == FERRY_OK) {
        struct fy_bench_plan plan = with_default_sizes(arguments->plan, &dev->caps);
        status = fy_bench(dev, &plan, show_progress, &report, &err);
        clear_progress();
    }
    int exit_status = status == FERRY_OK ? EXIT_SUCCESS : EXIT_FAILURE;
    if (status != FERRY_OK)
        complain("%s", err.text);
    else if (arguments->json)
        exit_status = print_json(bench_report_json(dev, &report));
    else
        print_bench_report(dev, &report);
    ferry_close(&dev);
    return exit_status;
}
