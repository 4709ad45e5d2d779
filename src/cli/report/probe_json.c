#include "cli/command.h"

static double gbps(size_t bytes, double seconds) {
    return seconds > 0 ? (double)bytes / seconds * 1e-9 : 0;
}

static json_t *sample_json(const struct fy_sample *sample) {
    size_t bytes = sample->bytes;
    return json_pack("{s:I, s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:f}", "bytes", (json_int_t)bytes, "round_trip_us",
                     sample->round_trip * 1e6, "map_us", sample->map * 1e6, "unmap_us", sample->unmap * 1e6,
                     "map_read_us", sample->map_read * 1e6, "cpu_write_gbps", gbps(bytes, sample->cpu_write),
                     "cpu_read_gbps", gbps(bytes, sample->cpu_read), "kernel_write_gbps",
                     gbps(bytes, sample->kernel_write), "kernel_read_gbps", gbps(bytes, sample->kernel_read));
}

static json_t *paths_json(const struct fy_probe_report *report) {
    json_t *paths = json_array();
    for (enum fy_data_path_id id = 0; id < FY_DATA_PATHS; id++) {
        const struct fy_path_report *path = &report->paths[id];
        json_t *samples = json_array();
        for (size_t i = 0; i < path->sample_count; i++)
            json_array_append_new(samples, sample_json(&path->samples[i]));
        json_array_append_new(paths,
                              json_pack("{s:s, s:s, s:b, s:b, s:b, s:o, s:o}", "name", fy_data_paths[id].name, "recipe",
                                        fy_data_path_recipe(id, report->caps.workarounds.lacks_opencl_12), "available",
                                        path->is_available, "zero_copy", path->zero_copy, "full_speed",
                                        path->full_speed, "reason", json_text(path->reason), "samples", samples));
    }
    return paths;
}

static json_t *advice_json(const struct fy_probe_report *report) {
    json_t *all = json_object();
    for (const struct fy_advice *advice = report->advice; advice < report->advice + FY_NEEDS; advice++)
        json_object_set_new(all, advice->need,
                            json_pack("{s:s, s:s, s:s}", "strategy_in", advice->strategy_in, "strategy_out",
                                      advice->strategy_out, "raw_path", fy_data_paths[advice->raw_path].name));
    return all;
}

static json_t *memcpy_json(const struct fy_probe_report *report) {
    json_t *samples = json_array();
    for (size_t i = 0; i < report->size_count; i++)
        json_array_append_new(samples, json_pack("{s:I, s:f}", "bytes", (json_int_t)report->sizes[i], "gbps",
                                                 gbps(report->sizes[i], report->memcpy_seconds[i])));
    return samples;
}

json_t *probe_report_json(const struct fy_probe_report *report, const char *saved_path) {
    const struct fy_adoption_advice *adoption = &report->adoption;
    json_t *adopted = json_pack("{s:s, s:I, s:b}", "strategy", adoption->strategy, "alignment",
                                (json_int_t)adoption->alignment, "needs_kernels_only", adoption->needs_kernels_only);
    json_t *drift = json_pack("{s:b, s:f, s:f}", "drifted", report->drifted, "first_us", report->first_seconds * 1e6,
                              "last_us", report->last_seconds * 1e6);
    double gap =
        fy_top_sample(report, FY_RW_PAGEABLE)->round_trip / fy_top_sample(report, report->best_path)->round_trip;
    json_t *results =
        json_pack("{s:b, s:o, s:s, s:o, s:s, s:f, s:o, s:f, s:o, s:o, s:o, s:o}", "zero_copy",
                  report->profile.zero_copy, "reason", json_text(report->verdict), "meaning", report->meaning, "advice",
                  advice_json(report), "best_path", fy_data_paths[report->best_path].name, "usual_over_best", gap,
                  "drift", drift, "seconds", report->elapsed_seconds, "memcpy", memcpy_json(report), "paths",
                  paths_json(report), "adopted", adopted, "profile", saved_path ? json_text(saved_path) : json_null());
    json_t *device = device_json(&report->caps);
    json_object_update_new(device, results);
    return device;
}
