#include "cli/command.h"

void print_device_title(const struct fy_caps *caps) {
    printf("%s%s%s (%s, driver %s)\n", style(BOLD), caps->name, style(PLAIN), caps->platform, caps->driver);
}

json_t *device_json(const struct fy_caps *caps) {
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:I}", "name", caps->name, "vendor", caps->vendor, "platform",
                     caps->platform, "driver", caps->driver, "version", caps->version, "type", fy_caps_type_name(caps),
                     "memory_bytes", (json_int_t)caps->memory_bytes);
}

static bool is_probed(const struct fy_caps *caps) {
    char path[FY_PATH_BYTES];
    struct fy_profile profile;
    return fy_profile_path(caps, path, NULL) == FERRY_OK &&
           fy_profile_load(path, caps, &profile, NULL, NULL) == FERRY_OK && profile.probed;
}

static json_t *devices_json(const struct fy_device_list *list, size_t default_index) {
    json_t *devices = json_array();
    for (size_t i = 0; i < list->count; i++) {
        json_t *device = device_json(&list->devices[i]);
        json_object_update_new(device, json_pack("{s:I, s:b, s:b}", "index", (json_int_t)i, "default",
                                                 i == default_index, "probed", is_probed(&list->devices[i])));
        json_array_append_new(devices, device);
    }
    return json_pack("{s:o}", "devices", devices);
}

static void print_devices(const struct fy_device_list *list, size_t default_index) {
    for (size_t i = 0; i < list->count; i++) {
        const struct fy_caps *caps = &list->devices[i];
        printf("%zu: %s%s%s%s\n", i, style(BOLD), caps->name, style(PLAIN), i == default_index ? " (default)" : "");
        printf("   %s, %s, %s, driver %s\n", fy_caps_type_name(caps), fy_format_size(caps->memory_bytes).text,
               caps->platform, caps->driver);
        if (!caps->meets_floor || !caps->available)
            printf("   not usable: %s\n", caps->available ? "it lacks OpenCL 1.1" : "the driver calls it unavailable");
        else if (!is_probed(caps))
            printf("   no profile yet: clferry probe --device %zu\n", i);
    }
}

int run_devices(const struct arguments *arguments) {
    struct fy_device_list list;
    ferry_error err;
    if (list_devices(&list, &err) != FERRY_OK)
        return fail_with(&err);
    size_t chosen;
    if (fy_devices_pick(&list, fy_getenv("CLFERRY_DEVICE"), &chosen, &err) != FERRY_OK)
        complain("warning: CLFERRY_DEVICE: %s", err.text);
    int status = EXIT_SUCCESS;
    if (arguments->json)
        status = print_json(devices_json(&list, chosen));
    else
        print_devices(&list, chosen);
    fy_devices_free(&list);
    return status;
}
