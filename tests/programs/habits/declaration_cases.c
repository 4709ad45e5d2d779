/* What objects and kernels declare: origins, flags and qualifiers. */
#include "habits.h"

/* ---- misaligned-sub-buffer ---- */

static size_t base_alignment(void) {
    QUERY(clGetDeviceInfo, device, CL_DEVICE_MEM_BASE_ADDR_ALIGN, cl_uint, bits);
    return bits / 8;
}

static void cuts_at_odd_origin(void) {
    ONLY(BUFFER);
    struct array whole = new_array(0);
    cl_buffer_region region = {base_alignment() + 4, ROW_BYTES};
    const cl_buffer_create_type type = CL_BUFFER_CREATE_TYPE_REGION;
    cl_mem part = clCreateSubBuffer(whole.mem, 0, type, &region, NULL); /* misaligned-sub-buffer */
    if (part)
        OK(clReleaseMemObject(part));
    DROP(whole);
}

static void cuts_odd_size_at_least_alignment(void) {
    ONLY(BUFFER);
    struct array whole = new_array(0);
    OK(clReleaseMemObject(new_sub_buffer(whole.mem, 0, base_alignment(), 1001)));
    DROP(whole);
}

/* ---- access-flags-contradicted ---- */

/* A driver may refuse such an image, and the launch then fails, so these two leave images out. */
static void kernel_reads_write_only_object(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(CL_MEM_WRITE_ONLY), out = new_array(0);
    RUN("step", in, out); /* access-flags-contradicted */
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void kernel_writes_read_only_object(void) {
    EXCEPT(IMAGE);
    struct array data = new_input(CL_MEM_READ_ONLY);
    RUN("bump", data); /* access-flags-contradicted */
    DROP(data);
}

static void host_reads_what_it_may_not(void) {
    ONLY(BUFFER | SUB_BUFFER);
    struct array data = new_input(CL_MEM_HOST_NO_ACCESS);
    char *to = new_host(BYTES);
    cl_bool blocks = manner == BLOCKING;
    clEnqueueReadBuffer(queue, data.mem, blocks, 0, BYTES, to, 0, NULL, NULL); /* access-flags-contradicted */
    DROP(data);
}

static void host_writes_image_that_it_may_not(void) {
    ONLY(IMAGE);
    struct array data = new_array(CL_MEM_HOST_READ_ONLY);
    const size_t at[3] = {0}, size[3] = {1, 1, 1};
    clEnqueueWriteImage(lane(0), data.mem, CL_TRUE, at, size, 0, 0, at, 0, NULL, NULL); /* access-flags-contradicted */
    DROP(data);
}

/* These flags bind kernels alone. */
static void host_ignores_kernel_flags(void) {
    struct array in = new_array(CL_MEM_READ_ONLY), out = new_array(CL_MEM_WRITE_ONLY);
    put(in, new_host(BYTES));
    clear(out);
    RUN("step", in, out);
    get(out, new_host(BYTES));
    get(in, new_host(BYTES));
    DROP(in, out);
}

static void copies_past_host_flags(void) {
    struct array hidden = new_input(CL_MEM_HOST_NO_ACCESS), shown = new_array(CL_MEM_HOST_READ_ONLY);
    copy(hidden, shown);
    clear(hidden);
    get(shown, new_host(BYTES));
    DROP(hidden, shown);
}

/* ---- unqualified-input ---- */

static void input_lacks_restrict(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), out = new_array(0);
    RUN("without_restrict", in, out); /* unqualified-input */
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void read_only_input_lacks_const(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(CL_MEM_READ_ONLY), out = new_array(0);
    RUN("without_const", in, out); /* unqualified-input */
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void later_runs_kernel_in_place(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), out = new_array(0);
    RUN("maybe_in_place", in, out);
    RUN("maybe_in_place", out, out);
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void qualifies_input(void) {
    struct array in = new_input(CL_MEM_READ_ONLY), out = new_array(0);
    RUN("step", in, out);
    get(out, new_host(BYTES));
    DROP(in, out);
}

const struct test_case declaration_cases[] = {
    CASE(cuts_at_odd_origin),
    CASE(cuts_odd_size_at_least_alignment),
    CASE(kernel_reads_write_only_object),
    CASE(kernel_writes_read_only_object),
    CASE(host_reads_what_it_may_not),
    CASE(host_writes_image_that_it_may_not),
    CASE(host_ignores_kernel_flags),
    CASE(copies_past_host_flags),
    CASE(input_lacks_restrict),
    CASE(read_only_input_lacks_const),
    CASE(later_runs_kernel_in_place),
    CASE(qualifies_input),
    {0},
};
