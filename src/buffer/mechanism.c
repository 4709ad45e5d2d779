/* What the mechanisms have in common. */
#include "buffer/buffer.h"

#include <stdio.h>

void fy_buffer_note_fallback(ferry_buffer *buf, enum fy_strategy wanted, const char *cause) {
    snprintf(buf->reason, sizeof buf->reason, "%s was not possible: %.340s", fy_strategy_name(wanted), cause);
    fy_fallback(buf->dev, "a buffer is %s because %s", fy_strategy_name(buf->choice.strategy), buf->reason);
}

void fy_buffer_fall_back(ferry_buffer *buf, const ferry_error *cause) {
    enum fy_strategy wanted = buf->choice.strategy;
    buf->choice = (struct fy_choice){.strategy = FY_STAGED, .kind = FY_BLOCK_DEVICE};
    fy_buffer_note_fallback(buf, wanted, cause->text);
}

void fy_buffer_end_lending(ferry_buffer *buf) {
    if (buf->dev->caps.workarounds.kernels_retain_arguments)
        fy_lent_release_async(buf->dev, buf->lent, NULL);
    else if (!fy_lent_release(buf->dev, buf->lent, NULL))
        fy_log(buf->dev, FERRY_LOG_WARNING,
               "the driver still holds adopted memory at %p; the cl_mem, a sub-buffer or an event of it is retained",
               buf->request.adopt);
    buf->lent = NULL;
}
