/* A refused call gives the driver's code, makes no event, and changes nothing. */
#include "semantics.h"

static const size_t zero[3];

static void expect_refusal(struct transfer call, cl_int wanted) {
    cl_event event = NULL;
    call.event = &event;
    EXPECT_CODE(transfer(call), wanted);
    EXPECT(!event);
}

static void refused_write_changes_nothing(void) {
    void *source = host_array(case_bytes, 2);
    cl_mem data = new_filled(LINEAR, 0, 1);
    for (cl_bool blocks = 0; blocks < 2; blocks++) {
        EXPECT_CODE(clEnqueueWriteBuffer(queue, data, blocks, 4, case_bytes, source, 0, NULL, NULL), CL_INVALID_VALUE);
        EXPECT_CODE(clEnqueueWriteBuffer(queue, data, blocks, SIZE_MAX - 3, case_bytes, source, 0, NULL, NULL),
                    CL_INVALID_VALUE);
    }
    EXPECT(object_holds(LINEAR, data, 1, 0));
    release(data, NULL);
}

static void refused_read_and_rectangle_change_nothing(void) {
    const size_t second_row[3] = {0, 1, 0};
    const size_t region[3] = {ROW_BYTES, case_bytes / ROW_BYTES, 1};
    struct transfer call = {.mem = new_filled(LINEAR, 0, 1), .host = host_array(case_bytes, 2)};
    EXPECT_CODE(clEnqueueReadBuffer(queue, call.mem, CL_TRUE, 4, case_bytes, call.host, 0, NULL, NULL),
                CL_INVALID_VALUE);
    EXPECT_CODE(clEnqueueWriteBufferRect(queue, call.mem, CL_TRUE, second_row, zero, region, 0, 0, 0, 0, call.host, 0,
                                         NULL, NULL),
                CL_INVALID_VALUE);
    EXPECT_CODE(clEnqueueReadBufferRect(queue, call.mem, CL_TRUE, second_row, zero, region, 0, 0, 0, 0, call.host, 0,
                                        NULL, NULL),
                CL_INVALID_VALUE);
    EXPECT(has_changed_nothing(call));
    release(call.mem, NULL);
}

static void check_wait_lists(struct transfer call) {
    cl_event none = NULL;
    cl_event marker;
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    call.wait_count = 1;
    expect_refusal(call, CL_INVALID_EVENT_WAIT_LIST);
    call.wait_list = &none;
    expect_refusal(call, CL_INVALID_EVENT_WAIT_LIST);
    call.wait_count = 0;
    call.wait_list = &marker;
    expect_refusal(call, CL_INVALID_EVENT_WAIT_LIST);
    wait_and_release(marker);
    EXPECT(has_changed_nothing(call));
}

static void invalid_wait_lists_are_refused(void) {
    for_each_transfer(check_wait_lists);
}

static void check_null_arguments(struct transfer call) {
    struct transfer without_host = call;
    struct transfer without_object = call;
    without_host.host = NULL;
    without_object.mem = NULL;
    expect_refusal(without_host, CL_INVALID_VALUE);
    expect_refusal(without_object, CL_INVALID_MEM_OBJECT);
    EXPECT(has_changed_nothing(call));
}

static void null_arguments_are_refused(void) {
    for_each_transfer(check_null_arguments);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    void *host = host_array(case_bytes, 1);
    EXPECT_CODE(clEnqueueWriteBuffer(NULL, data, CL_TRUE, 0, case_bytes, host, 0, NULL, NULL),
                CL_INVALID_COMMAND_QUEUE);
    EXPECT_CODE(clEnqueueReadBufferRect(queue, data, CL_TRUE, zero, zero, NULL, 0, 0, 0, 0, host, 0, NULL, NULL),
                CL_INVALID_VALUE);
    release(data, NULL);
}

static void check_host_access(struct transfer call) {
    const cl_mem_flags forbidding[] = {CL_MEM_HOST_NO_ACCESS,
                                       call.writes ? CL_MEM_HOST_READ_ONLY : CL_MEM_HOST_WRITE_ONLY};
    for (size_t i = 0; i < COUNT(forbidding); i++) {
        call.mem = new_filled(call.shape, forbidding[i], 1);
        expect_refusal(call, CL_INVALID_OPERATION);
        release(call.mem, NULL);
    }
    EXPECT(holds(call.host, case_bytes, 2, 0));
}

static void host_access_flags_are_enforced(void) {
    for_each_transfer(check_host_access);
}

static void check_other_context(struct transfer call) {
    cl_int code;
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    OK(code);
    call.on = clCreateCommandQueue(other, device, 0, &code);
    OK(code);
    expect_refusal(call, CL_INVALID_CONTEXT);
    OK(clReleaseCommandQueue(call.on));

    cl_event foreign = clCreateUserEvent(other, &code);
    OK(code);
    OK(clSetUserEventStatus(foreign, CL_COMPLETE));
    call.on = NULL;
    call.wait_count = 1;
    call.wait_list = &foreign;
    expect_refusal(call, CL_INVALID_CONTEXT);
    EXPECT(has_changed_nothing(call));
    OK(clReleaseEvent(foreign));
    OK(clReleaseContext(other));
}

static void objects_of_another_context_are_refused(void) {
    for_each_transfer(check_other_context);
}

static void bad_pitches_are_refused(void) {
    const size_t rows = case_bytes / ROW_BYTES / 4;
    const size_t region[3] = {ROW_BYTES, rows, 2};
    const size_t pitches[][4] = {
        {ROW_BYTES - 1, 0, 0, 0},
        {0, 0, ROW_BYTES - 1, 0},
        {ROW_BYTES, ROW_BYTES * rows - 1, 0, 0},
        {0, 0, ROW_BYTES, ROW_BYTES * rows - 1},
        {ROW_BYTES * 3, 0, 0, 0},
    };
    struct transfer call = {.mem = new_filled(LINEAR, 0, 1), .host = host_array(case_bytes, 2)};
    for (size_t i = 0; i < COUNT(pitches); i++) {
        const size_t *pitch = pitches[i];
        EXPECT_CODE(clEnqueueWriteBufferRect(queue, call.mem, CL_TRUE, zero, zero, region, pitch[0], pitch[1], pitch[2],
                                             pitch[3], call.host, 0, NULL, NULL),
                    CL_INVALID_VALUE);
        EXPECT_CODE(clEnqueueReadBufferRect(queue, call.mem, CL_FALSE, zero, zero, region, pitch[0], pitch[1], pitch[2],
                                            pitch[3], call.host, 0, NULL, NULL),
                    CL_INVALID_VALUE);
    }
    EXPECT(has_changed_nothing(call));
    release(call.mem, NULL);
}

static void bad_image_regions_are_refused(void) {
    SKIP_UNLESS(has_images(), "no images");
    const size_t width = ROW_BYTES / 4;
    const size_t height = case_bytes / ROW_BYTES;
    const size_t boxes[][2][3] = {
        {{0, 1, 0}, {width, height, 1}},
        {{1, 0, 0}, {width, height, 1}},
        {{0, 0, 0}, {width, height / 2, 2}},
    };
    struct transfer call = {.shape = IMAGE, .mem = new_filled(IMAGE, 0, 1), .host = host_array(case_bytes, 2)};
    for (size_t i = 0; i < COUNT(boxes); i++) {
        EXPECT_CODE(
            clEnqueueWriteImage(queue, call.mem, CL_TRUE, boxes[i][0], boxes[i][1], 0, 0, call.host, 0, NULL, NULL),
            CL_INVALID_VALUE);
        EXPECT_CODE(
            clEnqueueReadImage(queue, call.mem, CL_TRUE, boxes[i][0], boxes[i][1], 0, 0, call.host, 0, NULL, NULL),
            CL_INVALID_VALUE);
    }
    EXPECT(has_changed_nothing(call));
    release(call.mem, NULL);
}

static void image_calls_refuse_a_buffer(void) {
    SKIP_UNLESS(has_images(), "no images");
    struct transfer call = {.shape = IMAGE, .mem = new_filled(LINEAR, 0, 1), .host = host_array(case_bytes, 2)};
    expect_refusal(call, CL_INVALID_MEM_OBJECT);
    call.writes = true;
    expect_refusal(call, CL_INVALID_MEM_OBJECT);
    call.shape = LINEAR;
    EXPECT(has_changed_nothing(call));
    release(call.mem, NULL);
}

static void refusal_does_not_wait_for_the_queue(void) {
    void *host = host_array(case_bytes, 2);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    cl_event gate = new_gate();
    OK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    EXPECT_CODE(clEnqueueWriteBuffer(queue, data, CL_TRUE, 4, case_bytes, host, 0, NULL, NULL), CL_INVALID_VALUE);
    EXPECT_CODE(clEnqueueReadBuffer(queue, data, CL_TRUE, 4, case_bytes, host, 0, NULL, NULL), CL_INVALID_VALUE);
    open_and_release(gate);
    release(data, NULL);
}

static cl_int creation_code(cl_mem_flags flags, size_t bytes, void *host) {
    cl_int code = CL_SUCCESS;
    EXPECT(!clCreateBuffer(context, flags, bytes, host, &code));
    EXPECT(!clCreateBuffer(context, flags, bytes, host, NULL));
    return code;
}

/* Buffers of the same size have just been released, and a pool might hand them out unasked. */
static void bad_creations_are_refused(void) {
    void *host = host_array(case_bytes, 1);
    for (int round = 0; round < 3; round++)
        release(new_buffer(0, case_bytes, NULL), new_filled(LINEAR, 0, 1));
    EXPECT_CODE(creation_code(CL_MEM_COPY_HOST_PTR, case_bytes, NULL), CL_INVALID_HOST_PTR);
    EXPECT_CODE(creation_code(0, case_bytes, host), CL_INVALID_HOST_PTR);
    EXPECT_CODE(creation_code(CL_MEM_COPY_HOST_PTR, 0, host), CL_INVALID_BUFFER_SIZE);
    EXPECT_CODE(creation_code(CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR, case_bytes, host), CL_INVALID_VALUE);
    EXPECT_CODE(creation_code(CL_MEM_COPY_HOST_PTR | CL_MEM_READ_WRITE | CL_MEM_READ_ONLY, case_bytes, host),
                CL_INVALID_VALUE);
    EXPECT_CODE(creation_code(CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS, case_bytes, host),
                CL_INVALID_VALUE);
}

const struct test_case error_cases[] = {
    CASE(refused_write_changes_nothing),  CASE(refused_read_and_rectangle_change_nothing),
    CASE(invalid_wait_lists_are_refused), CASE(null_arguments_are_refused),
    CASE(host_access_flags_are_enforced), CASE(objects_of_another_context_are_refused),
    CASE(bad_pitches_are_refused),        CASE(bad_image_regions_are_refused),
    CASE(image_calls_refuse_a_buffer),    CASE(refusal_does_not_wait_for_the_queue),
    CASE(bad_creations_are_refused),      {0},
};
