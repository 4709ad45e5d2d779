/* Queues, waits, and the commands that move arrays in each form and manner. */
#include "habits.h"

#include <pthread.h>
#include <unistd.h>

/* ---- Queues and waits ---- */

cl_command_queue lane(int index) {
    static cl_command_queue other;
    if (!other)
        other = new_queue(manner == OUT_OF_ORDER ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    return index || manner == OUT_OF_ORDER ? other : queue;
}

void finish(void) {
    OK(clFlush(lane(1)));
    OK(clFinish(lane(0)));
    OK(clFinish(lane(1)));
}

void poll_until_complete(cl_event event) {
    OK(clFlush(lane(0)));
    for (;; usleep(50)) {
        QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, status);
        EXPECT(status >= CL_COMPLETE);
        if (status == CL_COMPLETE)
            break;
    }
    OK(clReleaseEvent(event));
}

void await(cl_event event) {
    OK(clWaitForEvents(1, &event));
    OK(clReleaseEvent(event));
}

void call_on_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, function, argument) == 0);
    EXPECT(pthread_join(thread, NULL) == 0);
}

/* ---- Single commands ---- */

/* Rows of an array as each kind of call wants them. */
struct part {
    size_t offset, bytes, origin[3], region[3];
};

static struct part part_of(struct array array, struct how how) {
    size_t rows = how.rows ? how.rows : array.rows;
    return (struct part){
        how.first * ROW_BYTES, rows * ROW_BYTES, {0, how.first, 0}, {ROW_BYTES / (form == IMAGE ? 4 : 1), rows, 1}};
}

static const size_t corner[3];

void start_put(struct array to, const void *from, struct how how) {
    struct part part = part_of(to, how);
    cl_command_queue on = lane(how.lane);
    if (form == SVM)
        OK(clEnqueueSVMMemcpy(on, how.blocks, to.svm + part.offset, from, part.bytes, WAITS_OF(how)));
    else if (form == IMAGE)
        OK(clEnqueueWriteImage(on, to.mem, how.blocks, part.origin, part.region, 0, 0, from, WAITS_OF(how)));
    else if (form == RECTANGLE)
        OK(clEnqueueWriteBufferRect(on, to.mem, how.blocks, part.origin, corner, part.region, ROW_BYTES, 0, 0, 0, from,
                                    WAITS_OF(how)));
    else
        OK(clEnqueueWriteBuffer(on, to.mem, how.blocks, part.offset, part.bytes, from, WAITS_OF(how)));
}

void start_get(struct array from, void *to, struct how how) {
    struct part part = part_of(from, how);
    cl_command_queue on = lane(how.lane);
    if (form == SVM)
        OK(clEnqueueSVMMemcpy(on, how.blocks, to, from.svm + part.offset, part.bytes, WAITS_OF(how)));
    else if (form == IMAGE)
        OK(clEnqueueReadImage(on, from.mem, how.blocks, part.origin, part.region, 0, 0, to, WAITS_OF(how)));
    else if (form == RECTANGLE)
        OK(clEnqueueReadBufferRect(on, from.mem, how.blocks, part.origin, corner, part.region, ROW_BYTES, 0, 0, 0, to,
                                   WAITS_OF(how)));
    else
        OK(clEnqueueReadBuffer(on, from.mem, how.blocks, part.offset, part.bytes, to, WAITS_OF(how)));
}

void start_copy(struct array from, struct array to, struct how how) {
    struct part part = part_of(from, how);
    cl_command_queue on = lane(how.lane);
    if (form == SVM)
        OK(clEnqueueSVMMemcpy(on, CL_FALSE, to.svm + part.offset, from.svm + part.offset, part.bytes, WAITS_OF(how)));
    else if (form == IMAGE)
        OK(clEnqueueCopyImage(on, from.mem, to.mem, part.origin, part.origin, part.region, WAITS_OF(how)));
    else if (form == RECTANGLE)
        OK(clEnqueueCopyBufferRect(on, from.mem, to.mem, part.origin, part.origin, part.region, ROW_BYTES, 0, ROW_BYTES,
                                   0, WAITS_OF(how)));
    else
        OK(clEnqueueCopyBuffer(on, from.mem, to.mem, part.offset, part.offset, part.bytes, WAITS_OF(how)));
}

void *start_map(struct array array, cl_map_flags flags, struct how how) {
    struct part part = part_of(array, how);
    cl_command_queue on = lane(how.lane);
    cl_int code;
    size_t pitch = ROW_BYTES;
    void *mapped;
    if (form == SVM)
        code = clEnqueueSVMMap(on, how.blocks, flags, mapped = array.svm + part.offset, part.bytes, WAITS_OF(how));
    else if (form == IMAGE)
        mapped = clEnqueueMapImage(on, array.mem, how.blocks, flags, part.origin, part.region, &pitch, NULL,
                                   WAITS_OF(how), &code);
    else
        mapped = clEnqueueMapBuffer(on, array.mem, how.blocks, flags, part.offset, part.bytes, WAITS_OF(how), &code);
    OK(code);
    EXPECT(pitch == ROW_BYTES);
    return mapped;
}

void start_unmap(struct array array, void *mapped, struct how how) {
    if (form == SVM)
        OK(clEnqueueSVMUnmap(lane(how.lane), mapped, WAITS_OF(how)));
    else
        OK(clEnqueueUnmapMemObject(lane(how.lane), array.mem, mapped, WAITS_OF(how)));
}

/* ---- Commands in order ---- */

void keep_order(void) {
    if (manner == OUT_OF_ORDER)
        OK(clEnqueueBarrierWithWaitList(lane(0), 0, NULL, NULL));
}

static struct how in_manner(size_t first, size_t rows, cl_event *done) {
    return HOW(.first = first, .rows = rows, .blocks = manner == BLOCKING, .done = manner == BLOCKING ? NULL : done);
}

static void end_in_manner(cl_event done) {
    if (manner == EVENTS)
        await(done);
    else if (manner == OUT_OF_ORDER)
        poll_until_complete(done);
}

void put_rows(struct array to, size_t first, size_t rows, const void *from) {
    cl_event done = NULL;
    start_put(to, from, in_manner(first, rows, &done));
    end_in_manner(done);
}

void get_rows(struct array from, size_t first, size_t rows, void *to) {
    cl_event done = NULL;
    start_get(from, to, in_manner(first, rows, &done));
    end_in_manner(done);
}

void put(struct array to, const void *from) {
    put_rows(to, 0, to.rows, from);
}

void get(struct array from, void *to) {
    get_rows(from, 0, from.rows, to);
}

void fetch(struct array array) {
    get(array, new_host(array.rows * ROW_BYTES));
}

void copy_rows(struct array from, struct array to, size_t first, size_t rows) {
    start_copy(from, to, HOW(.first = first, .rows = rows));
    keep_order();
}

void copy(struct array from, struct array to) {
    copy_rows(from, to, 0, from.rows);
}

void clear(struct array array) {
    static const cl_uint zeros[4];
    struct part part = part_of(array, PLAINLY);
    if (form == SVM)
        OK(clEnqueueSVMMemFill(lane(0), array.svm, zeros, sizeof *zeros, part.bytes, 0, NULL, NULL));
    else if (form == IMAGE)
        OK(clEnqueueFillImage(lane(0), array.mem, zeros, part.origin, part.region, 0, NULL, NULL));
    else
        OK(clEnqueueFillBuffer(lane(0), array.mem, zeros, sizeof *zeros, 0, part.bytes, 0, NULL, NULL));
    keep_order();
}

void *map_array(struct array array, cl_map_flags flags) {
    cl_event done = NULL;
    void *mapped = start_map(array, flags, in_manner(0, 0, &done));
    end_in_manner(done);
    return mapped;
}

void unmap_array(struct array array, void *mapped) {
    start_unmap(array, mapped, PLAINLY);
    keep_order();
}
