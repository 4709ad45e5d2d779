#include "layer/record/objects.h"

#include "device/caps.h"

#include <stdlib.h>

/* Under the lists' lock. */
static struct fy_regions queues, svms;
static cl_device_id devices[FY_RECORD_MOST_DEVICES];
static size_t device_count;

void *fy_handle_entry(struct fy_regions *table, const void *handle, size_t bytes) {
    struct fy_region *entry = fy_regions_find(table, handle, 1);
    if (entry || !bytes || !(entry = calloc(1, bytes)))
        return entry;
    *entry = (struct fy_region){(uintptr_t)handle, 1};
    if (fy_regions_add(table, entry))
        return entry;
    free(entry);
    return NULL;
}

struct fy_queue_entry *fy_find_queue(cl_command_queue handle, bool creates) {
    struct fy_queue_entry *entry = fy_handle_entry(&queues, handle, creates ? sizeof *entry : 0);
    if (entry && !entry->end)
        entry->end = &entry->oldest;
    return entry;
}

/* Not inlined, so that only a new device takes this much of the stack. */
__attribute__((noinline)) static void log_device(cl_device_id id) {
    struct fy_caps caps;
    if (fy_caps_query(&fy_next, id, &caps, NULL) != FERRY_OK)
        return;
    char text[3 * FY_NAME_BYTES];
    size_t length = fy_text_append(text, 0, caps.name);
    length = fy_text_append(text, length, caps.platform);
    length = fy_text_append(text, length, caps.driver);
    struct fy_device_record record = {fy_number(id),
                                      (caps.claims_unified_memory ? FY_ZERO_COPY : 0) |
                                          (caps.type & CL_DEVICE_TYPE_CPU ? FY_IS_CPU : 0),
                                      0, caps.workarounds.lacks_opencl_12};
    fy_log_append(FY_RECORD_DEVICE, &record, sizeof record, text, length);
}

void fy_note_device(cl_device_id id) {
    if (!fy_lists_lock())
        return;
    size_t index = 0;
    while (index < device_count && devices[index] != id)
        index++;
    bool is_new = index == device_count && index < FY_RECORD_MOST_DEVICES;
    if (is_new)
        devices[device_count++] = id;
    fy_lists_unlock();
    if (is_new)
        log_device(id);
}

void fy_devices_after_fork(void) {
    device_count = 0;
}

void fy_svm_add(const void *pointer, size_t bytes) {
    if (!fy_lists_lock())
        return;
    fy_regions_put(&svms, pointer, bytes);
    fy_lists_unlock();
}

void fy_svm_remove(const void *pointer) {
    if (!fy_lists_lock())
        return;
    fy_regions_drop(&svms, pointer, 1);
    fy_lists_unlock();
}

bool fy_is_svm(const void *pointer) {
    if (!fy_lists_lock())
        return false;
    bool is_svm = fy_regions_find(&svms, pointer, 1);
    fy_lists_unlock();
    return is_svm;
}
