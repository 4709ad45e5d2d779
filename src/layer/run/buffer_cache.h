/* Buffers that the program has released and is likely to ask for again. One bound holds for the whole process. */
#pragma once

#include "layer/run/mem_objects.h"
#include "layer/run/records.h"

/* Call with the time that the driver took to release a buffer. */
void fy_buffer_cache_note_release(struct fy_buffer_key key, double seconds);

/* Call for each new buffer: whether earlier releases say that it is worth caching. One with a key that has never been
 * released evicts as many bytes, so that a program's next phase finds its memory free. */
bool fy_buffer_cache_note_creation(struct fy_buffer_key key);

/* Call on the program's last release. True: the cache now owns `mem`, so do not release it. */
bool fy_buffer_cache_put(struct fy_context *context, struct fy_buffer_key key, cl_mem mem);

/* A buffer that no command uses any more, or NULL. Unless its key has COPY_HOST_PTR it holds zeros: drivers hand those
 * out, and programs rely on that although nothing promises it. */
cl_mem fy_buffer_cache_take(struct fy_context *context, struct fy_buffer_key key);

/* From now on it takes no buffer. */
void fy_buffer_cache_disable(void);

/* Releases the buffers of one context, or of all for NULL. Tells whether there were any. */
bool fy_buffer_cache_clear(const struct fy_context *context);

/* Call after fy_shut_down: waits a while until the cache's thread is out of the driver. */
void fy_buffer_cache_stop(void);
