/* A transfer's event answers for the whole transfer. */
#include "semantics.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static cl_ulong time_of(cl_event event, cl_profiling_info moment) {
    QUERY(clGetEventProfilingInfo, event, moment, cl_ulong, nanoseconds);
    return nanoseconds;
}

static void expect_identity(cl_event event, struct transfer call) {
    QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_TYPE, cl_command_type, type);
    QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, cl_command_queue, its_queue);
    QUERY(clGetEventInfo, event, CL_EVENT_CONTEXT, cl_context, its_context);
    EXPECT(type == command_type(call));
    EXPECT(its_queue == (call.on ? call.on : queue));
    EXPECT(its_context == context);
}

/* Makes the call and returns the seconds from its event's start to its end. */
static double timed_by_event(struct transfer call) {
    cl_event done;
    call.event = &done;
    OK(transfer(call));
    OK(clWaitForEvents(1, &done));
    cl_ulong span = time_of(done, CL_PROFILING_COMMAND_END) - time_of(done, CL_PROFILING_COMMAND_START);
    expect_identity(done, call);
    OK(clReleaseEvent(done));
    return (double)span * 1e-9;
}

/* The first and the last page of the host's array. Whichever thread touches one first is held up for a while. */
static struct guard {
    char *page;
    _Atomic double touched, left;
} guards[2];
static size_t page_bytes;

static void hold_up_the_copy(int number, siginfo_t *info, void *registers) {
    (void)registers;
    for (struct guard *guard = guards; guard < guards + COUNT(guards); guard++) {
        if ((uintptr_t)info->si_addr - (uintptr_t)guard->page < page_bytes) {
            guard->touched = now();
            poll(NULL, 0, 2);
            guard->left = now();
            mprotect(guard->page, page_bytes, PROT_READ | PROT_WRITE);
            return;
        }
    }
    signal(number, SIG_DFL);
}

/* The event lasts at least from the first touch to the last. No delay of any thread can make that untrue. */
static void expect_times_cover_copy(struct transfer call) {
    struct sigaction before;
    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    call.host = fresh_pages(case_bytes);
    EXPECT(sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = hold_up_the_copy, .sa_flags = SA_SIGINFO}, &before) ==
           0);
    for (size_t i = 0; i < COUNT(guards); i++) {
        guards[i].page = (char *)call.host + i * (case_bytes - page_bytes);
        guards[i].left = 0;
        EXPECT(mprotect(guards[i].page, page_bytes, PROT_NONE) == 0);
    }
    double span = timed_by_event(call);
    EXPECT(guards[0].left && guards[1].left);
    /* The device's clock may run at a slightly different rate. */
    for (size_t first = 0; first < COUNT(guards); first++)
        for (size_t last = 0; last < COUNT(guards); last++)
            EXPECT(span > 0.9 * (guards[last].left - guards[first].touched));
    EXPECT(sigaction(SIGSEGV, &before, NULL) == 0);
    munmap(call.host, case_bytes);
}

/* A GPU's driver may touch the array before the command starts, so there the event is compared with the whole call. A
 * busy machine spoils some attempts, hence so many. */
static void expect_times_cover_most_of_call(struct transfer call) {
    int covered = 0;
    for (int attempt = 0; attempt < 200 && covered < 2; attempt++) {
        double began = now();
        double span = timed_by_event(call);
        covered += span > (now() - began) / 2;
    }
    EXPECT(covered == 2);
}

/* Programs compute their bandwidth from an event's start and end. */
static void expect_times_cover_call(struct transfer call) {
    char name[256];
    OK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    QUERY(clGetDeviceInfo, device, CL_DEVICE_TYPE, cl_device_type, type);
    call.on = new_queue(CL_QUEUE_PROFILING_ENABLE);
    if (type & CL_DEVICE_TYPE_CPU || strstr(name, "Strict "))
        expect_times_cover_copy(call);
    else
        expect_times_cover_most_of_call(call);
    OK(clReleaseCommandQueue(call.on));
}

static void event_describes_whole_transfer(void) {
    static atomic_int calls;
    cl_event done;
    struct transfer call = {.mem = new_filled(LINEAR, 0, 1), .host = host_array(case_bytes, 2), .blocks = true};
    expect_times_cover_call(call);
    call.event = &done;
    calls = 0;
    OK(transfer(call));
    OK(clSetEventCallback(done, CL_COMPLETE, count_event, &calls));
    EXPECT(wait_for(&calls) == 1);
    OK(clReleaseEvent(done));
    release(call.mem, NULL);
}

static void check_linear_times(struct transfer call) {
    if (call.shape == LINEAR)
        expect_times_cover_call(call);
}

static void every_event_describes_its_transfer(void) {
    for_each_transfer(check_linear_times);
}

static void check_shaped_times(struct transfer call) {
    if (call.shape != LINEAR)
        expect_times_cover_call(call);
}

static void rectangle_and_image_events_describe_their_transfers(void) {
    for_each_transfer(check_shaped_times);
}

static void check_profiling_order(struct transfer call) {
    cl_event before;
    cl_event done;
    cl_event after;
    call.on = new_queue(CL_QUEUE_PROFILING_ENABLE);
    call.event = &done;
    keep_busy(call.on, 2, &before);
    OK(transfer(call));
    keep_busy(call.on, 0, &after);
    OK(clFinish(call.on));
    EXPECT(time_of(before, CL_PROFILING_COMMAND_QUEUED) <= time_of(done, CL_PROFILING_COMMAND_QUEUED));
    EXPECT(time_of(done, CL_PROFILING_COMMAND_QUEUED) <= time_of(done, CL_PROFILING_COMMAND_SUBMIT));
    EXPECT(time_of(done, CL_PROFILING_COMMAND_SUBMIT) <= time_of(done, CL_PROFILING_COMMAND_START));
    EXPECT(time_of(before, CL_PROFILING_COMMAND_END) <= time_of(done, CL_PROFILING_COMMAND_START));
    EXPECT(time_of(done, CL_PROFILING_COMMAND_START) < time_of(done, CL_PROFILING_COMMAND_END));
    EXPECT(time_of(done, CL_PROFILING_COMMAND_END) <= time_of(after, CL_PROFILING_COMMAND_START));
    wait_and_release(before);
    wait_and_release(done);
    wait_and_release(after);
    OK(clReleaseCommandQueue(call.on));
}

static void profiling_times_fit_between_neighbours(void) {
    for_each_transfer(check_profiling_order);
}

static void check_queries(struct transfer call) {
    cl_event done;
    cl_ulong value;
    size_t needed = 0;
    call.event = &done;
    OK(transfer(call));
    expect_identity(done, call);
    if (call.blocks && !call.writes)
        OK(status_of(done));
    OK(clWaitForEvents(1, &done));
    OK(status_of(done));
    OK(clGetEventInfo(done, CL_EVENT_COMMAND_TYPE, 0, NULL, &needed));
    EXPECT(needed == sizeof(cl_command_type));
    EXPECT_CODE(clGetEventInfo(done, CL_EVENT_COMMAND_TYPE, 1, &value, NULL), CL_INVALID_VALUE);
    EXPECT_CODE(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_START, sizeof value, &value, NULL),
                CL_PROFILING_INFO_NOT_AVAILABLE);
    EXPECT_CODE(clSetUserEventStatus(done, CL_COMPLETE), CL_INVALID_EVENT);
    EXPECT(has_moved(call));
    OK(clReleaseEvent(done));
}

static void event_answers_queries_like_the_drivers_own(void) {
    for_each_transfer(check_queries);
}

/* The driver may hold a reference of its own for a moment after completion. */
static bool references_settle_at(cl_event event, cl_uint wanted) {
    for (double deadline = now() + 5; now() < deadline; sleep_milliseconds(1)) {
        QUERY(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT, cl_uint, references);
        if (references == wanted)
            return true;
    }
    return false;
}

static void check_references(struct transfer call) {
    cl_event done;
    cl_event marker;
    call.event = &done;
    /* PoCL keeps an object's last event for as long as the object lives. */
    call.mem = new_filled(call.shape, 0, 1);
    OK(transfer(call));
    release(call.mem, NULL);
    EXPECT(references_settle_at(done, 1));
    OK(clRetainEvent(done));
    EXPECT(references_settle_at(done, 2));
    OK(clReleaseEvent(done));
    expect_identity(done, call);
    OK(clEnqueueMarkerWithWaitList(queue, 1, &done, &marker));
    wait_and_release(marker);
    wait_and_release(done);
}

static void event_survives_retain_and_release(void) {
    for_each_transfer(check_references);
}

static void later_events_do_not_inherit_a_description(void) {
    cl_mem data = new_buffer(0, case_bytes, NULL);
    void *host = host_array(case_bytes, 1);
    for (int round = 0; round < 16; round++) {
        cl_event done;
        OK(WRITE(.mem = data, .host = host, .blocks = round % 2, .event = &done));
        wait_and_release(done);
        OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &done));
        QUERY(clGetEventInfo, done, CL_EVENT_COMMAND_TYPE, cl_command_type, type);
        EXPECT(type == CL_COMMAND_MARKER);
        wait_and_release(done);
    }
    release(data, NULL);
}

static void check_pending(struct transfer call) {
    if (call.blocks)
        return;
    cl_event gate = new_gate();
    cl_event done;
    cl_ulong value;
    call.on = new_queue(CL_QUEUE_PROFILING_ENABLE);
    call.wait_count = 1;
    call.wait_list = &gate;
    call.event = &done;
    OK(transfer(call));
    OK(clFlush(call.on));
    EXPECT(status_of(done) > CL_RUNNING);
    expect_identity(done, call);
    EXPECT_CODE(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof value, &value, NULL),
                CL_PROFILING_INFO_NOT_AVAILABLE);
    open_and_release(gate);
    wait_and_release(done);
    EXPECT(has_moved(call));
    OK(clReleaseCommandQueue(call.on));
}

static void gated_event_is_pending(void) {
    for_each_transfer(check_pending);
}

static void map_events_have_their_own_types(void) {
    cl_mem data = new_filled(LINEAR, 0, 1);
    cl_event mapped;
    cl_event unmapped;
    cl_int code;
    void *pointer = clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_READ, 0, case_bytes, 0, NULL, &mapped, &code);
    OK(code);
    EXPECT(holds(pointer, case_bytes, 1, 0));
    OK(clEnqueueUnmapMemObject(queue, data, pointer, 0, NULL, &unmapped));
    QUERY(clGetEventInfo, mapped, CL_EVENT_COMMAND_TYPE, cl_command_type, map_type);
    QUERY(clGetEventInfo, unmapped, CL_EVENT_COMMAND_TYPE, cl_command_type, unmap_type);
    EXPECT(map_type == CL_COMMAND_MAP_BUFFER && unmap_type == CL_COMMAND_UNMAP_MEM_OBJECT);
    wait_and_release(mapped);
    wait_and_release(unmapped);
    release(data, NULL);
}

/* A failure may spoil the whole context, so each has a process of its own. */
static void fail_gate_of(struct transfer call) {
    if (ran_in_child(NULL))
        return;
    cl_event gate = new_gate();
    cl_event done;
    call.on = new_queue(0);
    call.mem = new_filled(LINEAR, 0, 1);
    call.host = host_array(case_bytes, 2);
    call.wait_count = 1;
    call.wait_list = &gate;
    call.event = &done;
    OK(transfer(call));
    OK(clSetUserEventStatus(gate, -1));
    EXPECT_CODE(clWaitForEvents(1, &done), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    EXPECT(status_of(done) < 0);
    EXPECT(has_changed_nothing(call));
    OK(clReleaseEvent(done));
    OK(clReleaseEvent(gate));
    OK(clReleaseCommandQueue(call.on));
    release(call.mem, NULL);
}

static void failed_user_event_cancels_write(void) {
    fail_gate_of((struct transfer){.writes = true});
}

static void failed_user_event_cancels_read(void) {
    fail_gate_of((struct transfer){.writes = false});
}

const struct test_case event_cases[] = {
    CASE(event_describes_whole_transfer),
    CASE(every_event_describes_its_transfer),
    CASE(rectangle_and_image_events_describe_their_transfers),
    CASE(profiling_times_fit_between_neighbours),
    CASE(event_answers_queries_like_the_drivers_own),
    CASE(event_survives_retain_and_release),
    CASE(later_events_do_not_inherit_a_description),
    CASE(gated_event_is_pending),
    CASE(map_events_have_their_own_types),
    CASE(failed_user_event_cancels_write),
    CASE(failed_user_event_cancels_read),
    {0},
};
