/* What the recorder remembers of devices, SVM and other handles. */
#pragma once

#include "base/regions.h"
#include "layer/record/call.h"

/* For a table of structs that begin with an fy_region, with the lists' lock held. If the handle has no entry, it gets a
 * zeroed one of `bytes`, unless that is 0. NULL if it then has none. */
void *fy_handle_entry(struct fy_regions *table, const void *handle, size_t bytes);

/* Logs the device if this process has not yet. */
void fy_note_device(cl_device_id id);
void fy_devices_after_fork(void);

/* The allocations of clSVMAlloc. */
void fy_svm_add(const void *pointer, size_t bytes);
void fy_svm_remove(const void *pointer);
bool fy_is_svm(const void *pointer);
