/* Host pointers that the driver has handed out. A mapping is pinned already, and the CPU may not touch some SVM. */
#pragma once

#include "layer/run/objects.h"
#include "transfer/span.h"

/* clGetMemAllocInfoINTEL: with cl_intel_unified_shared_memory, a transfer's pointer may be one to device memory. */
typedef cl_int CL_API_CALL fy_ask_usm(cl_context, const void *, cl_uint, size_t, void *, size_t *);

/* NULL if the device has no such memory. */
fy_ask_usm *fy_find_ask_usm(cl_device_id id);

bool fy_passes_as_pinned(const char *host, size_t bytes);

/* Why the span's host side is better left to the driver, if it is. */
enum fy_reason fy_judge_host_memory(const struct fy_span *span, cl_context context, fy_ask_usm *ask_usm);

/* For a new USE_HOST_PTR buffer. NVIDIA's driver pins its pages, and then moves them without blocking. */
void fy_note_lent_memory(cl_mem mem, const void *host, size_t bytes);

/* With the lock held. */
void fy_forget_mapping(struct fy_object *object);

void fy_forget_svm(void *pointer);
