#include "cli/command.h"
#include "open/open.h"

static cl_icd_dispatch table;
static bool is_loaded;

static ferry_status load(ferry_error *err) {
    if (is_loaded)
        return FERRY_OK;
    const char *failure;
    void *library = fy_opencl_library_open(&failure);
    if (!library)
        return fy_fail(err, FERRY_NO_DEVICE, "no OpenCL library is installed (%s); install the GPU's driver", failure);
    static const struct {
        const char *name;
        void *slot;
        bool is_required;
    } calls[] = {
#define REQUIRED(name) {#name, &table.name, true},
#define OPTIONAL(name) {#name, &table.name, false},
        FY_REQUIRED_CALLS(REQUIRED) FY_OPTIONAL_CALLS(OPTIONAL)};
    for (size_t i = 0; i < FY_COUNT(calls); i++)
        if (!(*(void **)calls[i].slot = fy_library_function(library, calls[i].name)) && calls[i].is_required)
            return fy_fail(err, FERRY_UNSUPPORTED, "the OpenCL library lacks %s, and clferry needs OpenCL 1.1",
                           calls[i].name);
    is_loaded = true;
    return FERRY_OK;
}

ferry_status list_devices(struct fy_device_list *list, ferry_error *err) {
    FY_TRY(load(err));
    return fy_devices_list(&table, NULL, list, err);
}

ferry_status open_device(const struct ferry_open_params *params, ferry_device **dev, ferry_error *err) {
    *dev = NULL;
    FY_TRY(load(err));
    return fy_device_open(&table, params, dev, err);
}
