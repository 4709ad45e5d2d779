#include "cli/command.h"
#include "device/device.h"

/* Saves where the library will look. Leaves `path` empty if nothing is to be saved. */
static ferry_status save(const struct fy_probe_report *report, const struct fy_settings *settings,
                         char path[FY_PATH_BYTES], ferry_error *err) {
    if (settings->profile_is_off)
        return FERRY_OK;
    memcpy(path, settings->profile, FY_PATH_BYTES);
    if (!*path)
        FY_TRY(fy_profile_path(&report->caps, path, err));
    return fy_profile_save(path, &report->caps, &report->profile, err);
}

/* Adds to `devices`, and prints unless JSON takes the place of the text. */
static ferry_status probe_one(size_t index, const struct arguments *arguments, const struct fy_settings *settings,
                              json_t *devices, ferry_error *err) {
    char name[24];
    snprintf(name, sizeof name, "%zu", index);
    ferry_device *dev;
    struct fy_probe_report report;
    FY_TRY(open_device(ferry_open_params(.device = name, .profile = "none", .pin_cache_bytes = 1), &dev, err));
    if (!arguments->json)
        print_probe_plan(&dev->caps);
    double seconds = dev->settings.ignores_load ? FY_PROBE_PATIENT_SECONDS : FY_PROBE_BUDGET_SECONDS;
    ferry_status status = fy_probe(dev, arguments->max_size ? arguments->max_size : FY_PROBE_DEFAULT_TOP_BYTES, seconds,
                                   show_progress, &report, err);
    clear_progress();
    ferry_close(&dev);
    FY_TRY(status);

    char path[FY_PATH_BYTES] = "";
    status = arguments->no_save ? FERRY_OK : save(&report, settings, path, err);
    const char *saved_path = status == FERRY_OK && *path ? path : NULL;
    json_array_append_new(devices, probe_report_json(&report, saved_path));
    if (!arguments->json)
        print_probe_report(&report, saved_path);
    return status;
}

static int probe_all(const struct fy_device_list *list, size_t first, size_t end, const struct arguments *arguments,
                     const struct fy_settings *settings) {
    struct output outputs[OUTPUT_KINDS];
    if (!open_outputs(arguments, outputs))
        return EXIT_FAILURE;
    json_t *devices = json_array();
    int status = EXIT_SUCCESS;
    for (size_t i = first; i < end; i++) {
        ferry_error err;
        if (!arguments->json && i > first)
            putchar('\n');
        if (probe_one(i, arguments, settings, devices, &err) != FERRY_OK) {
            complain("%s: %s", list->devices[i].name, err.text);
            status = EXIT_FAILURE;
        }
    }
    json_t *data = json_pack("{s:o}", "devices", devices);
    /* If nothing was measured, an existing page is kept. */
    if (arguments->html_path && json_array_size(devices) &&
        !save_html(PROBE_PAGE, json_incref(data), &outputs[HTML_OUTPUT]))
        status = EXIT_FAILURE;
    discard_outputs(outputs);
    if (arguments->json)
        return status | print_json(data);
    json_decref(data);
    return status;
}

int run_probe(const struct arguments *arguments) {
    struct fy_settings settings;
    struct fy_device_list list;
    ferry_error err;
    if (fy_settings_read(ferry_open_params(.device = arguments->device), &settings, &err) != FERRY_OK ||
        list_devices(&list, &err) != FERRY_OK)
        return fail_with(&err);
    /* One named file holds one device's profile: that of the device which the library would open. */
    bool is_one = *settings.device || (*settings.profile && !settings.profile_is_off && !arguments->no_save);
    size_t first = 0;
    int status = is_one && fy_devices_pick(&list, settings.device, &first, &err) != FERRY_OK
                     ? fail_with(&err)
                     : probe_all(&list, first, is_one ? first + 1 : list.count, arguments, &settings);
    fy_devices_free(&list);
    return status;
}
