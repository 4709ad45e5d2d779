#include "devices.h"

#include <stdio.h>

ferry_device *devices[DEVICES];
cl_kernel kernels[DEVICES];

static ferry_device *owners[DEVICES];

int open_devices(void **state) {
    open_device(state);
    for (size_t d = 0; d < DEVICES; d++)
        OK(ferry_open(ferry_open_params(.queue = ferry_cl_queue(owners[d]), .profile = "none", .copy_threads = 2,
                                        .log = collect_warning),
                      &devices[d], &err));
    return 0;
}

int close_devices(void **state) {
    if (strict)
        strict->inject((struct strict_faults){0});
    for (size_t d = 0; d < DEVICES; d++) {
        CL(clFinish(ferry_cl_queue(owners[d])));
        ferry_close(&devices[d]);
    }
    return close_device(state);
}

static bool build(size_t d, const char *source, const char *name) {
    cl_program program = clCreateProgramWithSource(ferry_cl_context(owners[d]), 1, &source, NULL, NULL);
    /* PoCL 3.1 may abort if two devices run the same build of a kernel at once. */
    char options[32];
    snprintf(options, sizeof options, "-w -D DEVICE=%zu", d);
    if (clBuildProgram(program, 0, NULL, options, NULL, NULL) == CL_SUCCESS)
        kernels[d] = clCreateKernel(program, name, NULL);
    clReleaseProgram(program);
    return kernels[d];
}

int run_with_devices(const struct CMUnitTest *tests, size_t count, const char *source, const char *name) {
    size_t distinct = 0;
    for (size_t d = 0; d < DEVICES; d++) {
        const char index[] = {(char)('0' + d), '\0'};
        distinct += ferry_open(ferry_open_params(.device = index, .profile = "none"), &owners[d], &err) == FERRY_OK;
        if ((!owners[d] && ferry_open(ferry_open_params(.device = "0", .profile = "none"), &owners[d], &err)) ||
            (source && !build(d, source, name))) {
            fprintf(stderr, "device %zu cannot be set up: %s\n", d, err.text);
            return 1;
        }
        printf("device %zu is %s\n", d, owners[d]->caps.name);
    }
    const char *wanted = getenv("DISTINCT_DEVICES");
    if (wanted && distinct != strtoul(wanted, NULL, 10)) {
        fprintf(stderr, "there are %zu devices, not %s\n", distinct, wanted);
        return 1;
    }
    int failures = run_with_context(tests, count);
    for (size_t d = 0; d < DEVICES; d++) {
        if (kernels[d])
            clReleaseKernel(kernels[d]);
        ferry_close(&owners[d]);
    }
    return failures;
}
