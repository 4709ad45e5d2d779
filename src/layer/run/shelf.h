/* Buffers that the program has released and is likely to ask for again. One bound holds for the whole process. */
#pragma once

#include "layer/run/contexts.h"

/* Buffers of one kind can stand in for each other. */
struct fy_kind {
    uint64_t context_serial;
    cl_mem_flags flags;
    size_t bytes;
};

/* Whether a buffer of this size could be worth shelving at all. */
bool fy_shelf_suits(const struct fy_context *context, size_t bytes);

/* Call with the time that the driver took to release a buffer. From then on its kind recurs, if that was worth saving.
 */
void fy_shelf_note_release(struct fy_kind kind, double seconds);

/* Whether a new buffer's kind recurs. One that has never been released displaces as many shelved bytes, so that a
 * program's next phase finds its memory free. */
bool fy_shelf_expects(struct fy_context *context, struct fy_kind kind);

/* Takes over the program's last handle, or returns false. */
bool fy_shelf_put(struct fy_context *context, struct fy_kind kind, cl_mem mem);

/* A buffer that no command uses any more, or NULL. Its contents are stale. */
cl_mem fy_shelf_take(struct fy_context *context, struct fy_kind kind);

/* Releases the buffers of one context, or of all for 0. Tells whether there were any. */
bool fy_shelf_clear(uint64_t context_serial);
