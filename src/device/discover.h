/* Lists devices, and picks one. */
#pragma once

#include "device/caps.h"

struct fy_device_list {
    struct fy_caps *devices;
    size_t count;
};

/* The devices of `context`, or with NULL those of every platform. Succeeds only with at least one. */
ferry_status fy_devices_list(const cl_icd_dispatch *cl, cl_context context, struct fy_device_list *list,
                             ferry_error *err);
void fy_devices_free(struct fy_device_list *list);

/* By kind, and then by compute units times clock. */
bool fy_is_better_device(const struct fy_caps *a, const struct fy_caps *b);

/* The best device that `wanted` names by index, type or part of a name. Empty or NULL names them all. */
ferry_status fy_devices_pick(const struct fy_device_list *list, const char *wanted, size_t *index, ferry_error *err);
