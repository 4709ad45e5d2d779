/* Calls that fail, are missing, or come too often. */
#include "habits.h"

enum { MANY_STEPS = 600 };

static const char add_source[] = "kernel void add(global const uint *restrict in, global uint *restrict out, uint n) {"
                                 "    out[get_global_id(0)] = in[get_global_id(0)] + n; }";
static const size_t items = BYTES / sizeof(cl_uint);

static cl_program new_program(cl_context in, const char *source) {
    cl_int code;
    cl_program program = clCreateProgramWithSource(in, 1, &source, NULL, &code);
    OK(code);
    return program;
}

/* It has all its arguments but the last. */
static cl_kernel new_adder(struct array in, struct array out) {
    static cl_kernel first;
    first = first ? first : new_kernel(add_source, "add");
    QUERY(clGetKernelInfo, first, CL_KERNEL_PROGRAM, cl_program, program);
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &in.mem));
    OK(clSetKernelArg(kernel, 1, sizeof(cl_mem), &out.mem));
    return kernel;
}

static void set_last(cl_kernel adder) {
    OK(clSetKernelArg(adder, 2, sizeof(cl_uint), &(cl_uint){1}));
}

static cl_int try_launch(cl_kernel kernel, size_t group) {
    cl_int code = clEnqueueNDRangeKernel(lane(0), kernel, 1, NULL, &items, &group, 0, NULL, NULL);
    keep_order();
    return code;
}

static void fetch_and_drop(cl_kernel kernel, struct array in, struct array out) {
    get(out, new_host(BYTES));
    OK(clReleaseKernel(kernel));
    DROP(in, out);
}

#define ADDER()                                         \
    ONLY(BUFFER | SUB_BUFFER);                          \
    struct array in = new_input(0), out = new_input(0); \
    cl_kernel kernel = new_adder(in, out)

/* ---- call-failed ---- */

static void launches_without_an_argument(void) {
    ADDER();
    clEnqueueNDRangeKernel(lane(0), kernel, 1, NULL, &items, NULL, 0, NULL, NULL); /* call-failed */
    fetch_and_drop(kernel, in, out);
}

static void ignores_size_of_group(void) {
    ADDER();
    set_last(kernel);
    clEnqueueNDRangeKernel(lane(0), kernel, 1, NULL, &items, &items, 0, NULL, NULL); /* call-failed */
    fetch_and_drop(kernel, in, out);
}

static void ignores_size_of_argument(void) {
    ADDER();
    set_last(kernel);
    clSetKernelArg(kernel, 2, sizeof(cl_ulong), &(cl_ulong){2}); /* call-failed */
    OK(try_launch(kernel, 64));
    fetch_and_drop(kernel, in, out);
}

static void ignores_failed_write(void) {
    ADDER();
    set_last(kernel);
    clEnqueueWriteBuffer(lane(0), in.mem, CL_TRUE, 0, 4 * BYTES, new_host(4 * BYTES), 0, NULL, NULL); /* call-failed */
    OK(try_launch(kernel, 64));
    fetch_and_drop(kernel, in, out);
}

static void ignores_failed_read(void) {
    ONLY(IMAGE);
    struct array data = new_input(0);
    const size_t origin[3] = {0}, flat[3] = {ROW_BYTES / 4, ROWS, 0};
    clEnqueueReadImage(lane(0), data.mem, CL_TRUE, origin, flat, 0, 0, new_host(BYTES), 0, 0, 0); /* call-failed */
    DROP(data);
}

static void uses_buffer_that_was_refused(void) {
    ONLY(BUFFER);
    char *host = new_host(BYTES);
    cl_mem none = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, host, NULL); /* call-failed */
    for (int round = 0; round < ROUNDS; round++)
        clEnqueueReadBuffer(lane(0), none, CL_TRUE, 0, BYTES, host, 0, NULL, NULL);
}

static void uses_program_that_did_not_build(void) {
    ONLY(BUFFER);
    cl_program program = new_program(context, "kernel void broken() { missing }");
    clBuildProgram(program, 0, NULL, "", NULL, NULL); /* call-failed */
    clSetKernelArg(clCreateKernel(program, "broken", NULL), 0, sizeof(cl_mem), NULL);
    OK(clReleaseProgram(program));
}

static void times_without_profiling(void) {
    ONLY(BUFFER);
    cl_event done;
    cl_ulong at[2];
    OK(clEnqueueMarkerWithWaitList(lane(0), 0, NULL, &done));
    OK(clWaitForEvents(1, &done));
    clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_START, sizeof *at, &at[0], NULL); /* call-failed */
    clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof *at, &at[1], NULL);
    OK(clReleaseEvent(done));
}

static void halves_group_until_it_fits(void) {
    ADDER();
    set_last(kernel);
    for (size_t group = items; try_launch(kernel, group) != CL_SUCCESS; group /= 2)
        EXPECT(group > 1);
    fetch_and_drop(kernel, in, out);
}

static void falls_back_to_other_kernel(void) {
    ADDER();
    set_last(kernel);
    EXPECT(try_launch(kernel, items) != CL_SUCCESS);
    RUN("step", in, out);
    fetch_and_drop(kernel, in, out);
}

static void falls_back_to_host(void) {
    ADDER();
    set_last(kernel);
    EXPECT(try_launch(kernel, items) != CL_SUCCESS);
    char *host = new_host(BYTES);
    get(out, host);
    put(out, renew(host, BYTES));
    fetch_and_drop(kernel, in, out);
}

static void gives_up_after_failed_launch(void) {
    ADDER();
    EXPECT(try_launch(kernel, 64) != CL_SUCCESS);
    OK(clReleaseKernel(kernel));
    DROP(in, out);
}

static void tries_both_sizes_of_argument(void) {
    ADDER();
    if (clSetKernelArg(kernel, 2, sizeof(cl_ulong), &(cl_ulong){1}) != CL_SUCCESS)
        set_last(kernel);
    OK(try_launch(kernel, 64));
    fetch_and_drop(kernel, in, out);
}

static void checks_that_refused_write_changed_nothing(void) {
    ONLY(BUFFER);
    struct array data = new_input(0);
    char *host = new_host(2 * BYTES);
    EXPECT(clEnqueueWriteBuffer(lane(0), data.mem, CL_TRUE, 0, 2 * BYTES, host, 0, NULL, NULL) != CL_SUCCESS);
    get(data, host);
    DROP(data);
}

static void probes_device(void) {
    ONLY(BUFFER);
    cl_mem huge = clCreateBuffer(context, 0, SIZE_MAX / 2, NULL, NULL);
    if (huge)
        OK(clReleaseMemObject(huge));
    cl_program program = new_program(context, add_source);
    if (clBuildProgram(program, 0, NULL, "-cl-std=CL9.9", NULL, NULL) != CL_SUCCESS)
        OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    EXPECT(!clCreateKernel(program, "add_faster", NULL));
    OK(clReleaseKernel(clCreateKernel(program, "add", NULL)));
    OK(clReleaseProgram(program));
}

/* ---- missing-flush ---- */

static void waits_for_unflushed_queue(void) {
    NEEDS_TWO_QUEUES();
    struct array data = new_input(0);
    cl_event copied;
    struct array other = new_array(0);
    start_copy(data, other, HOW(.done = &copied));
    start_get(other, new_host(BYTES), HOW(.lane = 1, .blocks = true, .after = copied)); /* missing-flush */
    OK(clReleaseEvent(copied));
    DROP(data, other);
}

static void finishes_queues_in_wrong_order(void) {
    cl_command_queue queues[3] = {new_queue(0), new_queue(0), new_queue(0)};
    cl_event first, second;
    OK(clEnqueueMarkerWithWaitList(queues[0], 0, NULL, &first));
    OK(clEnqueueMarkerWithWaitList(queues[1], 1, &first, &second)); /* missing-flush */
    OK(clFlush(queues[1]));
    OK(clEnqueueMarkerWithWaitList(queues[2], 1, &second, NULL));
    OK(clFinish(queues[2]));
    for (size_t i = 0; i < COUNT(queues); i++)
        OK(clReleaseCommandQueue(queues[i]));
    OK(clReleaseEvent(first));
    OK(clReleaseEvent(second));
}

static void polls_unflushed_queue(void) {
    cl_event gate = new_gate(), done;
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &done));
    cl_int status = CL_QUEUED;
    for (int round = 0; status > CL_COMPLETE; round++) {
        OK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL)); /* missing-flush */
        if (round == ROUNDS)
            OK(clSetUserEventStatus(gate, CL_COMPLETE));
    }
    OK(clReleaseEvent(gate));
    OK(clReleaseEvent(done));
}

static void flushes_just_before_waiting(void) {
    cl_event first, second;
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &first));
    OK(clEnqueueMarkerWithWaitList(lane(1), 1, &first, &second));
    OK(clFlush(queue));
    await(second);
    OK(clReleaseEvent(first));
}

static void waits_for_events_of_both_queues(void) {
    cl_event events[2];
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &events[1]));
    OK(clEnqueueMarkerWithWaitList(lane(1), 1, &events[1], &events[0]));
    OK(clWaitForEvents(2, events));
    OK(clReleaseEvent(events[0]));
    OK(clReleaseEvent(events[1]));
}

static void flushes_by_releasing_queue(void) {
    cl_command_queue brief = new_queue(0);
    cl_event first, second;
    OK(clEnqueueMarkerWithWaitList(brief, 0, NULL, &first));
    OK(clEnqueueMarkerWithWaitList(queue, 1, &first, &second));
    OK(clReleaseCommandQueue(brief));
    await(second);
    OK(clReleaseEvent(first));
}

/* ---- program-rebuilt ---- */

#define ONCE() SKIP_UNLESS(form == BUFFER && manner == BLOCKING, "not in this form")

static cl_context new_context(void) {
    cl_int code;
    cl_context made = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    OK(code);
    return made;
}

static void builds_every_round(void) {
    ONCE();
    for (int round = 0; round < ROUNDS; round++) {
        cl_program program = new_program(context, "kernel void every_round() {}");
        OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL)); /* program-rebuilt */
        OK(clReleaseProgram(program));
    }
}

static void builds_in_new_context_every_round(void) {
    ONCE();
    for (int round = 0; round < ROUNDS; round++) {
        cl_context brief = new_context();
        cl_program program = new_program(brief, "kernel void every_context() {}");
        OK(clBuildProgram(program, 1, &device, "", NULL, NULL)); /* program-rebuilt */
        OK(clReleaseProgram(program));
        OK(clReleaseContext(brief));
    }
}

static void builds_variants(void) {
    ONCE();
    for (int round = 0; round < ROUNDS; round++) {
        char options[32];
        snprintf(options, sizeof options, "-DTILE=%d", round);
        cl_program program = new_program(context, "kernel void variant() {}");
        OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
        OK(clReleaseProgram(program));
    }
}

static void builds_once_in_each_context(void) {
    ONCE();
    cl_context contexts[ROUNDS];
    for (size_t i = 0; i < COUNT(contexts); i++) {
        cl_program program = new_program(contexts[i] = new_context(), "kernel void each_context() {}");
        OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
        OK(clReleaseProgram(program));
    }
    for (size_t i = 0; i < COUNT(contexts); i++)
        OK(clReleaseContext(contexts[i]));
}

/* ---- sync-per-step ---- */

#define STEPPING()                        \
    ONLY(BUFFER);                         \
    char *host = new_host(2 * ROW_BYTES); \
    struct array data = new_array_of(1, CL_MEM_COPY_HOST_PTR, host)

static void reads_counter_every_step(void) {
    STEPPING();
    for (int step = 0; step < MANY_STEPS; step++) {
        RUN("bump", data);
        get(data, host); /* sync-per-step */
    }
    DROP(data);
}

static void resets_and_reads_flag_every_step(void) {
    STEPPING();
    for (int step = 0; step < MANY_STEPS; step++) {
        OK(clEnqueueWriteBuffer(lane(0), data.mem, CL_TRUE, 0, sizeof(cl_int), &(cl_int){0}, 0, NULL, NULL));
        keep_order();
        RUN("bump", data);
        get(data, host); /* sync-per-step */
    }
    DROP(data);
}

static void finishes_every_step(void) {
    STEPPING();
    for (int step = 0; step < MANY_STEPS; step++) {
        RUN("bump", data);
        OK(clFinish(lane(0))); /* sync-per-step */
    }
    DROP(data);
}

static void reads_counter_seldom(void) {
    STEPPING();
    for (int step = 1; step <= MANY_STEPS; step++) {
        RUN("bump", data);
        if (step % 100 == 0)
            get(data, host);
    }
    DROP(data);
}

static void waits_for_step_before(void) {
    STEPPING();
    cl_event done[2];
    for (int step = 0; step < MANY_STEPS; step++) {
        START(HOW(.done = &done[step % 2]), "bump", data);
        keep_order();
        if (step)
            await(done[(step + 1) % 2]);
    }
    await(done[(MANY_STEPS + 1) % 2]);
    DROP(data);
}

static void answers_each_request(void) {
    STEPPING();
    for (int step = 0; step < MANY_STEPS / 2; step++) {
        put(data, renew(host, ROW_BYTES));
        RUN("bump", data);
        get(data, host);
    }
    DROP(data);
}

/* clang-format off */
const struct test_case call_cases[] = {
    CASE(launches_without_an_argument), CASE(ignores_size_of_group), CASE(ignores_size_of_argument),
    CASE(ignores_failed_write), CASE(ignores_failed_read), CASE(uses_buffer_that_was_refused),
    CASE(uses_program_that_did_not_build), CASE(times_without_profiling), CASE(halves_group_until_it_fits),
    CASE(falls_back_to_other_kernel), CASE(falls_back_to_host), CASE(gives_up_after_failed_launch),
    CASE(tries_both_sizes_of_argument), CASE(probes_device), CASE(waits_for_unflushed_queue),
    CASE(finishes_queues_in_wrong_order), CASE(polls_unflushed_queue), CASE(flushes_just_before_waiting),
    CASE(waits_for_events_of_both_queues), CASE(flushes_by_releasing_queue), CASE(builds_every_round),
    CASE(builds_in_new_context_every_round), CASE(builds_variants), CASE(builds_once_in_each_context),
    CASE(reads_counter_every_step), CASE(finishes_every_step), CASE(reads_counter_seldom),
    CASE(waits_for_step_before), CASE(answers_each_request), CASE(checks_that_refused_write_changed_nothing),
    CASE(resets_and_reads_flag_every_step), {0},
};
/* clang-format on */
