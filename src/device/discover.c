#include "device/discover.h"

#include "base/base.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 64, MOST_DEVICES_EACH = 256 };

static ferry_status append(const cl_icd_dispatch *cl, const cl_device_id *ids, size_t count,
                           struct fy_device_list *list, ferry_error *err) {
    for (size_t i = 0; i < count; i++) {
        size_t bytes = (list->count + 1) * sizeof *list->devices;
        struct fy_caps *grown = realloc(list->devices, bytes);
        if (!grown)
            return fy_no_host_memory(bytes, err);
        list->devices = grown;
        FY_TRY(fy_caps_query(cl, ids[i], &grown[list->count], err));
        list->count++;
    }
    return FERRY_OK;
}

static ferry_status list_context(const cl_icd_dispatch *cl, cl_context context, struct fy_device_list *list,
                                 ferry_error *err) {
    cl_device_id ids[MOST_DEVICES_EACH];
    size_t bytes;
    FY_TRY(fy_cl(cl->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof ids, ids, &bytes),
                 "list the context's devices", err));
    return append(cl, ids, bytes / sizeof(cl_device_id), list, err);
}

static ferry_status list_platforms(const cl_icd_dispatch *cl, struct fy_device_list *list, ferry_error *err) {
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    if (cl->clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS || !platform_count)
        return fy_fail(err, FERRY_NO_DEVICE,
                       "no OpenCL platform is installed; install the GPU's driver, or PoCL to run on the CPU");

    /* One broken driver must not hide the others, so its failure counts only if nothing else is found. */
    ferry_error failure = {0};
    for (size_t i = 0; i < fy_min(platform_count, MOST_PLATFORMS); i++) {
        cl_device_id ids[MOST_DEVICES_EACH];
        cl_uint count = 0;
        cl_int code = cl->clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES_EACH, ids, &count);
        if (code != CL_DEVICE_NOT_FOUND && fy_cl(code, "list its devices", &failure) == FERRY_OK)
            append(cl, ids, fy_min(count, MOST_DEVICES_EACH), list, &failure);
        /* That is no driver's fault, and leaving devices out would change the others' indices. */
        if (failure.status == FERRY_NO_MEMORY && !failure.cl_code)
            return fy_fail(err, FERRY_NO_MEMORY, "%s", failure.text);
    }
    if (!list->count)
        return fy_fail(err, failure.status == FERRY_NO_MEMORY ? FERRY_NO_MEMORY : FERRY_NO_DEVICE,
                       "an OpenCL platform is installed, but %s", failure.status ? failure.text : "it has no device");
    return FERRY_OK;
}

ferry_status fy_devices_list(const cl_icd_dispatch *cl, cl_context context, struct fy_device_list *list,
                             ferry_error *err) {
    *list = (struct fy_device_list){0};
    ferry_status status = context ? list_context(cl, context, list, err) : list_platforms(cl, list, err);
    if (status != FERRY_OK)
        fy_devices_free(list);
    return status;
}

void fy_devices_free(struct fy_device_list *list) {
    free(list->devices);
    *list = (struct fy_device_list){0};
}

static int rank(const struct fy_caps *caps) {
    if (!caps->available || !caps->meets_floor)
        return 0;
    if (caps->type & CL_DEVICE_TYPE_GPU)
        return caps->claims_unified_memory ? 3 : 4;
    return caps->type & CL_DEVICE_TYPE_CPU ? 1 : 2;
}

bool fy_is_better_device(const struct fy_caps *a, const struct fy_caps *b) {
    if (rank(a) != rank(b))
        return rank(a) > rank(b);
    return (uint64_t)a->compute_units * a->megahertz > (uint64_t)b->compute_units * b->megahertz;
}

static bool matches(const struct fy_caps *caps, const char *wanted) {
    if (!strcasecmp(wanted, "gpu") || !strcasecmp(wanted, "cpu") || !strcasecmp(wanted, "accelerator"))
        return !strcasecmp(wanted, fy_caps_type_name(caps));
    /* People know PoCL by a name that its platform does not use. */
    return strcasestr(caps->name, wanted) || strcasestr(caps->platform, wanted) || strcasestr(caps->vendor, wanted) ||
           (!strcasecmp(wanted, "pocl") && !strcmp(caps->platform, "Portable Computing Language"));
}

static ferry_status no_match(const struct fy_device_list *list, const char *wanted, ferry_error *err) {
    char names[sizeof err->text] = "";
    for (size_t i = 0, used = 0; i < list->count && used < sizeof names; i++)
        used +=
            (size_t)snprintf(names + used, sizeof names - used, "%s%zu: %s", i ? ", " : "", i, list->devices[i].name);
    return fy_fail(err, FERRY_NO_DEVICE, "no OpenCL device matches \"%.64s\"; the devices are %s", wanted, names);
}

ferry_status fy_devices_pick(const struct fy_device_list *list, const char *wanted, size_t *index, ferry_error *err) {
    char text[FY_NAME_BYTES];
    fy_copy_trimmed(text, sizeof text, wanted);

    /* One or two digits are an index; more are part of a name, like 4090. */
    size_t digits = strspn(text, "0123456789");
    *index = list->count;
    if (digits && digits <= 2 && !text[digits])
        *index = strtoul(text, NULL, 10);
    else
        for (size_t i = 0; i < list->count; i++)
            if (matches(&list->devices[i], text) &&
                (*index == list->count || fy_is_better_device(&list->devices[i], &list->devices[*index])))
                *index = i;
    return *index < list->count ? FERRY_OK : no_match(list, text, err);
}
