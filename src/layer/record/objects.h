/* What the recorder remembers of queues, devices, SVM and other handles. */
#pragma once

#include "base/regions.h"
#include "layer/record/call.h"

/* For a table of structs that begin with an fy_region, with the lists' lock held. If the handle has no entry, it gets a
 * zeroed one of `bytes`, unless that is 0. NULL if it then has none. */
void *fy_handle_entry(struct fy_regions *table, const void *handle, size_t bytes);

enum { FY_MOST_QUEUE_PROPERTIES = 32 };

/* Under the lists' lock. It is never freed, since its queue's events may still be asked for their times. A new queue
 * with the same handle takes it over. */
struct fy_queue_entry {
    struct fy_region key;

    /* What the program knows of the queue. */
    size_t references;
    bool hides_profiling;
    size_t property_count;
    cl_queue_properties properties[FY_MOST_QUEUE_PROPERTIES];

    bool lacks_profiling; /* it is older than the recorder, and the program did not ask for that */

    /* Its commands whose times are yet to be logged. */
    struct followed *oldest, **end;
    struct fy_queue_entry *next_busy;
    bool is_busy; /* it is in the list of those that may have such commands */
};

/* With the lists' lock held. NULL if it has none, or none could be created. */
struct fy_queue_entry *fy_find_queue(cl_command_queue handle, bool creates);

/* Logs the device if this process has not yet. */
void fy_note_device(cl_device_id id);
void fy_devices_after_fork(void);

/* The allocations of clSVMAlloc. */
void fy_svm_add(const void *pointer, size_t bytes);
void fy_svm_remove(const void *pointer);
bool fy_is_svm(const void *pointer);
