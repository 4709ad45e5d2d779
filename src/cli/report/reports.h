/* The reports of the commands, except doctor's. Text goes to standard output. The manual lists the JSON keys. */
#pragma once

#include "bench/bench.h"
#include "cli/report/json.h"
#include "device/discover.h"
#include "layer/common/stats.h"
#include "probe/probe.h"

/* The line, and the keys, that identify a device in every report. */
void print_device_title(const struct fy_caps *caps);
json_t *device_json(const struct fy_caps *caps);

void print_devices(const struct fy_device_list *list, size_t default_index);
json_t *devices_json(const struct fy_device_list *list, size_t default_index);

/* `saved_path` is the profile's, or NULL. */
void print_probe_plan(const struct fy_caps *caps);
void print_probe_report(const struct fy_probe_report *report, const char *saved_path);
json_t *probe_report_json(const struct fy_probe_report *report, const char *saved_path);

void print_bench_report(const ferry_device *dev, const struct fy_bench_report *report);
json_t *bench_report_json(const ferry_device *dev, const struct fy_bench_report *report);

json_t *run_totals_json(const struct fy_totals *totals);
