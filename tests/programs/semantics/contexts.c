/* Contexts and queues end when the program lets go of them, and no sooner. */
#include "semantics.h"

struct world {
    cl_context context;
    cl_command_queue queue;
    cl_mem data;
};

static cl_mem buffer_in(cl_context owner, void *host) {
    cl_int code;
    cl_mem made = clCreateBuffer(owner, host ? CL_MEM_COPY_HOST_PTR : 0, case_bytes, host, &code);
    OK(code);
    return made;
}

static void round_trip(struct world world, void *host, uint32_t seed) {
    upload(world.queue, world.data, fill(host, case_bytes, seed), case_bytes);
    download(world.queue, world.data, memset(host, 0, case_bytes), case_bytes);
    EXPECT(holds(host, case_bytes, seed, 0));
}

/* A context in which an accelerator has had reason to make queues, staging memory and a pool. */
static struct world new_used_world(void *host) {
    struct world world;
    cl_int code;
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    world.context = clCreateContext(properties, 1, &device, NULL, NULL, &code);
    OK(code);
    world.queue = clCreateCommandQueue(world.context, device, 0, &code);
    OK(code);
    for (int round = 0; round < 4; round++)
        OK(clReleaseMemObject(buffer_in(world.context, host)));
    world.data = buffer_in(world.context, host);
    round_trip(world, host, 1);
    return world;
}

static void release_part(struct world world, char part) {
    if (part == 'c')
        OK(clReleaseContext(world.context));
    else if (part == 'q')
        OK(clReleaseCommandQueue(world.queue));
    else
        OK(clReleaseMemObject(world.data));
}

static void release_world(struct world world) {
    for (const char *part = "bqc"; *part; part++)
        release_part(world, *part);
}

static void CL_CALLBACK count_ending(cl_context ended, void *count) {
    (void)ended;
    ++*(atomic_int *)count;
}

static void context_ends_in_every_order_of_release(void) {
    static const char *const orders[] = {"bqc", "qbc", "bcq", "qcb", "cbq", "cqb"};
    static atomic_int endings;
    SKIP_UNLESS(has_opencl_3(), "no context destructor callbacks");
    void *host = host_array(case_bytes, 1);
    for (size_t i = 0; i < COUNT(orders); i++) {
        struct world world = new_used_world(host);
        endings = 0;
        OK(clSetContextDestructorCallback(world.context, count_ending, &endings));
        for (const char *part = orders[i]; *part; part++) {
            EXPECT(!endings);
            release_part(world, *part);
        }
        EXPECT(wait_for(&endings) == 1);
    }
}

static void context_has_one_reference_once_it_is_empty(void) {
    struct world world = new_used_world(host_array(case_bytes, 1));
    release_part(world, 'b');
    release_part(world, 'q');
    cl_uint references = 0;
    for (double deadline = now() + 5; references != 1 && now() < deadline; sleep_milliseconds(1))
        OK(clGetContextInfo(world.context, CL_CONTEXT_REFERENCE_COUNT, sizeof references, &references, NULL));
    EXPECT(references == 1);
    release_part(world, 'c');
}

static void queue_outlives_the_context_handle(void) {
    static atomic_int endings;
    void *host = host_array(case_bytes, 1);
    struct world world = new_used_world(host);
    endings = 0;
    if (has_opencl_3())
        OK(clSetContextDestructorCallback(world.context, count_ending, &endings));
    release_part(world, 'c');
    round_trip(world, host, 2);

    /* Wrappers get a handle back this way. */
    QUERY(clGetCommandQueueInfo, world.queue, CL_QUEUE_CONTEXT, cl_context, regained);
    OK(clRetainContext(regained));
    for (uint32_t round = 0; round < 3; round++) {
        release_part(world, 'b');
        world.data = buffer_in(regained, host);
        round_trip(world, host, 3 + round);
    }
    release_world(world);
    EXPECT(!has_opencl_3() || wait_for(&endings) == 1);
}

static void retained_context_and_queue_survive_a_release(void) {
    void *host = host_array(case_bytes, 1);
    struct world world = new_used_world(host);
    OK(clRetainContext(world.context));
    OK(clRetainCommandQueue(world.queue));
    release_part(world, 'c');
    release_part(world, 'q');
    round_trip(world, host, 2);
    release_world(world);
}

static void buffer_belongs_to_its_context(void) {
    void *host = host_array(case_bytes, 1);
    for (int round = 0; round < 3; round++) {
        release(new_buffer(0, case_bytes, NULL), new_filled(LINEAR, 0, 1));
        struct world world = new_used_world(host);
        cl_mem plain = buffer_in(world.context, NULL);
        QUERY(clGetMemObjectInfo, plain, CL_MEM_CONTEXT, cl_context, plain_owner);
        QUERY(clGetMemObjectInfo, world.data, CL_MEM_CONTEXT, cl_context, filled_owner);
        EXPECT(plain_owner == world.context && filled_owner == world.context);
        OK(clReleaseMemObject(plain));
        release_world(world);
    }
}

static void buffer_is_filled_before_its_context_has_a_queue(void) {
    struct world world;
    cl_int code;
    void *host = host_array(case_bytes, 1);
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    world.context = clCreateContextFromType(properties, CL_DEVICE_TYPE_ALL, NULL, NULL, &code);
    OK(code);
    world.data = buffer_in(world.context, host);
    world.queue = clCreateCommandQueue(world.context, device, 0, &code);
    OK(code);
    download(world.queue, world.data, memset(host, 0, case_bytes), case_bytes);
    EXPECT(holds(host, case_bytes, 1, 0));
    release_world(world);
}

/* A new queue often has the address of the last, with other properties. */
static void queue_made_for_each_call(void) {
    void *host = host_array(case_bytes, 0);
    cl_mem data = new_filled(LINEAR, 0, 1);
    for (uint32_t round = 0; round < 24; round++) {
        bool profiles = round % 3 == 1;
        bool is_unordered = round % 3 == 2 && has_out_of_order_queues();
        cl_command_queue own = new_queue((profiles ? CL_QUEUE_PROFILING_ENABLE : 0) |
                                         (is_unordered ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0));
        cl_event done;
        cl_ulong end;
        launch(own, data, data, case_bytes);
        if (is_unordered)
            OK(clEnqueueBarrierWithWaitList(own, 0, NULL, NULL));
        OK(READ(.on = own, .mem = data, .host = host, .blocks = round % 2, .event = &done));
        OK(clReleaseCommandQueue(own));
        OK(clWaitForEvents(1, &done));
        EXPECT(holds(host, case_bytes, 1, round + 1));
        if (profiles)
            OK(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        OK(clReleaseEvent(done));
    }
    release(data, NULL);
}

const struct test_case context_cases[] = {
    CASE(context_ends_in_every_order_of_release),
    CASE(context_has_one_reference_once_it_is_empty),
    CASE(queue_outlives_the_context_handle),
    CASE(retained_context_and_queue_survive_a_release),
    CASE(buffer_belongs_to_its_context),
    CASE(buffer_is_filled_before_its_context_has_a_queue),
    CASE(queue_made_for_each_call),
    {0},
};
