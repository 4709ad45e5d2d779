#include "layer/record/overrun.h"

#include "layer/common/protocol.h"

/* Absent under --no-preload. */
#pragma weak fy_preload_heap_room

/* Nothing uses the gaps between rows, and a pointer that is not mapped at all may be a device's. */
static bool ends_in_unmapped_pages(const struct fy_rows *rows) {
    size_t extent = fy_rows_extent(rows);
    size_t tail = extent == fy_rows_bytes(rows) ? extent : rows->size[0];
    return extent >= FY_RECORD_SMALLEST_PROBED_BYTES && fy_has_unmapped_pages(rows->start + extent - tail, tail) &&
           !fy_has_unmapped_pages(rows->start, 1);
}

bool fy_check_overrun(const struct fy_call *call, const struct fy_rows *rows, bool is_written) {
    if (!rows->start || !fy_is_recording())
        return false;
    size_t extent = fy_rows_extent(rows);
    size_t room = fy_preload_heap_room ? fy_preload_heap_room(rows->start) : 0;
    if (room ? extent <= room : !ends_in_unmapped_pages(rows))
        return false;
    FY_LOG(FY_RECORD_OVERRUN, (&(struct fy_overrun_record){call->thread, call->stack, is_written, extent, room}));
    return true;
}
