/* Logs what the host memory of CL_MEM_USE_HOST_PTR objects and of coarse-grained SVM holds, at the moments between
 * which only the program could have changed it. The analysis decides whether it was entitled to. */
#pragma once

#include "layer/record/host_memory.h"

/* `memory` is a cl_mem or an SVM pointer. Only the latest objects are watched. Add after logging its creation. */
void fy_views_add(const void *memory, const struct fy_rows *rows);
void fy_views_add_sub_buffer(cl_mem mem, cl_mem parent, size_t origin, size_t bytes);

void fy_views_retain(const void *memory);
void fy_views_release(const void *memory);

void fy_views_set_argument(cl_kernel kernel, cl_uint index, const void *value);

/* Call before a command that uses these. */
void fy_views_take(const void *memory);
void fy_views_take_before_unmap(const void *memory);
void fy_views_take_arguments(cl_kernel kernel);

/* Call after a wait. It looks again at what commands have used lately. */
void fy_views_collect(void);
