#include "layer/run/aligned_read.h"

#include "base/tuning.h"

bool fy_read_aligned(const struct fy_request *request, const struct fy_span *span, struct fy_queue *queue,
                     uint64_t turn, cl_int *code) {
    struct fy_span parts[2];
    /* A layer that has joined late may not know of a user event ahead, whose failure would have to end both. */
    if (fy_is_late || !request->blocks || request->event || request->wait_count || request->wait_list || !turn ||
        !queue->is_in_order || !fy_span_align_download(span, FY_SMALLEST_ALIGNED_READ_BYTES, parts))
        return false;
    cl_event events[2];
    size_t count = 0;
    while (count < 2 &&
           fy_span_enqueue(&fy_next, &parts[count],
                           (struct fy_command){.queue = request->queue, .event = &events[count]}, NULL) == FERRY_OK)
        count++;
    /* Another thread's command may have landed between the two, and changed what they read. */
    bool is_done = count == 2 && atomic_load_explicit(&queue->entered, memory_order_seq_cst) == turn;
    *code = CL_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        cl_int outcome = fy_event_wait(events[i]);
        if (*code == CL_SUCCESS)
            *code = outcome;
    }
    while (count--)
        fy_next.clReleaseEvent(events[count]);
    return is_done || *code != CL_SUCCESS;
}
